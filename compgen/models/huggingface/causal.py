"""What the decoder-only model types have in common."""

import dataclasses
import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compgen.errors import UserError
from compgen.models.decoder import Decoder
from compgen.models.huggingface.family import Family, Stored, Tensors
from compgen.models.network import Numerics
from compgen.models.tokenizer import CausalTokenizer
from compgen.records.files import locate, read_json

Config = Mapping[str, Any]

# Ours -> theirs, as most model types name them.
SIZES = {
    "vocab_size": "vocab_size",
    "width": "hidden_size",
    "mlp_width": "intermediate_size",
    "heads": "num_attention_heads",
    "layers": "num_hidden_layers",
    "context": "max_position_embeddings",
}
# Theirs -> ours. The first of each is the one that is written.
_ACTIVATIONS = {
    "silu": "silu", "swish": "silu", "gelu": "gelu", "relu": "relu",
    "gelu_new": "gelu_tanh", "gelu_fast": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh",
}  # fmt: skip
_LLAMA3 = {
    "rotary_factor": "factor",
    "rotary_context": "original_max_position_embeddings",
    "rotary_low": "low_freq_factor",
    "rotary_high": "high_freq_factor",
}


def refuse(config: Config, option: str, value: object) -> UserError:
    return UserError(f"{config['model_type']} with {option}={value!r} is not supported.")


def require(config: Config, **supported: object) -> None:
    """Refuses each option that is set to anything but its supported value."""
    for option, value in supported.items():
        if config.get(option) not in (None, value):
            raise refuse(config, option, config[option])


def read_activation(config: Config, option: str, default: str) -> Any:
    name = config.get(option, default)
    if name not in _ACTIVATIONS:
        raise refuse(config, option, name)
    return _ACTIVATIONS[name]


def write_activation(shape: Decoder) -> str:
    return next(theirs for theirs, ours in _ACTIVATIONS.items() if ours == shape.activation)


def rotary_parameters(config: Config) -> Config:
    """transformers 5 keeps them in `rope_parameters`; 4 had `rope_scaling` and loose keys."""
    loose = {key: config[key] for key in ("rope_theta", "partial_rotary_factor") if key in config}
    return loose | (config.get("rope_scaling") or config.get("rope_parameters") or {})


def read_rotary(config: Config, base: float) -> dict[str, Any]:
    rope = rotary_parameters(config)
    kind = rope.get("rope_type", rope.get("type", "default"))
    fields = {"rotary_base": float(rope.get("rope_theta", base))}
    if kind == "linear":
        return fields | {"rotary_factor": rope["factor"]}
    if kind == "llama3":
        return fields | {ours: rope[theirs] for ours, theirs in _LLAMA3.items()}
    if kind != "default":
        raise refuse(config, "rope_type", kind)
    return fields


def write_rotary(shape: Decoder) -> dict[str, Any]:
    """In the older spelling, which both versions read."""
    scaling = None
    if shape.rotary_context:
        scaling = {"rope_type": "llama3"} | {t: getattr(shape, o) for o, t in _LLAMA3.items()}
    elif shape.rotary_factor != 1:
        scaling = {"rope_type": "linear", "factor": shape.rotary_factor}
    return {"rope_theta": shape.rotary_base, "rope_scaling": scaling}


def stored_names(shape: Decoder, modules: Mapping[str, Stored]) -> dict[str, Stored]:
    """Each parameter's place, from that of its module. `{}` stands for the layer's number."""
    names = {}
    for ours in shape.build(Numerics()).shapes():
        path, layer = ours.split("/"), ""
        if path[0] == "layers":
            layer, path = path[1], path[2:]
        module = modules["/".join(path[:-1]) or ours]
        name = f"{module.name.format(layer)}.{'bias' if path[-1] == 'bias' else 'weight'}"
        names[ours] = module._replace(name=name)
    return names


def read_tokenizer(folder: Path) -> CausalTokenizer:
    if not (folder / "tokenizer.json").exists():
        raise UserError(
            f"{folder} has no tokenizer.json. Name a folder or hub id that has it in "
            "Model.tokenizer."
        )
    definition = json.dumps(read_json(locate(folder / "tokenizer.json")))
    backend = CausalTokenizer(definition, eos=0).backend
    settings = folder / "tokenizer_config.json"
    named = read_json(locate(settings)).get("eos_token") if settings.exists() else None
    eos = backend.token_to_id(named["content"] if isinstance(named, dict) else named or "")
    if eos is None:
        listed = read_json(locate(folder / "config.json")).get("eos_token_id")
        eos = listed[0] if isinstance(listed, list) else listed
    if eos is None or backend.id_to_token(eos) is None:
        raise UserError(f"{folder} names no end token. Set eos_token_id in its config.json.")
    return CausalTokenizer(definition, eos)


def family(
    read: Callable[[Config], Decoder],
    write: Callable[[Decoder], dict[str, Any]],
    modules: Callable[[Decoder, Collection[str]], dict[str, Stored]],
    ignored: str,
) -> Family:
    """`modules` gives the argument of `stored_names`, with an "output" even if that is tied."""

    def read_config(config: Config, tensors: Tensors) -> Decoder:
        try:
            shape = read(config)
        except KeyError as error:
            raise UserError(f"This {config['model_type']}'s config.json lacks {error}.") from None
        places = modules(shape, tensors)
        both = [f"{places[module].name}.weight" for module in ("output", "embedding")]
        if shape.tied_embeddings and all(name in tensors for name in both):
            sample = (slice(0, min(64, shape.vocab_size)), slice(None))
            output, embedding = (tensors.read(name, sample) for name in both)
            if not np.array_equal(output, embedding):
                raise UserError(
                    f"This model's config.json says that its embeddings are tied, but {both[0]} "
                    'is another matrix. Set "tie_word_embeddings" to false.'
                )
        return shape

    def write_config(shape: Decoder) -> dict[str, Any]:
        config = {**write(shape), "bos_token_id": None}
        for field, value in dataclasses.asdict(read(config)).items():
            unused = field.startswith("rotary") and shape.positions != "rotary"
            if getattr(shape, field) != value and not unused:
                raise UserError(
                    f"This model can't be exported: transformers' nearest type, {shape.family}, "
                    f"has no Decoder.{field}={getattr(shape, field)!r}."
                )
        return config

    return Family(
        read_config=read_config,
        write_config=write_config,
        names=lambda shape, present: stored_names(shape, modules(shape, present)),
        ignored=ignored,
        read_tokenizer=read_tokenizer,
        peft_task="CAUSAL_LM",
    )
