import threading
import time
from types import SimpleNamespace

import pytest
from etils import epath

from compgen.errors import UserError
from compgen.records import files, lock


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A local folder that is locked as a bucket is."""
    monkeypatch.setattr(files, "is_remote", lambda path: True)
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.2)
    return epath.Path(tmp_path)


def test_a_live_lease_is_respected_and_then_released(bucket):
    with lock.exclusive(bucket):
        time.sleep(0.1)
        with pytest.raises(UserError, match="Another process"), lock.exclusive(bucket):
            pass
    assert not (bucket / lock.NAME).exists()


def test_a_dead_holders_lease_is_taken_over(bucket):
    (bucket / lock.NAME).write_bytes(b"left behind")
    with lock.exclusive(bucket):
        assert (bucket / lock.NAME).read_bytes() != b"left behind"


def test_stale_leases_that_were_noticed_together_are_waited_for_once(bucket, monkeypatch):
    clock, folders = [0.0], [bucket / name for name in "abc"]
    fake = SimpleNamespace(monotonic=lambda: sum(clock), sleep=clock.append)
    monkeypatch.setattr(lock, "time", fake)
    for folder in folders:
        folder.mkdir()
        (folder / lock.NAME).write_bytes(b"left behind")
        lock.notice(folder)
    for folder in folders:
        with lock.exclusive(folder):
            pass
    assert 3 * lock.RENEW_SECONDS <= sum(clock) < 4 * lock.RENEW_SECONDS


def test_a_holder_whose_lease_was_taken_stops_and_leaves_it_alone(bucket, monkeypatch):
    stopped = threading.Event()
    monkeypatch.setattr(lock.os, "_exit", lambda status: stopped.set())
    with lock.exclusive(bucket):
        (bucket / lock.NAME).write_bytes(b"the new holder's")
        assert stopped.wait(30)
    assert (bucket / lock.NAME).read_bytes() == b"the new holder's"
