"""The best and the last checkpoint of a run.

step_N/weights/        Orbax: the trainable weights, by name
step_N/optimizer/      Orbax: "SLOT/NAME" for each weight; only the last step keeps it
step_N/checksums.json  for both, by name, the sum of an array's 32-bit words
step_N/progress.json   written last and removed first, so a folder without it does not count
"""

import dataclasses
import functools
import re
import shutil
import typing
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from etils import epath

from compgen.errors import RunFailed, UserError
from compgen.models.axes import from_host
from compgen.models.network import Weights
from compgen.models.weights import Layout
from compgen.records import files
from compgen.training import hosts
from compgen.training.step import State

FORMAT = 1


@dataclasses.dataclass
class Progress:
    """What a run must remember besides its arrays."""

    step: int = 0
    best_step: int | None = None
    best_score: float | None = None
    checks_without_gain: int = 0
    stopped_early: bool = False
    seconds: float = 0.0  # In steps: not compiling, validating or saving.
    compile_seconds: float = 0.0
    tokens: int = 0
    ideal_seconds: float = 0.0  # What the steps' useful operations take at the devices' peak.

    @property
    def selected_step(self) -> int:
        return self.step if self.best_step is None else self.best_step


class Checkpoints:
    def __init__(self, folder: epath.Path) -> None:
        self.folder = folder

    def last(self) -> Progress | None:
        whole = [step for step in self._steps() if (self._path(step) / "progress.json").exists()]
        if not whole:
            return None
        path = self._path(max(whole)) / "progress.json"
        cure = f"Put back a copy, or delete {self.folder} to train from the start."
        record = files.read_record(path, FORMAT, typing.get_type_hints(Progress), cure)
        return Progress(**{f.name: record[f.name] for f in dataclasses.fields(Progress)})

    def save(self, state: State, progress: Progress) -> None:
        path = self._path(state.step)
        hosts.on_leader(lambda: self._remove(state.step))
        items = {"weights": state.trainable, "optimizer": _named_slots(state.optimizer)}
        sums = {name: _checksums(arrays) for name, arrays in items.items()}
        record = {"format": FORMAT, **dataclasses.asdict(progress)}
        try:
            for name, arrays in items.items():
                _checkpointer().save(path / name, arrays)
            hosts.on_leader(lambda: files.write_json(path / "checksums.json", sums))
            hosts.on_leader(lambda: files.write_json(path / "progress.json", record))
        except (OSError, ValueError) as error:  # TensorStore raises ValueError on a full disk.
            raise RunFailed(
                f"Could not write {path}: {_first_line(error)}\nEarlier checkpoints are whole. "
                "If the disk is full, free some of it and run the same command again."
            ) from None
        self.prune(progress)

    def prune(self, progress: Progress) -> None:
        """Removes all but the last checkpoint and the best weights, half-written ones too."""

        def remove() -> None:
            for step in self._steps():
                if step not in (progress.step, progress.best_step):
                    self._remove(step)
                elif step != progress.step and (self._path(step) / "optimizer").exists():
                    (self._path(step) / "optimizer").rmtree()

        hosts.on_leader(remove)

    def read_weights(self, step: int, wanted: Layout) -> Weights:
        return _restore(self._path(step) / "weights", wanted)

    def read_slots(self, step: int, layout: Any, updates: int) -> Any:
        """The optimizer's state, after so many `updates`."""
        slots = _restore(self._path(step) / "optimizer", _named_slots(layout))

        def find(path: Any, leaf: jax.ShapeDtypeStruct) -> jax.Array:
            name = _slot_name(path)
            return slots[name] if name else from_host(np.array(updates, leaf.dtype), leaf.sharding)

        return jax.tree.map_with_path(find, layout)

    def check_space(self, weights: Layout, slots: Any, *, keeps_best: bool) -> None:
        """The last checkpoint stays until the next is whole, so two must fit."""
        if files.is_remote(self.folder):
            return
        needed = 2 * _bytes((weights, slots)) + keeps_best * _bytes(weights)
        self.folder.mkdir(parents=True, exist_ok=True)
        held = sum(
            (epath.Path(parent) / name).stat().length
            for parent, _, names in self.folder.walk()
            for name in names
        )
        free = shutil.disk_usage(self.folder).free + held
        if free < needed:
            raise UserError(
                f"Checkpoints need {needed / 1e9:.2f} GB in {self.folder}, which has room for "
                f"{free / 1e9:.2f} GB. Free some space, or choose another --out."
            )

    def _path(self, step: int) -> epath.Path:
        return self.folder / f"step_{step}"

    def _steps(self) -> list[int]:
        names = [path.name for path in self.folder.iterdir()] if self.folder.exists() else []
        return [int(match[1]) for name in names if (match := re.fullmatch(r"step_(\d+)", name))]

    def _remove(self, step: int) -> None:
        if self._path(step).exists():
            (self._path(step) / "progress.json").unlink(missing_ok=True)
            self._path(step).rmtree(missing_ok=True)


@functools.cache
def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # Takes seconds, and not every command needs it.

    # Weights barely compress, and trying triples the time of a save.
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_compression=False))


def _checksums(arrays: Weights) -> dict[str, int]:
    """Uncompressed, Orbax would read a changed value without a word. A sum needs no gathering."""
    return {name: int(_word_sum(array)) for name, array in arrays.items()}


@jax.jit
def _word_sum(array: jax.Array) -> jax.Array:
    return jax.lax.bitcast_convert_type(array, np.uint32).sum(dtype=np.uint32)


def _restore(path: epath.Path, wanted: Mapping[str, jax.ShapeDtypeStruct]) -> Weights:
    import orbax.checkpoint as ocp

    item = dict(wanted)
    arguments = ocp.checkpoint_utils.construct_restore_args(item)
    try:
        arrays = _checkpointer().restore(path, ocp.args.PyTreeRestore(item, arguments))
        if (listed := path.parent / "checksums.json").exists():
            saved = files.read_json(listed)[path.name]
            if changed := [name for name, n in _checksums(arrays).items() if n != saved[name]]:
                raise ValueError(f"{changed[0]} is not as it was saved")
        return arrays
    except Exception as error:  # Orbax wraps TensorStore's errors in a plain Exception.
        raise UserError(
            f"The checkpoint {path} is missing or damaged ({_first_line(error)}). Put back a "
            "copy of it, or train again in a new folder."
        ) from None


def _slot_name(path: Any) -> str | None:
    """Such as "mu/embedding", whatever Optax wraps it in. None for a counter."""
    return f"{path[-2].name}/{path[-1].key}" if hasattr(path[-1], "key") else None


def _named_slots(slots: Any) -> dict[str, Any]:
    named = ((_slot_name(path), leaf) for path, leaf in jax.tree.leaves_with_path(slots))
    return {name: leaf for name, leaf in named if name}


def _bytes(layout: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(layout))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
