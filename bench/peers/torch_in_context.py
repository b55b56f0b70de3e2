"""transformers' `generate`, a prompt at a time, so that it needs neither padding nor a mask."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import transformers


def prepare(job: Mapping[str, Any]) -> Callable[[], list[str]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
    model = transformers.AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)

    def complete(prompt: str) -> str:
        batch = tokenizer(prompt, return_tensors="pt")
        with torch.inference_mode():
            tokens = model.generate(
                **batch,
                do_sample=False,
                max_new_tokens=job["limit"],
                eos_token_id=job["line_ends"],
                pad_token_id=tokenizer.eos_token_id,
            )
        text = tokenizer.decode(tokens[0, batch.input_ids.shape[1] :], skip_special_tokens=True)
        return text.partition("\n")[0].strip()

    complete(job["prompts"][0])
    return lambda: [complete(prompt) for prompt in job["prompts"]]
