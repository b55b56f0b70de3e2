import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from compgen.forms.worker import MEGABYTE, Limits, Stopped, Worker

LIMITS = Limits(0.3, 64 * MEGABYTE)
# It has no `__main__` guard, and its query never ends.
SCRIPT = """
import sqlite3, sys
from pathlib import Path
from compgen.execution.queries import Query
from compgen.forms.worker import Limits, Worker

sqlite3.connect(sys.argv[1]).execute("CREATE TABLE t (a)")
text = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
worker, limits = Worker(), Limits(600, 1 << 28)
print(worker.call("os:getpid", limits=limits), flush=True)
query = Query(Path(sys.argv[1]), text, "sqlite", "bird")
worker.call("compgen.execution.queries:gold", query, limits=limits)
"""


def test_a_call_that_is_stopped_does_not_harm_the_next():
    worker = Worker()
    with pytest.raises(Stopped, match="out of time"):
        worker.call("re:match", "(a*)*b", "a" * 60, limits=LIMITS)
    with pytest.raises(Stopped, match="out of memory"):
        worker.call("builtins:bytearray", 100 * MEGABYTE, limits=LIMITS)
    with pytest.raises(ValueError, match="invalid literal"):
        worker.call("builtins:int", "x", limits=LIMITS)
    assert worker.call("builtins:print", "noise", limits=LIMITS) is None
    assert worker.call("time:sleep", 0.5, limits=LIMITS) is None  # Waiting is not counted.


def test_threads_get_their_own_answers():
    worker = Worker()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: worker.call("builtins:str", n, limits=LIMITS), range(200))
        assert list(found) == list(map(str, range(200)))


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ["Z"]


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_busy_worker_ends_with_its_parent(tmp_path, sent):
    (script := tmp_path / "script.py").write_text(
        f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){SCRIPT}"
    )
    command = [sys.executable, script, tmp_path / "a.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        worker = int(parent.stdout.readline())
        wait_until(lambda: int(state(worker)[11]) > 0.7 * os.sysconf("SC_CLK_TCK"))
        parent.send_signal(sent)
        assert parent.wait(60) == -sent
    wait_until(lambda: state(worker)[0] == "Z")
