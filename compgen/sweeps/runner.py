"""Takes jobs to their end, group by group, in one worker or in several side by side."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence

from compgen.errors import Interrupted
from compgen.sweeps.jobs import Ended, Failure, Job, Stepped
from compgen.sweeps.progress import SweepBar
from compgen.sweeps.supervisor import Supervisor
from compgen.training.signals import Signals
from compgen.turns import in_turns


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
                for name, failure in in_turns(self._work(x, groups) for x in self._supervisors):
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

    def _work(
        self, supervisor: Supervisor, groups: Iterable[Sequence[Job]]
    ) -> Iterator[Ended | None]:
        """Gives one worker the next group whenever it is free. None says that it is still busy."""
        try:
            for group in groups:
                self._bar.begin([job.name for job in group])
                for event in supervisor.run(group):
                    if isinstance(event, Stepped):
                        self._bar.stepped(group[0].name, event)
                    else:
                        yield event
        except Interrupted as stop:  # The other workers then save and stop too.
            self._signals.received = stop.signal_number


def running(group_size: int | None, workers: int = 1) -> contextlib.AbstractContextManager[Runner]:
    """A worker starts with the first job that needs it, and ends with this context."""
    return contextlib.closing(Runner(group_size, workers))
