"""The training step on a GPU, beside PyTorch's: real batches, and random weights of each shape."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from bench import harness

ACCELERATOR = "Mesh.tuned_for=accelerator"
# For a rehearsal, which tries the script and measures nothing.
SMALL = [
    "T5.encoder_layers=1",
    "T5.decoder_layers=1",
    "T5.width=32",
    "T5.mlp_width=32",
    "T5.heads=1",
]
_LONG_RUN = "Train.steps=20000"  # compgen then chooses as it would for such a run.
_LIMIT = "matrix product"


class Case(NamedTuple):
    model: str
    task: str
    batch_size: int
    steps: int  # Of a round.
    peers: Sequence[str] = ("eager",)  # PyTorch's modes.
    bindings: Sequence[str] = ()
    variants: Sequence[str] = ()  # compgen is also timed with each of these bindings.


CASES = {
    "t5-small": Case(
        "t5-small", "geoquery_standard", 16, 32, ("graph", "eager"), variants=["Train.steps=600"]
    ),
    "t5-base": Case("t5-base", "cfq_mcd1_rir", 128, 8),
    "t5-3b": Case("t5-3b", "cogs", 128, 8, (), ["Optimizer.name=adafactor"]),
    "prompt": Case("t5-base", "geoquery_standard", 32, 16, bindings=["Run.method=prompt"]),
    "lora": Case("t5-base", "geoquery_standard", 32, 16, bindings=["Run.method=lora"]),
}


def measure(
    names: Sequence[str], args: argparse.Namespace, when_ready: Callable[[], object]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields a case's row anew as each of its systems ends."""
    from bench import training  # It imports JAX, which a whole command's row does not need.

    common = {"device": args.device, "dtype": "bfloat16"}
    entries = {_LIMIT: (harness.Worker("bench.peers.matrix_product"), common)}
    for name in names:
        case = CASES[name]._replace(batch_size=2, steps=1) if args.rehearse else CASES[name]
        settings = [f"Run.model={case.model}", f"Train.batch_size={case.batch_size}", _LONG_RUN]
        settings += [ACCELERATOR, *case.bindings, *SMALL * args.rehearse]
        examples = case.steps * case.batch_size
        job = training.make_job(case.task, [], settings, examples, pretrained=False)
        job |= common
        for variant in ("", *case.variants, *args.variant):
            own = job | {"bindings": [*settings, *filter(None, [variant])]}
            entries[f"{name}: compgen {variant}".strip()] = harness.Worker("bench.training"), own
        for mode in (*case.peers, *["compile"] * (args.compile and bool(case.peers))):
            entries[f"{name}: PyTorch, {mode}"] = harness.peer("torch_training"), job | {mode: True}

    rows: dict[str, dict[str, Any]] = {name: {} for name in names}
    rate = None
    for entry, found in harness.in_turn(entries, args.rounds, when_ready):
        if entry == _LIMIT:
            rate = None if "error" in found else found["output"]["flops"] / found["seconds"]
            yield _LIMIT, {"tflops": round(rate / 1e12)} if rate else found
            continue
        name, _, system = entry.partition(": ")
        steps, row = len(entries[entry][1]["batches"]), rows[name]
        row[system] = (
            found if "error" in found else _figures(found, steps, row.get("compgen"), rate)
        )
        failed = [system for system, figures in row.items() if "error" in figures]
        yield name, row | ({"error": f"{failed} failed"} if failed else {})


def _figures(
    found: dict[str, Any], steps: int, ours: dict[str, Any] | None, rate: float | None
) -> dict[str, Any]:
    figures = {"step_ms": round(1000 * found["seconds"] / steps, 2)}
    if ours and "step_ms" in ours:
        figures["ratio"] = round(figures["step_ms"] / ours["step_ms"], 2)
    if not isinstance(output := found["output"], dict):
        return figures | {"loss": output}
    flops = output.pop("flops") / found["seconds"]
    share = {"share_of_matrix_rate": round(flops / rate, 3)} if rate else {}
    return figures | {"tflops": round(flops / 1e12), **share, **output}
