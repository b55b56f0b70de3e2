"""transformers' `generate` for T5, in batches of inputs of like length."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence


def prepare(job: Mapping[str, Any]) -> Callable[[], list[list[int]]]:
    model: Any = transformers.T5ForConditionalGeneration.from_pretrained(
        job["model"], dtype=getattr(torch, job["dtype"])
    ).to(job["device"])
    options = {"max_new_tokens": job["limit"], "min_new_tokens": job.get("least", 0)}
    inputs, size = job["ids"], job["batch_size"]

    def decode(order: list[int]) -> list[list[int]]:
        outputs = {}
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            ids = pad_sequence([torch.tensor(inputs[row]) for row in rows], True).to(job["device"])
            with torch.inference_mode():
                written = model.generate(ids, attention_mask=ids != 0, do_sample=False, **options)
            outputs |= dict(zip(rows, written[:, 1:].tolist(), strict=True))
        return [outputs[row] for row in sorted(outputs)]

    by_length = sorted(range(len(inputs)), key=lambda row: len(inputs[row]))
    decode(by_length[:size])
    return lambda: decode(by_length)
