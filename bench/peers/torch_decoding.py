"""transformers' `generate` for T5, in batches of inputs of like length."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from bench.peers.torch_t5 import load, padded


def decode(model: Any, inputs: list[list[int]], size: int, **options: Any) -> list[list[int]]:
    order = sorted(range(len(inputs)), key=lambda row: len(inputs[row]))
    outputs = {}
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        ids = padded([inputs[row] for row in rows], 0, model.device)
        with torch.inference_mode():
            written = model.generate(ids, attention_mask=ids != 0, do_sample=False, **options)
        outputs |= dict(zip(rows, written[:, 1:].tolist(), strict=True))
    return [outputs[row] for row in range(len(inputs))]


def prepare(job: Mapping[str, Any]) -> Callable[[], list[list[int]]]:
    model = load(job).to(getattr(torch, job["dtype"])).eval()
    options = {"max_new_tokens": job["limit"]}
    if job.get("beam", 1) > 1:
        options |= {"num_beams": job["beam"], "length_penalty": 0.0}
    decode(model, job["ids"][: job["batch_size"]], job["batch_size"], **options)
    return lambda: decode(model, job["ids"], job["batch_size"], **options)
