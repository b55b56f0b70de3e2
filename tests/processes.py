"""`cgen` in processes of its own, which a test can signal."""

import contextlib
import os
import subprocess
import sys
import time


@contextlib.contextmanager
def start(arguments, log, environment=()):
    with log.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, "-m", "compgen", *map(str, arguments)],
            stdout=file,
            stderr=subprocess.STDOUT,
            env=os.environ | dict(environment),
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(condition, process, log):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.01)
