"""Wall time of whole sweeps, and what training runs together gains on this processor."""

import argparse
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from bench import harness, training
from compgen.records.saved_run import SavedRun


def tiny(width: int, depth: int = 2) -> list[str]:
    sizes = {"width": width, "mlp_width": 2 * width, "heads": width // 32, "head_width": 32}
    sizes |= {"encoder_layers": depth, "decoder_layers": depth}
    return [f"T5.{name} = {value}" for name, value in sizes.items()]


RATES = {f"rate{rate}": [f"Optimizer.learning_rate = {rate}"] for rate in (0.001, 0.002, 0.004)}
STUDIES = {
    "24 tiny cells": [
        "Sweep.tasks = ['geoquery_tmcd1', 'geoquery_template1']",
        "Sweep.models = ['t5-tiny']",
        f"Sweep.variants = {RATES}",
        "Sweep.seeds = [0, 1, 2, 3]",
        "Train.steps = 100",
        "Train.dropout = 0.1",
        "Evaluation.limit = 100",
        "Evaluation.max_output_tokens = 64",
        *tiny(64),
    ],
    "4 seeds of t5-small": [
        "Sweep.tasks = ['geoquery_standard']",
        "Sweep.models = ['t5-small']",
        "Sweep.seeds = [0, 1, 2, 3]",
        "Train.steps = 20",
        "Evaluation.limit = 32",
        "Evaluation.max_output_tokens = 64",
    ],
}


def sweep(lines: list[str], folder: Path, root: Path = harness.ROOT) -> dict[str, Any]:
    """Starts with an empty compilation cache. The peak is that of the largest process."""
    folder.mkdir()
    (folder / "study.gin").write_text("\n".join(lines))
    with (folder / "log").open("w") as log:
        found: dict[str, Any] = harness.cgen(
            *("sweep", folder / "study.gin", "--out", folder / "out"),
            root=root,
            log=log,
            JAX_COMPILATION_CACHE_DIR=str(folder / "cache"),
            JAX_LOG_COMPILES="1",
        )
    # A program is lowered whether or not the cache on disk then has it.
    steps = re.findall(r"Compiling jit\(_?train\)", (folder / "log").read_text())
    runs = sorted(path.parent for path in folder.glob("out/*/*/*/seed*/results.json"))
    scores = [SavedRun(run).read_results()["splits"]["test"]["exact_match"] for run in runs]
    shutil.rmtree(folder)
    found |= {"step_compilations": len(steps)} if steps else {}
    return found | {"scores": [round(score, 1) for score in scores]}


def study(name: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        rows = {
            system: sweep(STUDIES[name], Path(scratch, system), root)
            for system, root in harness.checkouts().items()
        }
    for row in rows.values():
        row["ratio"] = round(row["seconds"] / rows["compgen"]["seconds"], 2)
    return rows


def together(job: dict[str, Any], runs: int, rounds: int) -> dict[str, Any]:
    """Returns the examples a second of a group, over those of one run alone."""
    workers = dict.fromkeys(("alone", "together"), harness.Worker("bench.training"))
    rows = harness.race(workers, job, rounds, {"together": {"runs": runs}})
    speeds = {
        name: round(count * sum(map(len, job["batches"])) / rows[name]["seconds"], 1)
        for name, count in (("alone", 1), ("together", runs))
    }
    return {"runs": runs, **speeds, "ratio": round(speeds["together"] / speeds["alone"], 2)}


def fusing() -> dict[str, Any]:
    """Random weights. The tiny models have only the task's own tokens, as such models do."""
    rows = {}
    for name, bindings, examples, runs in (
        *((f"width {width}", tiny(width), 512, 8) for width in (32, 64, 128)),
        ("t5-small", [], 32, 4),
        ("t5-small, prompts", ["Run.method=prompt"], 32, 4),
    ):
        job = training.make_job("geoquery_standard", [], bindings, examples, pretrained=False)
        if name.startswith("width"):
            job["bindings"] += ["T5.vocab_size = 512"]
            ids = sorted({n for batch in job["batches"] for pair in batch for x in pair for n in x})
            job["batches"] = [
                [[[ids.index(n) for n in side] for side in pair] for pair in batch]
                for batch in job["batches"]
            ]
        rows[name] = together(job, runs, 3)
        print(name, rows[name], flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*STUDIES, "fusing"], nargs="+")
    chosen = parser.parse_args().only
    results = harness.saved("sweep") if chosen else {}
    for name in chosen or [*STUDIES, "fusing"]:
        results[name] = fusing() if name == "fusing" else study(name)
        print(name, json.dumps(results[name]), flush=True)
        harness.save("sweep", results)


if __name__ == "__main__":
    main()
