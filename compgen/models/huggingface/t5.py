"""T5 as transformers stores it."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compgen.errors import UserError
from compgen.models.encoder_decoder import START
from compgen.models.huggingface.family import Family, Stored, Tensors
from compgen.models.t5 import T5
from compgen.models.tokenizer import Tokenizer

_FIELDS = {
    "vocab_size": "vocab_size",
    "width": "d_model",
    "mlp_width": "d_ff",
    "heads": "num_heads",
    "head_width": "d_kv",
    "encoder_layers": "num_layers",
    "decoder_layers": "num_decoder_layers",
    "feed_forward": "feed_forward_proj",
    "position_buckets": "relative_attention_num_buckets",
    "max_distance": "relative_attention_max_distance",
    "epsilon": "layer_norm_epsilon",
}
_EMBEDDINGS = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
_EOS = 1


def _embedding_name(present: Collection[str]) -> str:
    return next((name for name in _EMBEDDINGS if name in present), _EMBEDDINGS[0])


def _read_config(config: Mapping[str, Any], tensors: Tensors) -> T5:
    fields = {ours: config[theirs] for ours, theirs in _FIELDS.items() if config.get(theirs)}
    fields.setdefault("decoder_layers", fields.get("encoder_layers", T5.encoder_layers))
    if fields.get("feed_forward", "relu") not in ("relu", "gated-gelu"):
        raise UserError(f"T5's feed_forward_proj={fields['feed_forward']!r} is not supported.")
    # transformers 4 says by tie_word_embeddings both whether the output layer is the embedding
    # and whether logits are scaled. Version 5 always sets that, and adds scale_decoder_outputs.
    # So the flags decide the scaling, and the tensors themselves the tying.
    scaled = config.get("scale_decoder_outputs", True) and config.get("tie_word_embeddings", True)
    embedding = _embedding_name(tensors)
    own_output = "lm_head.weight" in tensors and embedding in tensors
    if scaled and own_output:
        sample = (slice(0, 64), slice(None))
        output, table = (tensors.read(name, sample) for name in ("lm_head.weight", embedding))
        if not np.array_equal(output, table):
            raise UserError(
                "This T5's config.json says that its embeddings are tied, but lm_head.weight is "
                'another matrix. For T5 1.1 and Flan-T5, set "tie_word_embeddings" to false.'
            )
    return T5(**fields, tied_embeddings=bool(scaled))


def _write_config(shape: T5) -> dict[str, Any]:
    return {
        "model_type": "t5",
        "architectures": ["T5ForConditionalGeneration"],
        "is_encoder_decoder": True,
        **{theirs: getattr(shape, ours) for ours, theirs in _FIELDS.items()},
        "tie_word_embeddings": shape.tied_embeddings,
        "decoder_start_token_id": START,
        "pad_token_id": START,
        "eos_token_id": _EOS,
    }


def _names(shape: T5, present: Collection[str]) -> dict[str, Stored]:
    embedding = _embedding_name(present)
    names = {"embedding": Stored(embedding)}
    if not shape.tied_embeddings:
        # transformers 5 makes an unscaled model with one matrix for both.
        output = "lm_head.weight" if not present or "lm_head.weight" in present else embedding
        names["output/kernel"] = Stored(output, transposed=True)
    attention = {"query": "q", "key": "k", "value": "v", "out": "o"}
    mlp = {"up": "wi"} if shape.feed_forward == "relu" else {"gate": "wi_0", "up": "wi_1"}
    for stack, depth in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        names[f"{stack}/position_bias"] = Stored(bias)
        names[f"{stack}/norm/scale"] = Stored(f"{stack}.final_layer_norm.weight")
        parts = [
            ("attention", "SelfAttention", attention),
            *[("cross_attention", "EncDecAttention", attention)] * (stack == "decoder"),
            ("mlp", "DenseReluDense", {**mlp, "down": "wo"}),
        ]
        for layer in range(depth):
            for number, (part, module, matrices) in enumerate(parts):
                ours = f"{stack}/layers/{layer}/{part}"
                theirs = f"{stack}.block.{layer}.layer.{number}"
                names[f"{ours}_norm/scale"] = Stored(f"{theirs}.layer_norm.weight")
                for matrix, short in matrices.items():
                    name = f"{theirs}.{module}.{short}.weight"
                    names[f"{ours}/{matrix}/kernel"] = Stored(name, transposed=True)
    return names


def _read_tokenizer(folder: Path) -> Tokenizer:
    if (folder / "tokenizer.json").exists():
        definition = json.loads((folder / "tokenizer.json").read_bytes())
        return Tokenizer(json.dumps(definition), _EOS, escapes=True)
    if (folder / "spiece.model").exists():
        return Tokenizer.from_sentencepiece((folder / "spiece.model").read_bytes())
    raise UserError(
        f"{folder} has neither tokenizer.json nor spiece.model. Name a tokenizer in "
        "Model.tokenizer, such as google-t5/t5-small."
    )


FAMILY = Family(
    read_config=_read_config,
    write_config=_write_config,
    names=_names,
    # The first T5 checkpoints carry a cross-attention bias that was never used.
    ignored=r".*embed_tokens\.weight|lm_head\.weight|.*EncDecAttention\.relative_attention_bias.*",
    read_tokenizer=_read_tokenizer,
    peft_task="SEQ_2_SEQ_LM",
)
