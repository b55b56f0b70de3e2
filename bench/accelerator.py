"""Training and decoding on one GPU beside PyTorch, with random weights and tokens.

Activations are bfloat16, and weights in training float32. Every output runs to the limit. Random
weights repeat themselves, which would flatter drafts, so compgen decodes with none.
"""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import numpy as np

from bench import harness, training
from compgen.decoding.drafts import Ngrams
from compgen.decoding.search import Search
from compgen.experiments import placed, sources
from compgen.experiments.config import configure
from compgen.models.huggingface.writing import family_of

LENGTH = 128  # Of each input and target in training. Decoding writes a quarter of that.


def prepare(job: Mapping[str, Any]) -> Callable[[], int]:
    """compgen's side of decoding."""
    placed.start_devices()
    config = configure.resolve(bindings=job["bindings"])
    source = sources.open_model(config)
    model = placed.place_to_use(config, source)
    weights, inputs = model.load(config, source), [np.int32(ids) for ids in job["ids"]]
    search = Search(
        model.model,
        model.placement.mesh,
        stop_ids=(),
        usual_length=job["limit"],
        max_tokens=4 * model.placement.micro_batch_tokens,
    )

    def decode() -> int:
        with mock.patch.object(Ngrams, "learn"):
            return len(search(weights, inputs, job["limit"]))

    decode()
    return decode


def make_job(model: str, device: str, batch_size: int) -> dict[str, Any]:
    dtype = "float32" if device == "cpu" else "bfloat16"
    bindings = [f"Run.model={model}", "Model.pretrained=False", f"Model.dtype={dtype}"]
    bindings += [f"Train.batch_size={batch_size}", "Optimizer.name=adafactor"]
    config = configure.resolve(bindings=bindings)
    assert config.architecture
    ids = np.random.default_rng(0).integers(2, 32000, (4, batch_size, 2, LENGTH))
    return {
        **training.settings_of(config),
        "gin_files": [],
        "bindings": bindings,
        "shape": family_of(config.architecture).write_config(config.architecture),
        "device": device,
        "dtype": dtype,
        "batches": ids.tolist(),
        "ids": ids.reshape(-1, LENGTH).tolist(),
        "batch_size": 8 * batch_size,
        **dict.fromkeys(("limit", "least"), LENGTH // 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["t5-base", "t5-3b"])
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--device", default="cuda", help="cpu only tries the script")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = args.device
    results = {}
    for model in args.models:
        job = make_job(model, args.device, args.batch_size)
        print(model, "training")
        trained = training.race(job, args.rounds, compiled=args.device != "cpu")
        print(model, "decoding")
        workers = {
            "compgen": (sys.executable, "bench.accelerator"),
            "transformers": (harness.peer_python(), "bench.peers.torch_decoding"),
        }
        rows = harness.race(workers, job, args.rounds)
        rows["transformers"].pop("output")
        harness.report(rows, len(job["ids"]))
        results[model] = {"training": trained, "decoding": rows}
    if args.device != "cpu":
        harness.save("accelerator", results)


if __name__ == "__main__":
    main()
