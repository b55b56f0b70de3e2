"""The VMs' logs: kept whole on this machine, and shown without each VM's echo of the others."""

import contextlib
from collections import Counter, defaultdict
from typing import TextIO

from compgen.launch.jobs import Job
from compgen.launch.remote import Report, Workers


class Logs:
    """Only the process that drives a job may `keep`; others read along."""

    def __init__(self, stream: TextIO, keep: bool, worker: int | None = None) -> None:
        self._stream, self._keep, self._worker = stream, keep, worker
        # These two are by (slice, worker).
        self._offsets: Counter[tuple[int, int]] = Counter()
        self._unended: dict[tuple[int, int], bytes] = defaultdict(bytes)
        self._said: dict[int, Counter[bytes]] = defaultdict(Counter)
        self._shown: Counter[bytes] = Counter()

    def replay(self, job: Job, show: bool = True) -> None:
        """Shows, or passes over, what has been kept and not yet shown."""
        paths = (job.folder / "logs").glob("slice-*.worker-*.log")
        keys = [[int(part.partition("-")[2]) for part in p.stem.split(".")] for p in paths]
        for number, worker in sorted(keys):
            with (job.folder / _name(number, worker)).open("rb") as file:
                file.seek(self._offsets[number, worker])
                if show:
                    self._show(job, number, worker, file.read())
                else:
                    self._offsets[number, worker] += len(file.read())

    def poll(self, job: Job) -> list[Report]:
        """Asks the VMs, until it has all that they have logged."""
        while True:
            offsets = [self._offsets[job.slices, worker] for worker in range(job.vms)]
            reports = Workers(job).poll(offsets)
            for worker, report in enumerate(reports):
                if self._keep and report.log:
                    (job.folder / "logs").mkdir(exist_ok=True)
                    with (job.folder / _name(job.slices, worker)).open("ab") as file:
                        file.write(report.log)
                self._show(job, job.slices, worker, report.log)
            if not any(report.behind and report.log for report in reports):
                return reports

    def finish(self, job: Job) -> None:
        """Shows last lines that have no line break."""
        for (number, worker), rest in list(self._unended.items()):
            if rest:
                self._show(job, number, worker, b"\n")
                self._offsets[number, worker] -= 1

    def _show(self, job: Job, number: int, worker: int, data: bytes) -> None:
        self._offsets[number, worker] += len(data)
        *lines, self._unended[number, worker] = (self._unended[number, worker] + data).split(b"\n")
        if self._worker not in (None, worker):
            return
        prefix = f"[{worker}] " if job.vms > 1 and self._worker is None else ""
        for line in lines:
            self._said[worker][line] += 1
            if self._said[worker][line] > self._shown[line]:
                self._shown[line] += 1
                # A closed terminal must not end the driver before it has deleted the TPU.
                with contextlib.suppress(*([OSError] if self._keep else [])):
                    print(prefix + line.decode(errors="replace"), file=self._stream, flush=True)


def _name(number: int, worker: int) -> str:
    return f"logs/slice-{number}.worker-{worker}.log"
