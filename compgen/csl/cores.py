"""Spreading a loop over the machine's cores, once it has proved long enough to repay that."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_ALONE_SECONDS = 0.5  # A loop starts in this process, which shows how fast it goes.
_WORTHWHILE_SECONDS = 2.0  # Of the work that is left. Workers take about half of one to start.
_JOB_SECONDS = 0.5


def spread(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Returns `map(function, items)`, and works only a little ahead of its reader.

    `function` must be pure and picklable. The clock and the number of cores then decide only
    where an item is computed.
    """
    started = time.thread_time()
    for done, item in enumerate(items, 1):
        yield function(item)
        spent = time.thread_time() - started
        if spent >= _ALONE_SECONDS and spent / done * (len(items) - done) >= _WORTHWHILE_SECONDS:
            yield from _in_workers(function, items[done:], int(_JOB_SECONDS * done / spent) + 1)
            return


def _in_workers(
    function: Callable[[Item], Result], items: Sequence[Item], size: int
) -> Iterator[Result]:
    """Loky's workers are new interpreters that do not import `__main__`.

    A fork would copy JAX's locks without its threads, and `multiprocessing`'s other ways to start
    run the user's script again.
    """
    import joblib

    jobs = [items[start : start + size] for start in range(0, len(items), size)]
    cores = joblib.cpu_count()
    parallel = joblib.Parallel(cores, "loky", batch_size=1, max_nbytes=None, idle_worker_timeout=30)
    for first in range(0, len(jobs), 2 * cores):
        wave = jobs[first : first + 2 * cores]
        for results in parallel(joblib.delayed(_each)(function, job) for job in wave):
            yield from results


def _each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]
