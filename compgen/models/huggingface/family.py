"""What must be known of a model type to read and write its folders."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from compgen.models.tokenizer import Tokenizer


class Stored(NamedTuple):
    """Where one of our parameters lies in the files."""

    name: str
    transposed: bool = False


class Tensors(Mapping[str, tuple[int, ...]]):
    """The tensors of one or more safetensors files: their shapes, and parts of them on demand."""

    def __init__(self, files: Collection[Path]) -> None:
        import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16.
        from safetensors import safe_open

        self._open = lambda path: safe_open(path, "np")
        self._files: dict[str, Path] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        for path in files:
            with self._open(path) as file:
                for name in file.keys():  # noqa: SIM118  Not a dict.
                    self._files[name] = path
                    self._shapes[name] = tuple(file.get_slice(name).get_shape())

    def read(self, name: str, index: tuple[slice, ...] = ()) -> np.ndarray:
        # Opened anew each time, so that pages once read are not kept mapped.
        with self._open(self._files[name]) as file:
            return file.get_slice(name)[index] if index else file.get_tensor(name)

    def __getitem__(self, name: str) -> tuple[int, ...]:
        return self._shapes[name]

    def __iter__(self) -> Any:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)


@dataclasses.dataclass(frozen=True)
class Family:
    """The translation between one `model_type` and one of our architectures."""

    # (config.json, the tensors) -> an architecture. Refuses what it cannot compute.
    read_config: Callable[[Mapping[str, Any], Tensors], Any]
    write_config: Callable[[Any], dict[str, Any]]
    # (an architecture, the tensors' names if reading) -> our name -> theirs
    names: Callable[[Any, Collection[str]], dict[str, Stored]]
    # Matches the tensors that take no part in the computation, such as copies of tied ones.
    ignored: str
    read_tokenizer: Callable[[Path], Tokenizer]
    peft_task: str
