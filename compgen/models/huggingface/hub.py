"""Finding a model's files: in a folder, in the local cache, or on the hub."""

import re
from collections.abc import Sequence
from pathlib import Path

from compgen.errors import UserError
from compgen.records.files import locate, read_json

# Only data: never a pickle, and never code.
_TOKENIZER = ["config.json", "*tokenizer*.json", "spiece.model", "special_tokens_map.json"]
_WEIGHTS = ["model*.safetensors", "model.safetensors.index.json", "prompt/adapter_*.safetensors"]


def is_hub_id(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) is not None


def fetch(name: str, *, weights: bool = True, also: Sequence[str] = ()) -> Path:
    """The folder of a model. What is already cached is used as it is, with no connection.

    `also` are patterns of further files. If the cache lacks one, only the hub can say that the
    model does too.
    """
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    if not is_hub_id(name):
        raise UserError(f"{name} is neither a folder nor a Hugging Face id.")
    import huggingface_hub

    patterns = [*_TOKENIZER, *_WEIGHTS * weights, *also]
    config = huggingface_hub.try_to_load_from_cache(name, "config.json")
    if isinstance(config, str) and _is_whole(Path(config).parent, weights, also):
        return Path(config).parent
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The client raises its own errors and its HTTP library's.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{name} is not a folder, and could not be downloaded from Hugging Face ({reason}). "
            "Check the name and the network, or give the path of a copy."
        ) from None


def weight_files(folder: Path) -> list[Path]:
    """The safetensors files that a folder should have, whether or not they are there."""
    index = folder / "model.safetensors.index.json"
    if not index.exists():
        return [folder / "model.safetensors"]
    return [
        folder / Path(n).name for n in sorted({*read_json(locate(index))["weight_map"].values()})
    ]


def _is_whole(folder: Path, weights: bool, also: Sequence[str]) -> bool:
    if not all(any(folder.glob(pattern)) for pattern in also):
        return False
    has_tokenizer = any((folder / name).exists() for name in ("tokenizer.json", "spiece.model"))
    return has_tokenizer and (not weights or all(path.exists() for path in weight_files(folder)))
