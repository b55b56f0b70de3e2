"""The Llama family (SmolLM2, Llama 2 and 3) and Qwen2, as transformers stores them."""

from collections.abc import Collection
from typing import Any

from compgen.models.decoder import Decoder
from compgen.models.huggingface import causal
from compgen.models.huggingface.family import Stored


def _read(config: causal.Config) -> Decoder:
    is_qwen = config["model_type"] == "qwen2"
    causal.require(config, use_sliding_window=False, rope_interleaved=False)
    causal.require({**config, **causal.rotary_parameters(config)}, partial_rotary_factor=1)
    if others := set(config.get("layer_types") or ()) - {"full_attention"}:
        raise causal.refuse(config, "layer_types", others.pop())
    sizes = {ours: config[theirs] for ours, theirs in causal.SIZES.items()}
    biased = not is_qwen and bool(config.get("attention_bias"))
    return Decoder(
        **sizes,
        **causal.read_rotary(config, base=10000),
        kv_heads=config.get("num_key_value_heads") or sizes["heads"],
        head_width=config.get("head_dim") or sizes["width"] // sizes["heads"],
        activation=causal.read_activation(config, "hidden_act", "silu"),
        epsilon=config.get("rms_norm_eps", 1e-6),
        qkv_bias=is_qwen or biased,
        out_bias=biased,
        mlp_bias=not is_qwen and bool(config.get("mlp_bias")),
        tied_embeddings=config.get("tie_word_embeddings", False),
    )


def _write(shape: Decoder) -> dict[str, Any]:
    biases = {"attention_bias": shape.qkv_bias, "mlp_bias": shape.mlp_bias}
    return {
        "model_type": shape.family,
        "architectures": [f"{shape.family.capitalize()}ForCausalLM"],
        **{theirs: getattr(shape, ours) for ours, theirs in causal.SIZES.items()},
        **causal.write_rotary(shape),
        **(biases if shape.family == "llama" else {}),
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_width,
        "hidden_act": causal.write_activation(shape),
        "rms_norm_eps": shape.epsilon,
        "tie_word_embeddings": shape.tied_embeddings,
    }


def _modules(shape: Decoder, present: Collection[str]) -> dict[str, Stored]:
    layer = "model.layers.{}"
    return {
        "embedding": Stored("model.embed_tokens"),
        "attention_norm": Stored(f"{layer}.input_layernorm"),
        **{
            f"attention/{ours}": Stored(f"{layer}.self_attn.{ours[0]}_proj", transposed=True)
            for ours in ("query", "key", "value", "out")
        },
        "mlp_norm": Stored(f"{layer}.post_attention_layernorm"),
        **{
            f"mlp/{ours}": Stored(f"{layer}.mlp.{ours}_proj", transposed=True)
            for ours in ("gate", "up", "down")
        },
        "norm": Stored("model.norm"),
        "output": Stored("lm_head", transposed=True),
    }


FAMILY = causal.family(_read, _write, _modules, r"lm_head\.weight|.*rotary_emb\.inv_freq")
