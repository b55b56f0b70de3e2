"""All that needs a GPU, in 8 minutes: whole commands, steps beside PyTorch, and numerical tests.

It uses no network and no TensorFlow. t5-small and the data must be cached. Each row has a process
of its own, and is written as it ends. One that fails or runs out of time stops no other.
"""

import argparse
import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bench import accelerator_steps, harness
from bench.accelerator_steps import ACCELERATOR, SMALL
from compgen.records.saved_run import SavedRun

TESTS = (
    "models/test_numerics.py", "models/families/test_decoder.py", "decoding/test_search.py",
    "training/test_step.py", "training/test_compiled.py", "training/test_checkpoints.py",
)  # fmt: skip
OFFLINE = {"HF_HUB_OFFLINE": "1", "COMPGEN_OFFLINE": "1"}
SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # For processes that are alive together.

# Each is a name in the results, and its figures.
Rows = Iterator[tuple[str, dict[str, Any]]]


def _cgen(args: argparse.Namespace, name: str, *words: object, cache: str = "") -> dict[str, Any]:
    """Times a command that writes the folder `name`. A compile cache of a new name is empty."""
    bindings = [ACCELERATOR, "Train.effort=quick"]  # So that starting up is most of the time.
    if args.rehearse:
        bindings += [*SMALL, "Model.pretrained=False", "Train.steps=2", "Evaluation.limit=4"]
        bindings += ["Evaluation.max_output_tokens=8", "Validation.limit=4"]
    compiled = args.scratch / "compiled" / (cache or name)
    found = harness.cgen(
        *(*words, *(f"--gin.{each}" for each in bindings), "--out", args.scratch / name),
        JAX_COMPILATION_CACHE_DIR=str(compiled),
    )
    return found | {"programs": len(list(compiled.glob("*-cache")))}


def _run(args: argparse.Namespace, name: str, *flags: object, cache: str = "") -> dict[str, Any]:
    found = _cgen(args, name, "run", "geoquery_standard", *flags, cache=cache)
    results: Any = SavedRun(args.scratch / name).read_results()
    return found | {
        "exact_match": round(results["splits"]["test"]["exact_match"], 1),
        "training_seconds": round(results["train"]["seconds"], 1),
    }


def run(args: argparse.Namespace) -> Rows:
    """The same command twice, with an empty compile cache and then with a full one."""
    steps = [] if args.rehearse else ["--steps", 600]
    found = {name: _run(args, name, *steps, cache="run") for name in ("empty", "warm")}
    first, second = (SavedRun(args.scratch / name) for name in found)
    losses = ([row["loss"] for row in each.read_metrics()] for each in (first, second))
    is_same = next(losses) == next(losses)
    is_same &= first.read_predictions("test") == second.read_predictions("test")
    provenance = first.read_results()["provenance"]
    yield "machine", {key: provenance[key] for key in ("devices", "versions")}
    yield "run", found | {"identical": is_same} | ({} if is_same else {"error": "the runs differ"})


def compose(args: argparse.Namespace) -> Rows:
    steps = [] if args.rehearse else ["--steps", 600]
    yield "compose", _run(args, "compose", "--recipe", "compose", *steps)


def steps(names: Sequence[str], tests: Sequence[str], args: argparse.Namespace) -> Rows:
    """The tests run while the steps compile, since neither is timed."""
    from compgen.models.compiler import OPTIONS

    os.environ.update(SHARING)
    flags = " ".join(f"--{name}={str(x).lower()}" for name, x in OPTIONS["gpu"].items())
    exact = os.environ | {"JAX_DEFAULT_MATMUL_PRECISION": "highest", "XLA_FLAGS": flags}
    command = [sys.executable, "-m", "pytest", "--quiet", "--tb=short", "-p", "no:cacheprovider"]
    command += ["--collect-only"] * args.rehearse  # `make test` runs them on a CPU.
    running = {
        name: subprocess.Popen([*command, f"tests/{name}"], cwd=harness.ROOT, env=exact, stdout=2)
        for name in tests
    }
    yield from accelerator_steps.measure(names, args, lambda: [x.wait() for x in running.values()])
    if tests:
        failed = [name for name, process in running.items() if process.wait()]
        yield "tests", {"files": len(tests)} | ({"error": f"{failed} failed"} if failed else {})


def study(args: argparse.Namespace) -> Rows:
    """GeoQuery's 8 splits by 3 seeds."""
    splits = ["standard", "length", *(f"{k}{n}" for k in ("template", "tmcd") for n in (1, 2, 3))]
    tasks = [f"geoquery_{split}" for split in splits[: 1 if args.rehearse else None]]
    lines = ["Sweep.models = ['t5-small']", f"Sweep.tasks = {tasks}", "Sweep.seeds = [0, 1, 2]"]
    lines += ["Train.steps = 750", "Sweep.keep_weights = False"]
    (args.scratch / "study.gin").write_text("\n".join(lines))
    found = _cgen(args, "study", "sweep", args.scratch / "study.gin")
    runs = sorted(args.scratch.glob("study/*/*/*/seed*/results.json"))
    scores = (SavedRun(x.parent).read_results()["splits"]["test"]["exact_match"] for x in runs)
    yield "study", found | {"scores": [round(score, 1) for score in scores]}


