"""All that needs a GPU, in 20 minutes: numerical tests, a run, a study, and speed beside PyTorch.

It uses no network and no TensorFlow. t5-small and the data must be at hand. Each row has a process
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
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import decoding, harness, sweep, training
from compgen.records.saved_run import SavedRun

TESTS = (
    "models/test_numerics.py", "models/test_decoder.py", "decoding/test_search.py",
    "training/test_step.py", "training/test_compiled.py", "training/test_checkpoints.py",
)  # fmt: skip
ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "COMPGEN_OFFLINE": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The systems of a row share the card.
}
ACCELERATOR = ["Mesh.tuned_for=accelerator"]
# For a rehearsal, which tries the script and measures nothing.
SMALL = [
    "T5.encoder_layers=2",
    "T5.decoder_layers=2",
    "T5.width=64",
    "T5.mlp_width=64",
    "T5.heads=2",
]


def tests_and_a_run(args: argparse.Namespace) -> dict[str, Any]:
    """They share the card, since neither is timed."""
    exact = os.environ | {"JAX_DEFAULT_MATMUL_PRECISION": "highest"}
    command = [sys.executable, "-m", "pytest", "--quiet", "--tb=line", "-p", "no:cacheprovider"]
    command += ["--collect-only"] * args.rehearse  # `make test` runs them on a CPU.
    running = {
        name: subprocess.Popen([*command, f"tests/{name}"], cwd=harness.ROOT, env=exact, stdout=2)
        for name in TESTS
    }
    short = ["--steps", 20, "--limit", 4, "--gin.Evaluation.max_output_tokens=16"] * args.rehearse
    flags = ["--model", args.model, *short, *(f"--gin.{binding}" for binding in ACCELERATOR)]
    harness.cgen("run", "geoquery_standard", *flags, "--out", args.scratch / "run")
    results = SavedRun(args.scratch / "run").read_results()
    return {
        "failed_tests": [name for name, process in running.items() if process.wait()],
        "exact_match": results["splits"]["test"]["exact_match"],
        "devices": results["provenance"]["devices"],
        "versions": results["provenance"]["versions"],
    }


def decode(beam: int, args: argparse.Namespace) -> dict[str, Any]:
    """That run's test set."""
    folder = SavedRun(args.scratch / "run")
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
    return {"ratio": rows["generate"]["ratio"], "systems": rows}


def train(
    args: argparse.Namespace,
    *,
    model: str,
    task: str,
    batch_size: int,
    steps: int,
    bindings: tuple[str, ...] = (),
    variants: tuple[str, ...] = (),
    peers: tuple[str, ...] = ("eager",),
) -> dict[str, Any]:
    """On a task's real batches, with random weights of the model's shape."""
    if args.rehearse:
        batch_size, steps, bindings = 4, 2, (*bindings, *SMALL)
    settings = [f"Run.model={model}", f"Train.batch_size={batch_size}", *ACCELERATOR, *bindings]
    job = training.make_job(task, [], settings, steps * batch_size, args.model, pretrained=False)
    job |= {"device": args.device, "dtype": "bfloat16"}
    peers = ("eager", "compiled") if peers and args.compile else peers
    return training.race(job, args.rounds, variants, peers)


def study(args: argparse.Namespace) -> dict[str, Any]:
    """GeoQuery's 8 splits by 3 seeds, beside one cell in a process of its own, times 24."""
    splits = ["standard", "length", *(f"{k}{n}" for k in ("template", "tmcd") for n in (1, 2, 3))]
    tasks, steps = [f"geoquery_{split}" for split in splits], 750
    lines = [f"Sweep.models = [{args.model!r}]", "Mesh.tuned_for = 'accelerator'"]
    if args.rehearse:
        tasks, steps = tasks[:1], 2
        lines += ["Model.pretrained = False", *SMALL, "Evaluation.limit = 4"]
        lines += ["Evaluation.max_output_tokens = 16"]
    lines += [f"Train.steps = {steps}", "Sweep.keep_weights = False"]
    grid = [f"Sweep.tasks = {tasks}", "Sweep.seeds = [0, 1, 2]"]
    whole = sweep.sweep([*lines, *grid], args.scratch / "study")
    root = args.baseline or harness.ROOT
    one = sweep.sweep([*lines, f"Sweep.tasks = {tasks[:1]}"], args.scratch / "cell", root)
    ratio = round(3 * len(tasks) * one["seconds"] / whole["seconds"], 2)
    return {"ratio": ratio, "study": whole, "one_cell": one, "of_baseline": bool(args.baseline)}


