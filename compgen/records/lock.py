"""Keeps two processes out of one run folder."""

import contextlib
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from compgen.errors import UserError
from compgen.records import files

logger = logging.getLogger(__name__)

NAME = ".lock"
RENEW_SECONDS = 10.0


# For each lease that was noticed, what it held and when.
_noticed: dict[epath.Path, tuple[bytes | None, float]] = {}


def notice(folder: epath.Path) -> None:
    """Starts to watch a lease, so that a group's runs wait out their stale ones all at once."""
    if files.is_remote(folder):
        _noticed[folder / NAME] = _read(folder / NAME), time.monotonic()


def _read(path: epath.Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    """However its holder dies, the lock ends with it."""
    busy = UserError(f"Another process is using {folder}. Wait for it, or choose another --out.")
    if files.is_remote(folder):
        with _lease(folder / NAME, busy):
            yield
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(os.fspath(folder / NAME)).acquire(timeout=0)
    except filelock.Timeout:
        raise busy from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None
    with lock:
        yield


@contextlib.contextmanager
def _lease(path: epath.Path, busy: UserError) -> Iterator[None]:
    """A bucket has no locks. The holder keeps rewriting an object; one that stays is stale."""
    before, since = _noticed.pop(path, (None, 0.0))
    if seen := _read(path):
        watched = time.monotonic() - since if seen == before else 0.0
        logger.info("Waiting to see whether the last process to use %s is alive.", path.parent)
        time.sleep(max(3 * RENEW_SECONDS - watched, 0))
        if _read(path) not in (seen, None):
            raise busy
    owner = uuid.uuid4().bytes
    path.write_bytes(owner)
    time.sleep(RENEW_SECONDS / 10)  # Of two that start together, the later write stands.
    if _read(path) != owner:
        raise busy
    ended = threading.Event()

    def is_held() -> bool:
        return (_read(path) or b"").startswith(owner)

    def renew() -> None:
        while not ended.wait(RENEW_SECONDS):
            with contextlib.suppress(OSError):  # The next try comes soon enough.
                if not is_held():
                    _give_up(path.parent)
                    return
                path.write_bytes(owner + uuid.uuid4().bytes)

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        if is_held():
            path.unlink(missing_ok=True)


def _give_up(folder: epath.Path) -> None:
    """An orderly stop would save a checkpoint over the new holder's, so this one writes nothing."""
    logger.error("Another process took %s over while this one stalled, so this one stops.", folder)
    os._exit(1)
