"""A sweep's bar: how many runs have ended, what a worker is at, and the time that is left."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator, Mapping, Sequence

from compgen.runs.display import Bar
from compgen.sweeps.jobs import Stepped
from compgen.training.hosts import is_leader

logger = logging.getLogger(__name__)

_NEARLY_DONE = 0.99


@dataclasses.dataclass
class _Group:
    names: Sequence[str]
    begun_at: float
    trained_at: float = 0.0  # When its last step so far was reported.
    trained: float = 0.0  # The share of its steps.


class SweepBar:
    """Runs count by their estimated operations, so the time left allows for larger ones to come."""

    def __init__(self) -> None:
        self._bar = Bar(is_shown=is_leader())
        self._flops: Mapping[str, float] = {}
        self._shares: dict[str, float] = {}  # How much of each run is done.
        self._groups: dict[str, _Group] = {}  # By each of their runs.

    @contextlib.contextmanager
    def phase(self, title: str, flops: Mapping[str, float]) -> Iterator[None]:
        self._flops, self._shares = flops, dict.fromkeys(flops, 0.0)
        # Of a group's time, as this phase's last group had it. The rest is scoring.
        self._training_share = 0.7
        with self._bar.phase(title, len(flops)):
            yield

    def begin(self, names: Sequence[str]) -> None:
        self._groups |= dict.fromkeys(names, _Group(names, time.monotonic()))
        logger.info("Running %s%s", names[0], f" and {len(names) - 1} more" * (len(names) > 1))

    def stepped(self, name: str, at: Stepped) -> None:
        """`name` is any run of the group."""
        group, now, share = self._groups[name], time.monotonic(), 0.0
        if at.title == "step":
            group.trained_at, group.trained = now, at.done / at.total
            share = self._training_share * group.trained
        elif group.trained == 1:  # The rows that are left to score don't tell their time.
            pace = self._training_share / (group.trained_at - group.begun_at)
            share = min(pace * (now - group.begun_at), _NEARLY_DONE)
        self._shares |= {each: max(self._shares[each], share) for each in group.names}
        self._show(f"{at.title} {at.done}/{at.total}", *at.notes)

    def ended(self, name: str, note: str) -> None:
        group, self._shares[name] = self._groups[name], 1.0
        if group.trained_at and all(self._shares[each] == 1 for each in group.names):
            training, whole = (at - group.begun_at for at in (group.trained_at, time.monotonic()))
            self._training_share = training / whole
        logger.info("[%d/%d] %s: %s", self._count(), len(self._flops), name, note)
        self._show()

    def _count(self) -> int:
        return sum(share == 1 for share in self._shares.values())

    def _show(self, *notes: str) -> None:
        done = sum(self._flops[name] * share for name, share in self._shares.items())
        self._bar.show(self._count(), *notes, share=done / sum(self._flops.values()))
