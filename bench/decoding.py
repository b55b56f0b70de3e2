"""What a grammar costs in decoding: a run's test set, freely and within its task's grammar."""

import argparse
import sys
from collections.abc import Callable, Mapping
from typing import Any

from bench import harness
from compgen.benchmarks import registry
from compgen.experiments.parser import open_decoder
from compgen.forms.grammars.inference import infer
from compgen.records.folder import RunFolder


def prepare(job: Mapping[str, Any]) -> Callable[[], list[dict[str, Any]]]:
    decode = open_decoder(job["run"], constrain=job["constrain"])
    decode(job["inputs"])
    return lambda: decode(job["inputs"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a finished run's folder")
    folder = RunFolder(parser.parse_args().run)
    task = registry.find(folder.read_results()["task"])
    job = {"run": str(folder.path), "inputs": [e.input for e in task.examples("test")]}
    worker = (sys.executable, "bench.decoding")
    options = {"free": {"constrain": False}, "constrained": {"constrain": True}}
    rows = harness.race(dict.fromkeys(options, worker), job, options=options)
    free, held = (row.pop("output") for row in rows.values())
    grammar = infer((e.target for e in task.examples("train")), task.formalism)
    valid = [grammar.accepts(row["prediction"]) for row in free]
    found = {
        "task": task.name,
        "ratio": round(rows["constrained"]["seconds"] / rows["free"]["seconds"], 2),
        "outside_the_grammar": valid.count(False),
        "valid_and_changed": sum(ok and a != b for ok, a, b in zip(valid, free, held, strict=True)),
        "finished_and_outside": sum(
            not grammar.accepts(row["prediction"]) for row in held if "hit_length_limit" not in row
        ),
        "systems": rows,
    }
    print(found)
    harness.save("decoding", found)


if __name__ == "__main__":
    main()
