"""Times several systems on one job, in turn, each in a process of its own.

A worker is a module with a function `prepare(job) -> work`. It is warmed up by `prepare`, and
then `work()` is timed once a round. This file needs only the standard library, so that it also
runs in the peers' environment.

Workers that can't share a device take it in turn. Their modules may have `get_ready(job)`, for
slow work that takes none of its memory.
"""

import contextlib
import importlib
import json
import os
import platform
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from time import perf_counter
from typing import IO, Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "bench" / "results"

# What compgen asks of glibc for itself, granted to its peers too.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**62)}


class Worker(NamedTuple):
    module: str
    python: str = sys.executable
    root: Path = ROOT  # The checkout that it is imported from.


def peer(name: str) -> Worker:
    """Another system, in the environment that BENCH_PYTHON names."""
    return Worker(f"bench.peers.{name}", os.environ.get("BENCH_PYTHON", sys.executable))


def checkouts() -> dict[str, Path]:
    """This one, and another version of compgen if BENCH_BASELINE names its folder."""
    baseline = os.environ.get("BENCH_BASELINE")
    return {"compgen": ROOT} | ({"baseline": Path(baseline)} if baseline else {})


def ours(module: str) -> dict[str, Worker]:
    return {name: Worker(f"bench.{module}", root=root) for name, root in checkouts().items()}


def race(
    workers: Mapping[str, Worker],
    job: Mapping[str, Any],
    rounds: int = 3,
    options: Mapping[str, Mapping[str, Any]] | None = None,
) -> dict[str, dict[str, Any]]:
    """Gives each worker's median time, and more.

    `options` add to the job of the worker that they name.
    """
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in workers}
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(_start(each)) for name, each in workers.items()}
        for name, process in processes.items():  # All warm up at once, since that is not timed.
            _send(process, {**job, **(options or {}).get(name, {})})
        for process in processes.values():
            _answer(process)
        for _ in range(rounds):
            for name, process in processes.items():
                rows[name].append(_ask(process))
    return {name: _summary(passes) for name, passes in rows.items()}


def in_turn(
    entries: Mapping[str, tuple[Worker, Mapping[str, Any]]],
    rounds: int,
    when_ready: Callable[[], object],
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each worker's row for its own job. Each has the device to itself, and then ends.

    All get ready at once, and no timing starts before `when_ready` has returned.
    """
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(_start(w)) for name, (w, _) in entries.items()}
        for name, process in processes.items():
            _send(process, {**entries[name][1], "in_turn": True})
        for process in processes.values():
            with contextlib.suppress(SystemExit):  # Its turn will show that it has failed.
                _answer(process)
        when_ready()
        for name, process in processes.items():
            try:
                answers = [_ask(process) for _ in range(1 + rounds)]
                row = _summary(answers[1:])
            except (SystemExit, BrokenPipeError):
                row = {"error": f"exit status {process.wait()}"}
            process.kill()
            process.wait()
            with contextlib.suppress(BrokenPipeError):
                process.communicate()
            yield name, row


def report(rows: Mapping[str, dict[str, Any]], examples: int) -> None:
    """Adds each system's speed, and its time as a multiple of compgen's, and prints them."""
    for name, row in rows.items():
        row["examples_per_second"] = speed = round(examples / row["seconds"], 2)
        row["ratio"] = ratio = round(row["seconds"] / rows["compgen"]["seconds"], 2)
        print(f"  {name:28}{speed:8.1f} examples/s  {ratio:.2f}x the time  {row['rounds']} s")


def cgen(*arguments: object, **options: Any) -> dict[str, float]:
    return command(sys.executable, "-m", "compgen", *arguments, **options)


def command(
    *words: object, root: Path = ROOT, log: IO[str] | None = None, **environment: str
) -> dict[str, float]:
    """Runs it, and gives its wall time and its peak memory."""
    started = perf_counter()
    process = subprocess.Popen(
        list(map(str, words)),
        cwd=root,
        env=os.environ | _ALLOCATOR | environment,
        stdout=log,
        stderr=log,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{process.args!r} failed.")
    return {"seconds": round(perf_counter() - started, 1), "peak_gb": _gigabytes(usage)}


def save(name: str, results: Mapping[str, Any]) -> None:
    machine = {"cores": os.cpu_count(), "processor": _processor()}
    text = json.dumps({"machine": machine, **results}, indent=2)
    (RESULTS / f"{name}.json").write_text(text + "\n")


def saved(name: str) -> dict[str, Any]:
    path = RESULTS / f"{name}.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    return {key: value for key, value in results.items() if key != "machine"}


def _gigabytes(usage: resource.struct_rusage) -> float:
    return round(usage.ru_maxrss * 1024 / 1e9, 2)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _start(worker: Worker) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [worker.python, "-m", "bench.harness", worker.module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=worker.root,
        env=os.environ | _ALLOCATOR,
    )


def _summary(passes: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        **passes[-1],
        "seconds": statistics.median(row["seconds"] for row in passes),
        "rounds": [round(row["seconds"], 2) for row in passes],
    }


def _ask(process: "subprocess.Popen[str]") -> Any:
    _send(process, None)
    return _answer(process)


def _send(process: "subprocess.Popen[str]", message: object) -> None:
    print(json.dumps(message), file=process.stdin, flush=True)


def _answer(process: "subprocess.Popen[str]") -> Any:
    assert process.stdout
    if not (answer := process.stdout.readline()):
        raise SystemExit(f"{process.args!r} failed.")
    return json.loads(answer)


def _serve(module: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.
    job, worker = json.loads(sys.stdin.readline()), importlib.import_module(module)
    if job.get("in_turn"):
        getattr(worker, "get_ready", lambda job: None)(job)
        print("null", file=answers, flush=True)
        sys.stdin.readline()
    work = worker.prepare(job)
    print("null", file=answers, flush=True)
    for _ in sys.stdin:
        started = perf_counter()
        output = work()
        seconds = perf_counter() - started
        usage = resource.getrusage(resource.RUSAGE_SELF)
        answer = {"seconds": seconds, "peak_gb": _gigabytes(usage), "output": output}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
