"""In-context evaluation beside transformers' `generate` and llama.cpp, on GeoQuery prompts.

All run in float32, and are timed after a warm-up, from the prompts' text to the outputs'.
"""

import argparse
import os
from collections.abc import Callable, Mapping
from typing import Any

from bench import harness
from compgen.experiments import placed
from compgen.experiments.config import configure
from compgen.experiments.prompting.completers import Local
from compgen.experiments.prompting.in_context import InContext
from compgen.models.huggingface import hub


def prepare(job: Mapping[str, Any]) -> Callable[[], list[str]]:
    placed.start_devices()
    model = Local(configure.resolve(bindings=["Run.method=icl", f"Run.model={job['model']}"]))

    def complete(start: int, limit: int) -> list[str]:
        outputs = model.complete(job["prompts"][start : start + model.piece], limit, lambda _: None)
        return [text.partition("\n")[0].strip() for text, _ in outputs]

    complete(0, job["limit"])
    starts = range(0, len(job["prompts"]), model.piece)
    return lambda: [text for start in starts for text in complete(start, job["limit"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--prompts", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=1920)
    args = parser.parse_args()
    settings = {
        "Run.task": "geoquery_tmcd1",
        "Run.method": "icl",
        "Run.model": args.model,
        "Icl.tokens": args.tokens,
        "Evaluation.splits": ["validation"],
        "Evaluation.limit": args.prompts,
    }
    run = InContext(configure.resolve(bindings=configure.to_bindings(settings)))
    (split,) = run.data.scored
    prompts = list(run.retrievals[split.part].prompts(split.split, split.examples))
    assert run.model.tokenizer
    job = {
        "model": str(hub.fetch(args.model)),
        "prompts": [prompt.text for prompt in prompts],
        "limit": run.room.output_tokens,
        "line_ends": run.model.tokenizer.line_ends,
    }
    workers = harness.ours("in_context") | {"transformers": harness.peer("torch_in_context")}
    if "BENCH_LLAMA_SERVER" in os.environ:
        workers["llama.cpp"] = harness.Worker("bench.peers.llama_server")
    rows = harness.race(workers, job)
    ours = rows["compgen"]["output"]
    for name, row in rows.items():
        row["same_outputs"] = sum(a == b for a, b in zip(ours, row.pop("output"), strict=True))
        print(f"{name}: {row['same_outputs']} of {len(prompts)} outputs are the same.")
    harness.report(rows, len(prompts))
    if vars(args) == vars(parser.parse_args([])):
        harness.save("in_context", {**vars(args), "systems": rows})


if __name__ == "__main__":
    main()
