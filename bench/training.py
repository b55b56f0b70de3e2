"""Examples a second in training t5-small, beside other systems and the machine's limit.

The training split is sorted by length and cut into batches, which is the best that grouping by
length can do. Every system then trains on the same evenly spaced batches' examples.
"""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bench import harness
from compgen.benchmarks import registry
from compgen.experiments import fitting, placed, sources
from compgen.experiments.config import configure
from compgen.experiments.config.settings import Config
from compgen.models.huggingface import hub, reading
from compgen.training.feed import Corpus

MODEL = "google-t5/t5-small"
_T5S_RECIPE = ["methods/paper/finetune_geoquery.gin"]

# Name -> (task, gin files, bindings, how many examples a round)
CASES = {
    "fine-tuning": ("geoquery_standard", [], [], 128),
    "fine-tuning, T5's recipe": ("geoquery_standard", _T5S_RECIPE, ["Train.batch_size=32"], 128),
    "fine-tuning on CFQ, T5's recipe": ("cfq_mcd1", _T5S_RECIPE, [], 48),
    "prompt tuning": ("geoquery_standard", [], ["Run.method=prompt"], 64),
    "LoRA": ("geoquery_standard", [], ["Run.method=lora"], 128),
}


def make_job(task: str, gin_files: list[str], bindings: list[str], count: int) -> dict[str, Any]:
    config = configure.resolve(gin_files, bindings)
    tokenizer, examples = reading.open_tokenizer(MODEL), registry.find(task).sample("train", 10_000)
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
        "device": "cpu",
        "dtype": "float32",
        "batches": [pairs[n * size : (n + 1) * size] for n in chosen],
        **settings_of(config),
    }


def settings_of(config: Config) -> dict[str, Any]:
    """What a peer must know to train alike."""
    return {
        "optimizer": config.optimizer.name,
        "learning_rate": config.optimizer.learning_rate,
        "clip_norm": config.optimizer.clip_norm,
        "dropout": config.train.dropout,
        "prompt_length": placed.prompt_length(config, 0),
        "lora": vars(config.lora) if config.run.method == "lora" else None,
    }


def prepare(job: Mapping[str, Any]) -> Callable[[], dict[str, float]]:
    """compgen's side: the step and the packing of `cgen run`."""
    placed.start_devices()
    config = configure.resolve(job["gin_files"], job["bindings"])
    source = sources.open_model(config)
    pairs = [pair for batch in job["batches"] for pair in batch]
    inputs, targets = ([np.int32(pair[side]) for pair in pairs] for side in (0, 1))
    corpus = Corpus(inputs, targets, [len(pairs)], [1.0])  # type: ignore[arg-type]
    model = placed.place_to_train(config, source.architecture, corpus)
    feed, step = fitting.make_step(config, model, corpus, steps=1000)
    step.compile()
    state = fitting.initial_state(config, source, model, step)

    def train(steps: int) -> dict[str, float]:
        report = None
        for number in range(steps):  # As the loop does, a step ahead of the devices.
            last, report = report, step(state, feed(number), 0, 0)
            if last:
                last.loss.block_until_ready()
        assert report
        flops = model.passes * sum(map(feed.forward_flops, range(steps)))
        return {"loss": float(report.loss), "flops": flops}

    train(1)
    return lambda: train(len(job["batches"]))


def race(job: Mapping[str, Any], rounds: int, *, compiled: bool) -> dict[str, Any]:
    peer = "PEFT" if job["prompt_length"] or job["lora"] else "transformers"
    torch = (harness.peer_python(), "bench.peers.torch_training")
    workers = {"compgen": (sys.executable, "bench.training"), peer: torch}
    options: dict[str, Any] = {f"{peer}, compiled": {"compile": True}} if compiled else {}
    workers |= dict.fromkeys(options, torch)
    if (t5x := os.environ.get("BENCH_T5X_PYTHON")) and job["optimizer"] == "adafactor":
        workers["T5X"] = (t5x, "bench.peers.t5x_training")
    if job.get("restricted"):
        options["restricted"] = {"bindings": [*job["bindings"], "Train.restrict_outputs=True"]}
        workers["restricted"] = workers["compgen"]
    workers["limit"] = (sys.executable, "bench.peers.matrix_product")
    rows = harness.race(workers, job, rounds, options)
    limit, ours = (
        rows[name]["output"]["flops"] / rows[name]["seconds"] for name in ("limit", "compgen")
    )
    del rows["limit"]
    harness.report(rows, sum(map(len, job["batches"])))
    print(f"  {ours / 1e9:.0f} useful GFLOP/s, {ours / limit:.0%} of a large matrix product's")
    return {"systems": rows, "gflops": round(ours / 1e9), "utilisation": round(ours / limit, 3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    parser.add_argument("--only", choices=CASES, nargs="+", help="the other saved results stay")
    args = parser.parse_args()
    results: dict[str, Any] = harness.saved("training") if args.only else {}
    for case in args.only or CASES:
        print(case)
        job = make_job(*CASES[case]) | {"restricted": case == "fine-tuning"}
        results[case] = race(job, args.rounds, compiled=args.compile)
        harness.save("training", results)


if __name__ == "__main__":
    main()
