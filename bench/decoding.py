"""Greedy decoding of a run's test set: beside other systems, and within the task's grammar.

Each system gets the distinct inputs, in float32, after a warm-up. Only compgen's time includes
the tokenizer.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from bench import harness
from compgen.benchmarks import registry
from compgen.experiments import sources
from compgen.experiments.parser import open_decoder
from compgen.forms.grammars.inference import infer
from compgen.records.folder import RunFolder

OURS = {"compgen": {"constrain": False}, "constrained": {"constrain": True}}
# The fastest of the settings that docs/speed.md lists.
PEERS = {
    "transformers": ("torch_decoding", {"batch_size": 140, "device": "cpu", "dtype": "float32"}),
    "CTranslate2": (
        "ctranslate2_decoding",
        {"batch_size": 140, "replicas": os.cpu_count(), "packed": "1"},
    ),
}


def prepare(job: Mapping[str, Any]) -> Callable[[], list[dict[str, Any]]]:
    decode = open_decoder(job["run"], constrain=job["constrain"])
    decode(job["inputs"])
    return lambda: decode(job["inputs"])


def make_job(folder: RunFolder, export: str) -> dict[str, Any]:
    harness.cgen("export", folder.path, export)
    examples = registry.find(folder.read_results()["task"]).examples("test")
    inputs = list(dict.fromkeys(example.input for example in examples))
    return {
        "run": str(folder.path),
        "model": export,
        "inputs": inputs,
        "ids": [ids.tolist() for ids in sources.run_tokenizer(folder).encode_inputs(inputs)],
        "limit": folder.read_config()["output_lengths"]["limit"],
    }


def grammar_effect(name: str, free: list[dict], held: list[dict]) -> dict[str, int]:
    task = registry.find(name)
    grammar = infer((e.target for e in task.examples("train")), task.formalism)
    valid = [grammar.accepts(row["prediction"]) for row in free]
    return {
        "outside_the_grammar": valid.count(False),
        "valid_and_changed": sum(ok and a != b for ok, a, b in zip(valid, free, held, strict=True)),
        "finished_and_outside": sum(
            not grammar.accepts(row["prediction"]) for row in held if "hit_length_limit" not in row
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", help="a finished run of a T5; by default one is trained")
    run = parser.parse_args().run
    with tempfile.TemporaryDirectory() as scratch:
        if run is None:
            harness.cgen("run", "geoquery_tmcd1", "--steps", 750, "--out", run := f"{scratch}/run")
        folder = RunFolder(run)
        job = make_job(folder, f"{scratch}/export")
        task, tokenizer = folder.read_results()["task"], sources.run_tokenizer(folder)
        workers = dict.fromkeys(OURS, (sys.executable, "bench.decoding")) | {
            name: (harness.peer_python(), f"bench.peers.{module}")
            for name, (module, _) in PEERS.items()
        }
        options = OURS | {name: settings for name, (_, settings) in PEERS.items()}
        rows = harness.race(workers, job, options=options)
    free, held = (rows[name].pop("output") for name in OURS)
    for name in PEERS:
        texts = map(tokenizer.decode, rows[name].pop("output"))
        rows[name]["same_outputs"] = sum(
            text == row["prediction"] for text, row in zip(texts, free, strict=True)
        )
    harness.report(rows, len(free))
    found = {"task": task, "inputs": len(free), **grammar_effect(task, free, held)}
    print(found)
    harness.save("decoding", found | {"systems": rows})


if __name__ == "__main__":
    main()
