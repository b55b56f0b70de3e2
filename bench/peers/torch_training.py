"""Training with transformers and PyTorch, and PEFT for a prompt or LoRA."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
import transformers

from bench.peers.torch_t5 import load, padded

Pairs = Sequence[Sequence[list[int]]]


class Trainer:
    def __init__(self, job: Mapping[str, Any]) -> None:
        self.model = model = _adapted(load(job, dropout_rate=job["dropout"]), job).train()
        self._forward = torch.compile(model, dynamic=True) if job.get("compile") else model
        self._job = job
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        rate = job["learning_rate"]
        self.optimizer: Any = (
            torch.optim.AdamW(self._weights, rate, weight_decay=0.0, fused=True)
            if job["optimizer"] == "adamw"
            else transformers.Adafactor(self._weights, rate, relative_step=False)
        )

    def train(
        self, batches: Iterable[Pairs], after_step: Callable[[], None] = lambda: None
    ) -> float:
        job, device = self._job, self._job["device"]
        for batch in batches:
            inputs = padded([pair[0] for pair in batch], 0, device)
            labels = padded([pair[1] for pair in batch], -100, device)
            with torch.autocast(device, torch.bfloat16, enabled=job["dtype"] == "bfloat16"):
                loss = self._forward(
                    input_ids=inputs, attention_mask=inputs != 0, labels=labels, use_cache=False
                ).loss
            loss.backward()
            if job["clip_norm"]:
                torch.nn.utils.clip_grad_norm_(self._weights, job["clip_norm"])
            self.optimizer.step()
            self.optimizer.zero_grad()
            after_step()
        return loss.item()


def _adapted(model: Any, job: Mapping[str, Any]) -> Any:
    if not (job["prompt_length"] or job["lora"]):
        return model
    import peft

    if lora := job["lora"]:
        tuning: Any = peft.LoraConfig(
            task_type="SEQ_2_SEQ_LM",
            r=lora["rank"],
            lora_alpha=lora["alpha"],
            target_modules=["q", "k", "v", "o", *["wi", "wo"] * lora["mlp"]],
        )
    else:
        tuning = peft.PromptTuningConfig(
            task_type="SEQ_2_SEQ_LM",
            num_virtual_tokens=job["prompt_length"],
            num_transformer_submodules=1,
            prompt_tuning_init="SAMPLE_VOCAB",
        )
    return peft.get_peft_model(model, tuning)


def prepare(job: Mapping[str, Any]) -> Callable[[], float]:
    trainer = Trainer(job)
    trainer.train(job["batches"] if job.get("compile") else job["batches"][:1])
    return lambda: trainer.train(job["batches"])
