"""The table of docs/levers.md: what each lever is worth to t5-small. It resumes.

A constrained row decodes the weights of the row before it, and trains nothing.
"""

import argparse
from pathlib import Path
from typing import Any

from bench import harness
from compgen.records.saved_run import SavedRun
from compgen.report.comparison import compare

TASKS = ("geoquery_tmcd1", "geoquery_length", "geoquery_template1")
BUDGET = ("--model", "t5-small", "--steps", "750")  # 12,000 examples
TRAINED = {"plain": (), "csl": ("--gin.Csl.samples=100000",), "lora": ("--method", "lora")}
CONSTRAINED = {"constrained": "plain", "csl_constrained": "csl"}


def _row(run: Path) -> dict[str, Any]:
    results = SavedRun(run).read_results()
    test = results["splits"]["test"]
    row = {key: test[key] for key in ("n", "exact_match", "exact_match_ci", "unbalanced")}
    row["hit_length_limit"] = test["hit_length_limit"]
    if results["train"]:
        row["validation"] = results["splits"]["validation"]["exact_match"]
        row["selected_step"] = results["train"]["selected_step"]
    for name in {"plain", CONSTRAINED.get(run.name, "plain")} - {run.name}:
        paired = compare(run.with_name(name), run)["splits"]["test"]
        other = SavedRun(run.with_name(name)).read_results()["splits"]["test"]
        row[f"against {name}"] = {
            "exact_match": other["exact_match"],
            **{key: paired[key] for key in ("difference", "difference_ci", "p_value")},
            **{key: len(paired[key]) for key in ("fixed", "broken")},
        }
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder for the runs")
    parser.add_argument(
        "--only", choices=TRAINED, help="one lever, beside a plain run; the other saved rows stay"
    )
    args = parser.parse_args()
    out = args.out.resolve()
    rows = {task: harness.saved("levers").get(task, {}) for task in TASKS}
    for task in TASKS:
        for name in [args.only] if args.only else TRAINED:
            for run in dict.fromkeys(["plain", name]):
                harness.cgen("run", task, *BUDGET, *TRAINED[run], "--out", out / task / run)
            rows[task][name] = _row(out / task / name)
            for held in (held for held, free in CONSTRAINED.items() if free == name):
                harness.cgen("eval", out / task / name, "--constrain", "--out", out / task / held)
                rows[task][held] = _row(out / task / held)
            harness.save("levers", rows)


if __name__ == "__main__":
    main()
