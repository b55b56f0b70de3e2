"""Opening a Hugging Face model folder."""

import functools
import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from compgen.errors import UserError
from compgen.models import weights
from compgen.models.huggingface import gpt2, gpt_neox, hub, llama, t5
from compgen.models.huggingface.family import Family, Stored, Tensors
from compgen.models.network import PROMPT, Network, Numerics, Weights
from compgen.models.source import Architecture, Source, check_shapes
from compgen.models.tokenizer import Tokenizer, read_own
from compgen.models.words import WordTokenizer
from compgen.records.files import locate, read_json

# By `model_type`, which is also each architecture's `family`.
FAMILIES: dict[str, Family] = {
    "t5": t5.FAMILY,
    "llama": llama.FAMILY,
    "qwen2": llama.FAMILY,
    "gpt_neox": gpt_neox.FAMILY,
    "gpt2": gpt2.FAMILY,
}

# What an export adds to the usual files.
OWN_TOKENIZER = "compgen_tokenizer.json"
PROMPT_FILE = "prompt/adapter_model.safetensors"
PROMPT_TENSOR = "prompt_embeddings"


def open_model(name: str, tokenizer: Tokenizer | None = None) -> Source:
    """A folder or a hub id. Its weights are checked against its config, and not yet read."""
    # The config comes first, so that gigabytes are not downloaded only to be refused.
    config, family = _read_config(hub.fetch(name, weights=False))
    folder = hub.fetch(name)
    tensors, fingerprint = open_tensors(name, folder)
    architecture = family.read_config(config, tensors)
    prompt_length = tensors[PROMPT_TENSOR][0] if PROMPT_TENSOR in tensors else 0
    names = {**family.names(architecture, tensors), PROMPT: Stored(PROMPT_TENSOR)}
    network = architecture.build(Numerics(), prompt_length)
    load = loader(name, network, tensors, names, family.ignored)
    tokenizer = tokenizer or _read_tokenizer(folder, family)
    outputs = _output_tokens(folder, architecture.vocab_size)
    return Source(architecture, tokenizer, load, fingerprint, prompt_length, outputs)


def rough_architecture(name: str) -> Architecture:
    """Returns what a model's config alone says of its shape. No weights are fetched."""
    config, family = _read_config(hub.fetch(name, weights=False))
    return family.read_config(config, Tensors([]))


def _output_tokens(folder: Path, size: int) -> tuple[int, ...]:
    """Those to which one of our own exports is restricted."""
    path = folder / "generation_config.json"
    is_ours = path.exists() and (folder / OWN_TOKENIZER).exists()
    others = read_json(locate(path)).get("suppress_tokens") if is_ours else None
    return tuple(sorted(set(range(size)).difference(others))) if others else ()


def open_tensors(name: str, folder: Path) -> tuple[Tensors, str]:
    """A folder's weights, and their fingerprint."""
    files = hub.weight_files(folder)
    if missing := [path.name for path in files if not path.exists()]:
        raise UserError(
            f"{name} has no {missing[0]}. Only safetensors are read, since loading a pickle can "
            "run code; transformers' save_pretrained converts one."
        )
    files += [folder / PROMPT_FILE] * (folder / PROMPT_FILE).exists()
    try:
        return Tensors(files), _fingerprint(files)
    except SafetensorError as error:
        raise UserError(f"The weights in {folder} are damaged: {error}.") from None


def loader(
    name: str, network: Network, tensors: Tensors, names: Mapping[str, Stored], ignored: str
) -> Callable[[weights.Layout], Weights]:
    """Reads `network`'s weights. Tensors that do not fit it exactly are refused at once."""
    needed = {names[ours].name: names[ours].shape(size) for ours, size in network.shapes().items()}
    found = {
        theirs: shape
        for theirs, shape in tensors.items()
        if theirs in needed or not re.fullmatch(ignored, theirs)
    }
    check_shapes(name, found, needed)
    return functools.partial(
        weights.read_shards, lambda ours, index: names[ours].read(tensors, index)
    )


def open_tokenizer(name: str) -> Tokenizer:
    """From a SentencePiece model's file, a model folder or a hub id."""
    if name.endswith(".model"):
        if not locate(name).exists():
            raise UserError(f"There is no SentencePiece model at {name}.")
        return Tokenizer.from_sentencepiece(locate(name).read_bytes())
    folder = hub.fetch(name, weights=False)
    return _read_tokenizer(folder, _read_config(folder)[1])


def _read_config(folder: Path) -> tuple[dict[str, Any], Family]:
    if not (folder / "config.json").exists():
        raise UserError(f"{folder} is not a model folder: it has no config.json.")
    config = read_json(locate(folder / "config.json"))
    kind = config.get("model_type")
    if kind not in FAMILIES:
        raise UserError(
            f"{folder} holds a model of type {kind!r}. compgen reads: {', '.join(FAMILIES)}."
        )
    if config.get("quantization_config"):
        raise UserError(f"{folder} has a quantization_config. Use the unquantized weights.")
    return config, FAMILIES[kind]


def _read_tokenizer(folder: Path, family: Family) -> Tokenizer:
    if (folder / OWN_TOKENIZER).exists():
        return read_own(locate(folder / OWN_TOKENIZER), {"words": WordTokenizer})
    return family.read_tokenizer(folder)


def _fingerprint(files: Iterable[Path]) -> str:
    digests = []
    for path in files:
        # The hub's cache names a large file by its SHA-256, which saves reading it.
        digest = path.resolve().name
        if not re.fullmatch("[0-9a-f]{64}", digest):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        digests.append(digest)
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()