def diagnosis(args: argparse.Namespace) -> Rows:
    """With every lever, and the fewest seeds."""
    words = "diagnose", "geoquery_standard", "--seeds", 2
    found = _cgen(args, "diagnosis", *words)
    written = json.loads((args.scratch / "diagnosis/diagnosis.json").read_text())
    levers = [lever["name"] for lever in written["levers"]]
    yield "diagnosis", found | {"levers": levers, "plan": written["plan"]}


def decode(beam: int, args: argparse.Namespace) -> Rows:
    """The first run's test set."""
    from bench import decoding

    os.environ.update(SHARING)
    folder = SavedRun(args.scratch / "empty")
    job = decoding.make_job(
        folder, str(args.scratch / f"export{beam}"), 4 if args.rehearse else None
    )
    job |= {"device": args.device, "dtype": "bfloat16", "beam": beam, "constrain": False}
    job["batch_size"] = len(job["inputs"])
    workers = {
        "compgen": harness.Worker("bench.decoding"),
        "generate": harness.peer("torch_decoding"),
    }
    rows = harness.race(workers, job, args.rounds)
    decoding.count_same(folder, rows["compgen"].pop("output"), rows["generate"])
    harness.report(rows, len(job["inputs"]))
    yield f"beam of {beam}", {"ratio": rows["generate"]["ratio"], "systems": rows}


def prompts(args: argparse.Namespace) -> Rows:
    """16 prompts on one copy of t5-base's weights, beside one."""
    from bench import sweep, training

    os.environ.update(SHARING)
    settings = ["Run.model=t5-base", "Run.method=prompt", ACCELERATOR, *SMALL * args.rehearse]
    examples = 16 * (1 if args.rehearse else 32)
    job = training.make_job("geoquery_standard", [], settings, examples, pretrained=False)
    yield "prompts", sweep.together(job, 2 if args.rehearse else 16, args.rounds)


# Most important first: name -> (how to measure it, the most seconds that it may take)
ROWS: dict[str, tuple[Callable[[argparse.Namespace], Rows], int]] = {
    "run": (run, 60),
    "compose": (compose, 110),
    "steps": (functools.partial(steps, ("t5-small", "t5-base", "t5-3b"), TESTS), 210),
    "study": (study, 130),
    "diagnosis": (diagnosis, 240),
}
# These run only when they are named.
FURTHER: dict[str, tuple[Callable[[argparse.Namespace], Rows], int]] = {
    "greedy": (functools.partial(decode, 1), 75),
    "beam": (functools.partial(decode, 4), 75),
    "prompts": (prompts, 120),
    **{name: (functools.partial(steps, [name], ()), 180) for name in accelerator_steps.CASES},
}


def measure(row: str, scratch: str, seconds: float) -> dict[str, dict[str, Any]]:
    """In a process group of its own, so that all its workers end with it."""
    command = [sys.executable, "-m", "bench.accelerator", *sys.argv[1:]]
    command += ["--row", row, "--scratch", scratch]
    process = subprocess.Popen(command, cwd=harness.ROOT, start_new_session=True)
    try:
        error = (status := process.wait(seconds)) and f"exit status {status}"
    except subprocess.TimeoutExpired:
        error = f"not done in {seconds:.0f} s"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    path = Path(scratch, f"{row}.json")
    found = json.loads(path.read_text()) if path.exists() else {}
    return found | ({row: found.get(row, {}) | {"error": error}} if error else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, help="a JSON file; by default bench/results/accelerator.json")
    add("--only", choices=ROWS | FURTHER, nargs="+", help="greedy and beam need run")
    add("--minutes", type=float, default=8)
    add("--rounds", type=int, default=3)
    add("--variant", action="append", default=[], help="also time each step with this binding")
    add("--compile", action="store_true", help="also time torch.compile, which takes minutes")
    add("--rehearse", action="store_true", help="on the CPU, in small, to try the script")
    add("--row", help=argparse.SUPPRESS)
    add("--scratch", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.device = "cpu" if args.rehearse else "cuda"
    # Some tests call back to the host, which needs the CPU's back end beside the GPU's.
    os.environ.update(OFFLINE, JAX_PLATFORMS="cpu" if args.rehearse else "cuda,cpu")
    os.environ.pop("BENCH_BASELINE", None)
    results: dict[str, Any] = {}
    if args.row:
        for name, found in (ROWS | FURTHER)[args.row][0](args):
            results[name] = found
            (args.scratch / f"{args.row}.json").write_text(json.dumps(results))
        return

    out = args.out or (None if args.rehearse else harness.RESULTS / "accelerator.json")
    begun, times = time.monotonic(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for row in args.only or ROWS:
            print(row, flush=True)
            started, most = time.monotonic(), (ROWS | FURTHER)[row][1] * max(args.minutes / 8, 1)
            found = measure(row, scratch, max(min(most, begun + 60 * args.minutes - started), 0))
            print(f"  {found}", flush=True)
            results, times[row] = results | found, round(time.monotonic() - started)
            if out:
                whole = {"rehearsal": args.rehearse, **results, "row_seconds": times}
                out.write_text(json.dumps(whole, indent=2) + "\n")
    if failed := [row for row, found in results.items() if "error" in found]:
        raise SystemExit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
