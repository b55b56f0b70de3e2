"""Examples a second in training t5-small on GeoQuery, beside other systems.

The training split is sorted by length and cut into batches, which is the best that grouping by
length can do. Every system then trains on the same evenly spaced batches' examples.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bench import harness
from compgen.benchmarks import registry
from compgen.experiments import configure, fitting, placed, sources
from compgen.models.huggingface import hub, reading
from compgen.training.feed import Corpus

TASK, MODEL = "geoquery_standard", "google-t5/t5-small"

# Name -> (gin files, bindings, how many examples a round)
CASES = {
    "fine-tuning": ([], [], 192),
    "fine-tuning, T5's recipe": (
        ["methods/paper/finetune_geoquery.gin"],
        ["Train.batch_size=32"],
        192,
    ),
    "prompt tuning": ([], ["Run.method=prompt"], 96),
}


def make_job(gin_files: list[str], bindings: list[str], count: int) -> dict[str, Any]:
    config = configure.resolve(gin_files, bindings)
    tokenizer, examples = reading.open_tokenizer(MODEL), registry.find(TASK).examples("train")
    inputs = tokenizer.encode_inputs(example.input for example in examples)
    targets = tokenizer.encode_targets(example.target for example in examples)
    pairs = [(x.tolist(), y.tolist()) for x, y in zip(inputs, targets, strict=True)]
    pairs.sort(key=lambda pair: (-len(pair[1]), -len(pair[0])))
    size, wanted = config.train.batch_size, count // config.train.batch_size
    chosen = [int((n + 0.5) * (len(pairs) // size) / wanted) for n in range(wanted)]
    return {
        "gin_files": gin_files,
        "bindings": bindings,
        "model": str(hub.fetch(MODEL)),
        "batches": [pairs[n * size : (n + 1) * size] for n in chosen],
        "pairs": pairs,
        "optimizer": config.optimizer.name,
        "learning_rate": config.optimizer.learning_rate,
        "clip_norm": config.optimizer.clip_norm,
        "dropout": config.train.dropout,
        "prompt_length": placed.prompt_length(config, 0),
    }


def prepare(job: Mapping[str, Any]) -> Callable[[], float]:
    """compgen's side: the step and the packing of `cgen run`."""
    placed.start_devices()
    config = configure.resolve(job["gin_files"], job["bindings"])
    source = sources.open_model(config)
    pairs = [pair for batch in job["batches"] for pair in batch]
    inputs, targets = ([np.int32(pair[side]) for pair in pairs] for side in (0, 1))
    corpus = Corpus(inputs, targets, [len(pairs)], [1.0])  # type: ignore[arg-type]
    model = placed.place(config, source.architecture, longest=corpus.longest)
    feed, step = fitting.make_step(config, model, corpus, steps=1000)
    step.compile()
    state = fitting.initial_state(config, source, model, step)

    def train(steps: int) -> float:
        reports = [step(state, feed(n), 0, 0).loss.block_until_ready() for n in range(steps)]
        return float(reports[-1])

    train(2)
    return lambda: train(len(job["batches"]))


def peak_of_a_run() -> float:
    """In GB, of the whole command: TensorFlow, training, saving and decoding."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "compgen", "run", TASK, "--steps", "20", "--limit", "32"]
        process = subprocess.Popen([*command, "--out", out], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The run failed.")
    return round(usage.ru_maxrss * 1024 / 1e9, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only", choices=CASES, help="one case; the saved results of the others stay"
    )
    args = parser.parse_args()
    results: dict[str, Any] = harness.saved("training") if args.only else {}
    for case in [args.only] if args.only else CASES:
        job = make_job(*CASES[case])
        workers = {
            "compgen": (sys.executable, "bench.training"),
            "PEFT" if job["prompt_length"] else "transformers": (
                harness.peer_python(),
                "bench.peers.torch_training",
            ),
        }
        if (t5x := os.environ.get("BENCH_T5X_PYTHON")) and job["optimizer"] == "adafactor":
            workers["T5X"] = (t5x, "bench.peers.t5x_training")
        results[case] = rows = harness.race(workers, job, args.rounds)
        print(case)
        for name, row in rows.items():
            row["examples_per_second"] = speed = round(CASES[case][2] / row["seconds"], 2)
            ratio = row["seconds"] / rows["compgen"]["seconds"]
            print(f"  {name:14}{speed:6.1f} examples/s  compgen is {ratio:.2f}x  {row['rounds']} s")
    if not args.only:
        results["peak_gb_of_a_run"] = peak = peak_of_a_run()
        print(f"A whole fine-tuning run peaks at {peak} GB.")
    harness.save("training", results)


if __name__ == "__main__":
    main()
