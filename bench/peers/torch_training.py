"""Training with transformers and PyTorch, and PEFT for a prompt. Batches are grouped by length."""

from collections.abc import Callable, Mapping
from typing import Any

import peft
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence


def prepare(job: Mapping[str, Any]) -> Callable[[], float]:
    torch.manual_seed(0)
    model: Any = transformers.T5ForConditionalGeneration.from_pretrained(
        job["model"], dropout_rate=job["dropout"], use_cache=False
    )
    if job["prompt_length"]:
        tuning = peft.PromptTuningConfig(
            task_type="SEQ_2_SEQ_LM",
            num_virtual_tokens=job["prompt_length"],
            num_transformer_submodules=1,
            prompt_tuning_init="SAMPLE_VOCAB",
        )
        model = peft.get_peft_model(model, tuning)
    trainable = [weight for weight in model.train().parameters() if weight.requires_grad]
    rate = job["learning_rate"]
    if job["optimizer"] == "adamw":
        optimizer: Any = torch.optim.AdamW(trainable, rate, weight_decay=0.0, fused=True)
    else:
        optimizer = transformers.Adafactor(trainable, rate, relative_step=False)

    def padded(batch: list[list[list[int]]], side: int, filler: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(pair[side]) for pair in batch], True, filler)

    batches = [(padded(batch, 0, 0), padded(batch, 1, -100)) for batch in job["batches"]]

    def train(steps: list[tuple[torch.Tensor, torch.Tensor]]) -> float:
        for inputs, labels in steps:
            loss = model(input_ids=inputs, attention_mask=inputs != 0, labels=labels).loss
            loss.backward()
            if job["clip_norm"]:
                torch.nn.utils.clip_grad_norm_(trainable, job["clip_norm"])
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    train(batches[:2])
    return lambda: train(batches)
