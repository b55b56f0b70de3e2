"""Prompt tuning takes the same steps as PEFT's, from the same prompt."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import compgen
from compgen.records.saved_run import SavedRun
from tests import tiny

PAIRS = [(text, target.replace("{", "(").replace("}", ")")) for text, target in tiny.PAIRS[::8]]
STEPS, RATE, DECAY, Z_LOSS = 8, 0.1, 0.01, 1e-3


def tuned(model, out, steps, rate):
    """Every step is on all the pairs, so their order is no matter."""
    gin = {"Prompt.length": 5, "Optimizer.schedule": "constant", "Optimizer.clip_norm": None}
    gin |= {"Optimizer.weight_decay": DECAY, "Optimizer.z_loss": Z_LOSS}
    gin |= {"Saving.log_every": 1, "Evaluation.splits": []}
    options = {"steps": steps, "learning_rate": rate, "batch_size": len(PAIRS), "gin": gin}
    compgen.run(compgen.Task(train=PAIRS), model=model, method="prompt", out=out / "run", **options)
    compgen.export(out / "run", out / "model")
    return out


def check_against_peft(model, tmp_path):
    transformers, peft = pytest.importorskip("transformers"), pytest.importorskip("peft")
    import torch

    start, ours = tuned(model, tmp_path / "a", 1, 0.0), tuned(model, tmp_path / "b", STEPS, RATE)
    base = transformers.AutoModelForSeq2SeqLM.from_pretrained(model)
    theirs = peft.PeftModel.from_pretrained(base, start / "model/prompt").eval()
    prompt = theirs.prompt_encoder["default"].embedding.weight.requires_grad_()
    optimizer = torch.optim.AdamW([prompt], RATE, weight_decay=DECAY)
    tokenizer = transformers.AutoTokenizer.from_pretrained(start / "model")
    inputs, targets = (
        tokenizer(list(texts), padding=True, return_tensors="pt")
        for texts in zip(*PAIRS, strict=True)
    )
    real, curve = targets.attention_mask > 0, []
    for _ in range(STEPS):
        found = theirs(**inputs, labels=targets.input_ids.masked_fill(~real, -100))
        loss = found.loss + Z_LOSS * found.logits[real].logsumexp(-1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        curve.append([loss.item(), prompt.grad.norm().item()])
        optimizer.step()

    logged = [[r["loss"], r["gradient_norm"]] for r in SavedRun(ours / "run").read_metrics()]
    np.testing.assert_allclose(np.array(logged)[:, 0], np.array(curve)[:, 0], rtol=1e-4)
    # Gradients are compared where the prompts are equal. Later a rounding error can flip a ReLU:
    # moving PEFT's own prompt by 1e-7 moves its norms by 2e-3.
    assert logged[0][1] == pytest.approx(curve[0][1], rel=1e-4)
    before, after = (
        load_file(each / "model/prompt/adapter_model.safetensors")["prompt_embeddings"]
        for each in (start, ours)
    )
    moved, apart = (np.linalg.norm(after - x) for x in (before, prompt.detach().numpy()))
    assert apart < 0.01 * moved


def test_a_tiny_model_follows_peft(tiny_t5, tmp_path):
    check_against_peft(tiny_t5, tmp_path)


def test_t5_small_follows_peft(hub_model, tmp_path):
    check_against_peft(hub_model("google-t5/t5-small"), tmp_path)
