"""The PyTorch peers' T5: a folder's weights, or a shape's random ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence


def load(job: Mapping[str, Any], **settings: Any) -> Any:
    torch.manual_seed(0)
    family = transformers.T5ForConditionalGeneration
    if "shape" not in job:
        return family.from_pretrained(job["model"], **settings).to(job["device"])
    with torch.device(job["device"]):
        return family(transformers.T5Config.from_dict(job["shape"] | settings))


def padded(rows: Sequence[list[int]], filler: int, device: str) -> torch.Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], True, filler).to(device)
