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
        rate, graphed = job["learning_rate"], bool(job.get("graph")) and job["device"] == "cuda"
        self.optimizer: Any = (
            torch.optim.AdamW(self._weights, rate, weight_decay=0.0, fused=True, capturable=graphed)
            if job["optimizer"] == "adamw"
            else transformers.Adafactor(self._weights, rate, relative_step=False)
        )

    def train(
        self, batches: Iterable[Pairs], after_step: Callable[[], None] = lambda: None
    ) -> float:
        for batch in batches:
            loss = self.step(*self.tensors(batch))
            after_step()
        return loss.item()

    def tensors(self, batch: Pairs) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, labels = zip(*batch, strict=True)
        return padded(inputs, 0, self._job["device"]), padded(labels, -100, self._job["device"])

    def step(self, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        job = self._job
        self.optimizer.zero_grad()
        narrow, cached = job["dtype"] == "bfloat16", not job.get("graph")
        with torch.autocast(job["device"], torch.bfloat16, narrow, cached):
            loss = self._forward(
                input_ids=inputs, attention_mask=inputs != 0, labels=labels, use_cache=False
            ).loss
        loss.backward()
        if job["clip_norm"]:
            torch.nn.utils.clip_grad_norm_(self._weights, job["clip_norm"])
        self.optimizer.step()
        return loss.detach()


def _as_one_graph(trainer: Trainer, batches: Sequence[Pairs]) -> Callable[[], float]:
    """Captures the whole step as a CUDA graph, for one padded shape. All data lies on the card."""
    inputs, labels = (
        x.reshape(len(batches), len(batches[0]), -1)
        for x in trainer.tensors([pair for batch in batches for pair in batch])
    )
    given, graph, side = (
        (inputs[0].clone(), labels[0].clone()),
        torch.cuda.CUDAGraph(),
        torch.cuda.Stream(),
    )
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # As PyTorch's guide warms a step up.
        for _ in range(3):
            trainer.step(*given)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        loss = trainer.step(*given)

    def train() -> float:
        for step in zip(inputs, labels, strict=True):
            for held, new in zip(given, step, strict=True):
                held.copy_(new)
            graph.replay()
        return loss.item()

    return train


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


def get_ready(job: Mapping[str, Any]) -> None:
    transformers.T5ForConditionalGeneration  # noqa: B018  It is imported at its first use.


def prepare(job: Mapping[str, Any]) -> Callable[[], float]:
    trainer = Trainer(job)
    if job.get("graph") and job["device"] == "cuda":
        return _as_one_graph(trainer, job["batches"])
    trainer.train(job["batches"] if job.get("compile") else job["batches"][:1])
    return lambda: trainer.train(job["batches"])