def prompts(args: argparse.Namespace) -> dict[str, Any]:
    """16 prompts on one copy of t5-base's weights, beside one."""
    settings = ["Run.model=t5-base", "Run.method=prompt", *ACCELERATOR, *SMALL * args.rehearse]
    examples = 16 * (1 if args.rehearse else 32)
    job = training.make_job(
        "geoquery_standard", [], settings, examples, args.model, pretrained=False
    )
    return sweep.together(job, 2 if args.rehearse else 16, args.rounds)


_on_cfq = functools.partial(train, model="t5-base", task="cfq_mcd1", batch_size=128, steps=16)

# Name -> (how to measure it, the most seconds of the 20 minutes that it may take)
ROWS: dict[str, tuple[Callable[[argparse.Namespace], dict[str, Any]], int]] = {
    "run": (tests_and_a_run, 150),
    "greedy": (functools.partial(decode, 1), 75),
    "beam": (functools.partial(decode, 4), 75),
    "study": (study, 450),
    "prompts": (prompts, 120),
    "t5-small": (
        functools.partial(
            train,
            model="t5-small",
            task="geoquery_standard",
            batch_size=16,
            steps=256,
            variants=("Mesh.scan=False", "Mesh.fused_attention=True"),
            peers=("eager", "compiled"),
        ),
        180,
    ),
    "t5-base": (functools.partial(_on_cfq, variants=("Mesh.fused_attention=True",)), 120),
    "prompt": (functools.partial(_on_cfq, bindings=("Run.method=prompt",)), 90),
    "lora": (functools.partial(_on_cfq, bindings=("Run.method=lora",)), 90),
    "t5-3b": (
        functools.partial(
            train,
            model="t5-3b",
            task="cogs",
            batch_size=128,
            steps=16,
            bindings=("Optimizer.name=adafactor",),
            peers=(),
        ),
        120,
    ),
}


def measure(row: str, scratch: str, seconds: float) -> dict[str, Any]:
    """In a process group of its own, so that all its workers end with it."""
    if seconds <= 0:
        return {"error": "no time was left"}
    command = [sys.executable, "-m", "bench.accelerator", *sys.argv[1:]]
    command += ["--row", row, "--scratch", scratch]
    process = subprocess.Popen(command, cwd=harness.ROOT, start_new_session=True)
    try:
        if status := process.wait(seconds):
            return {"error": f"exit status {status}"}
        return json.loads(Path(scratch, f"{row}.json").read_text())
    except subprocess.TimeoutExpired:
        return {"error": f"not done in {seconds:.0f} s"}
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default=training.MODEL, help="t5-small's folder, unless the hub's cache has it")
    add("--out", type=Path, help="a JSON file; by default bench/results/accelerator.json")
    add("--only", choices=ROWS, nargs="+", help="greedy and beam need run")
    add("--minutes", type=float, default=20)
    add("--rounds", type=int, default=3)
    add("--compile", action="store_true", help="torch.compile in every row, which takes longer")
    add("--rehearse", action="store_true", help="on the CPU, in small, to try the script")
    add("--baseline", type=Path, help="another checkout, for the study's cell")
    add("--row", help=argparse.SUPPRESS)
    add("--scratch", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.device = "cpu" if args.rehearse else "cuda"
    os.environ.update(ENVIRONMENT, JAX_PLATFORMS=args.device)
    os.environ.pop("BENCH_BASELINE", None)
    if args.row:
        (args.scratch / f"{args.row}.json").write_text(json.dumps(ROWS[args.row][0](args)))
        return

    out = args.out or (None if args.rehearse else harness.RESULTS / "accelerator.json")
    names, results = args.only or list(ROWS), dict[str, Any]()
    deadline = time.monotonic() + 60 * args.minutes - 5
    with tempfile.TemporaryDirectory() as scratch:
        for row in names:
            print(row, flush=True)
            started = time.monotonic()
            most = ROWS[row][1] * args.minutes / 20 if names[1:] else deadline - started
            found = measure(row, scratch, min(most, deadline - started))
            results[row] = found | {"row_seconds": round(time.monotonic() - started)}
            print(
                f"  { ({key: value for key, value in results[row].items() if key != 'systems'}) }"
            )
            if out:
                out.write_text(json.dumps({"rehearsal": args.rehearse, **results}, indent=2) + "\n")
    if failed := [
        row for row, found in results.items() if found.get("error") or found.get("failed_tests")
    ]:
        raise SystemExit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
