"""One thread's attention, shared among jobs that mostly wait for a device or a process."""

import collections
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def in_turns(jobs: Iterable[Iterator[T | None]]) -> Iterator[T]:
    """Yields what the jobs yield. A job passes its turn by yielding None, so the order is fixed."""
    turns = collections.deque(jobs)
    while turns:
        for result in turns[0]:
            if result is None:
                turns.rotate(-1)
                break
            yield result
        else:
            turns.popleft()
