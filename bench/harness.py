"""Times several systems on one job, in turn, each in a process of its own.

A worker is a module with a function `prepare(job) -> work`. It is warmed up by `prepare`, and
then `work()` is timed once a round. This file needs only the standard library, so that it also
runs in the peers' environment.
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
from collections.abc import Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

ROOT = Path(__file__).resolve().parents[1]

# What compgen asks of glibc for itself, granted to its peers too.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


def peer_python() -> str:
    return os.environ.get("BENCH_PYTHON", sys.executable)


def race(
    workers: Mapping[str, tuple[str, str]],
    job: Mapping[str, Any],
    rounds: int = 3,
    options: Mapping[str, Mapping[str, Any]] | None = None,
) -> dict[str, dict[str, Any]]:
    """`workers` maps names to (interpreter, module). Gives each one's median time, and more.

    `options` add to the job of the worker that they name.
    """
    if len(workers) > 1 and job.get("device", "cpu") != "cpu":  # Each needs the card's memory.
        return {name: race({name: w}, job, rounds, options)[name] for name, w in workers.items()}
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in workers}
    with contextlib.ExitStack() as stack:
        processes = {}
        for name, (python, module) in workers.items():
            processes[name] = process = subprocess.Popen(
                [python, "-m", "bench.harness", module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=ROOT,
                env=os.environ | _ALLOCATOR,
            )
            _ask(stack.enter_context(process), {**job, **(options or {}).get(name, {})})
        for _ in range(rounds):
            for name, process in processes.items():
                rows[name].append(_ask(process, None))
    return {
        name: {
            **passes[-1],
            "seconds": statistics.median(row["seconds"] for row in passes),
            "rounds": [round(row["seconds"], 2) for row in passes],
        }
        for name, passes in rows.items()
    }


def report(rows: Mapping[str, dict[str, Any]], examples: int) -> None:
    """Adds each system's speed, and its time as a multiple of compgen's, and prints them."""
    for name, row in rows.items():
        row["examples_per_second"] = speed = round(examples / row["seconds"], 2)
        row["ratio"] = ratio = round(row["seconds"] / rows["compgen"]["seconds"], 2)
        print(f"  {name:24}{speed:8.1f} examples/s  {ratio:.2f}x the time  {row['rounds']} s")


def cgen(*arguments: object, **environment: str) -> dict[str, float]:
    return command(sys.executable, "-m", "compgen", *arguments, **environment)


def command(*words: object, **environment: str) -> dict[str, float]:
    """Runs it, and gives its wall time and its peak memory."""
    started = perf_counter()
    process = subprocess.Popen(
        list(map(str, words)), cwd=ROOT, env=os.environ | _ALLOCATOR | environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{process.args!r} failed.")
    return {"seconds": round(perf_counter() - started, 1), "peak_gb": _gigabytes(usage)}


def save(name: str, results: Mapping[str, Any]) -> None:
    machine = {"cores": os.cpu_count(), "processor": _processor()}
    text = json.dumps({"machine": machine, **results}, indent=2)
    (ROOT / "bench" / "results" / f"{name}.json").write_text(text + "\n")


def saved(name: str) -> dict[str, Any]:
    path = ROOT / "bench" / "results" / f"{name}.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    return {key: value for key, value in results.items() if key != "machine"}


def _gigabytes(usage: resource.struct_rusage) -> float:
    return round(usage.ru_maxrss * 1024 / 1e9, 2)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _ask(process: "subprocess.Popen[str]", message: object) -> Any:
    assert process.stdin and process.stdout
    print(json.dumps(message), file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise SystemExit(f"{process.args!r} failed.")
    return json.loads(answer)


def _serve(module: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.
    work = importlib.import_module(module).prepare(json.loads(sys.stdin.readline()))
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
