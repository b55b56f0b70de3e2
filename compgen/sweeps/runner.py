"""Takes jobs to their end, group by group, in one worker or in several side by side."""

import collections
import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence

from compgen.errors import Interrupted
from compgen.sweeps.jobs import Ended, Failure, Job, Stepped
from compgen.sweeps.progress import SweepBar
from compgen.sweeps.supervisor import Supervisor
from compgen.training.signals import Signals


class Runner:
    def __init__(self, group_size: int | None, workers: int) -> None:
        self._bar, self._signals, self._group_size = SweepBar(), Signals(), group_size
        warned = set[str]()
        self._supervisors = [Supervisor(self._signals, warned, workers) for _ in range(workers)]

    def finish(
        self, title: str, jobs: Sequence[Job], settled: Collection[str], *, keep_weights: bool
    ) -> dict[str, Failure]:
        """Runs all but the jobs named in `settled`, and returns the failures by name.

        Those still count when groups are formed, so that a resumed sweep forms the same ones.
        """
        due = {job.name: job for job in jobs if job.name not in settled}
        for job in jobs:
            if job.name in settled and not keep_weights:
                job.drop_weights()
        if not due:
            return {}
        with self._signals.deferring():
            plan, failures = self._supervisors[0].plan(jobs, self._group_size), {}
            groups = filter(None, ([due[n] for n in group if n in due] for group in plan.groups))
            with self._bar.phase(title, {name: plan.flops[name] for name in due}):
                for name, failure in self._in_turns(groups):
                    if failure:
                        failures[name] = failure
                    else:
                        due[name].note_finished()
                        if not keep_weights:
                            due[name].drop_weights()
                    self._bar.ended(name, failure.message if failure else due[name].scores())
        if self._signals.received:
            raise Interrupted(self._signals.received, "The sweep is stopped")
        return failures

    def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.close()

    def _in_turns(self, groups: Iterator[Sequence[Job]]) -> Iterator[Ended]:
        """Listens to each worker in turn. If one is stopped, the others save and stop too."""
        turns = collections.deque(self._work(each, groups) for each in self._supervisors)
        while turns:
            try:
                if ended := next(turns[0]):
                    yield ended
                turns.rotate(-1)
            except StopIteration:
                turns.popleft()
            except Interrupted as stop:
                turns.popleft()
                self._signals.received = stop.signal_number

    def _work(
        self, supervisor: Supervisor, groups: Iterable[Sequence[Job]]
    ) -> Iterator[Ended | None]:
        """Gives one worker the next group whenever it is free. None says that it is still busy."""
        for group in groups:
            self._bar.begin([job.name for job in group])
            for event in supervisor.run(group):
                if isinstance(event, Stepped):
                    self._bar.stepped(group[0].name, event)
                else:
                    yield event


def running(group_size: int | None, workers: int = 1) -> contextlib.AbstractContextManager[Runner]:
    """A worker starts with the first job that needs it, and ends with this context."""
    return contextlib.closing(Runner(group_size, workers))
