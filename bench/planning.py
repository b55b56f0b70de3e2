"""The table of docs/pods.md: `cgen plan` for each size. It compiles, and times nothing."""

import json
import subprocess
import sys

from bench import harness

BOTH = ("finetune", "prompt")
CASES = (
    ("t5-small", "v5litepod-8", BOTH),
    ("t5-base", "v5litepod-8", BOTH),
    ("t5-large", "v5litepod-8", BOTH),
    ("t5-3b", "v4-32", BOTH),
    ("t5-11b", "v4-64", BOTH),
    ("palm-8b", "v4-64", ("finetune",)),
    ("palm-62b", "v4-256", ("finetune",)),
)


def main() -> None:
    plans = {}
    for model, tpu, methods in CASES:
        for method in methods:
            command = [sys.executable, "-m", "compgen", "plan", "--json", "--batch-size", "128"]
            command += ["--model", model, "--method", method, "--tpu", tpu]
            plans[f"{model} {method}"] = plan = json.loads(subprocess.check_output(command))
            print(model, method, json.dumps(plan), flush=True)
    harness.save("planning", plans)
    if wrong := [name for name, p in plans.items() if p["large_replicated"] or not p["fits"]]:
        raise SystemExit(f"These do not fit, or leave a large array replicated: {wrong}")


if __name__ == "__main__":
    main()
