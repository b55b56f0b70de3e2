"""Packing a step's examples into micro-batches of one fixed shape."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from compgen.models.network import Lanes, LanguageModel

# Attention is bound by memory, so it takes several times what its operations suggest.
_ATTENTION_PENALTY = 2.0


@dataclasses.dataclass(frozen=True)
class Shape:
    """A micro-batch: its rows, and the length of a row in each lane."""

    rows: int
    lengths: Mapping[str, int]
    # For a lane whose rows hold few examples: the most that one can, and the longest.
    slots: Mapping[str, tuple[int, int]] = dataclasses.field(default_factory=dict)

    def with_slots(self, shortest: Mapping[str, int], longest: Mapping[str, int]) -> "Shape":
        """Adds slots to the lanes in which attending an example at a time is much less work."""
        slots = {
            lane: (most, longest[lane])
            for lane, length in self.lengths.items()
            if (most := length // shortest[lane]) * longest[lane] ** 2 < 0.6 * length**2
        }
        return dataclasses.replace(self, slots=slots)

    def __str__(self) -> str:
        lanes = " + ".join(str(length) for length in self.lengths.values())
        return f"{self.rows} x ({lanes}) tokens"


def _spread(sizes: np.ndarray, rows: int, room: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Puts each example, largest first, in the emptiest row. Gives their rows, and the loads."""
    loads = np.zeros((rows, sizes.shape[1]), np.int64)
    chosen = np.empty(len(sizes), np.int64)
    for example in np.argsort(-(sizes / room).max(axis=1), kind="stable"):
        chosen[example] = row = ((loads + sizes[example]) / room).max(axis=1).argmin()
        loads[row] += sizes[example]
    return chosen, loads


def _relieve(sizes: np.ndarray, chosen: np.ndarray, loads: np.ndarray, room: np.ndarray) -> bool:
    """Swaps pairs of examples until no row overflows. False if no swap helps."""

    def excess(load: np.ndarray) -> np.ndarray:
        return np.maximum(load - room, 0).sum(axis=-1)

    while (over := excess(loads)).any():
        row = over.argmax()
        inside, outside = np.flatnonzero(chosen == row), np.flatnonzero(chosen != row)
        change = sizes[inside, None] - sizes[outside]  # [inside, outside, lanes]
        others = chosen[outside]
        gain = over[row] + over[others] - excess(loads[row] - change)
        gain -= excess(loads[others] + change)
        if not gain.size or gain.max() <= 0:
            return False
        i, j = np.unravel_index(gain.argmax(), gain.shape)
        loads[row] -= change[i, j]
        loads[others[j]] += change[i, j]
        chosen[inside[i]], chosen[outside[j]] = others[j], row
    return True


def assign(sizes: np.ndarray, shape: Shape) -> list[list[np.ndarray]]:
    """For each micro-batch and row, its examples. `sizes` is [examples, lanes]."""
    room = np.array(list(shape.lengths.values()))
    if (sizes > room).any():
        raise ValueError(f"An example is longer than a row of {shape}.")
    count = math.ceil((sizes.sum(axis=0) / (room * shape.rows)).max())
    while True:
        chosen, loads = _spread(sizes, count * shape.rows, room)
        if _relieve(sizes, chosen, loads, room):
            rows = [np.flatnonzero(chosen == row) for row in range(count * shape.rows)]
            return [rows[start::count] for start in range(count)]
        count += 1


def _candidates(
    steps: Sequence[np.ndarray], longest: Mapping[str, int], shards: int, max_tokens: int
) -> Iterator[Shape]:
    totals = np.array([sizes.sum(axis=0) for sizes in steps])
    floor = np.array(list(longest.values()))
    most = math.ceil(len(steps[0]) / shards)
    for per_shard in sorted({min(round(1.3**power), most) for power in range(40)}):
        for quantile, slack in ((0.9, 1.0), (1.0, 1.0), (1.0, 1.06), (1.0, 1.15), (1.0, 1.4)):
            share = np.quantile(totals, quantile, axis=0) * slack / (per_shard * shards)
            room = np.ceil(np.maximum(share, floor) / 4).astype(int) * 4
            if room.sum() > max_tokens and (room > floor + 3).any():
                continue
            count = math.ceil(per_shard / max(1, max_tokens // room.sum()))
            lengths = dict(zip(longest, room.tolist(), strict=True))
            yield Shape(math.ceil(per_shard / count) * shards, lengths)


def choose_shape(
    steps: Sequence[np.ndarray],
    longest: Mapping[str, int],
    *,
    shards: int,
    max_tokens: int,
    model: LanguageModel,
) -> Shape:
    """The shape in which some sample `steps` cost least.

    Its rows hold the `longest` example and divide among `shards`, each of which gets at most
    `max_tokens`, or else one row.
    """

    def micro_batch_cost(shape: Shape) -> float:
        flops, overhead = model.forward_flops(shape.lengths), model.overhead_flops(shape.lengths)
        doubled = {lane: 2 * length for lane, length in shape.lengths.items()}
        attention = model.forward_flops(doubled) / 2 - flops
        return shape.rows / shards * (flops + _ATTENTION_PENALTY * attention) + overhead

    def lower_bound(shape: Shape) -> float:
        room = np.array(list(shape.lengths.values())) * shape.rows
        counts = [math.ceil((sizes.sum(axis=0) / room).max()) for sizes in steps]
        return sum(counts) * micro_batch_cost(shape)

    shapes = {str(shape): shape for shape in _candidates(steps, longest, shards, max_tokens)}
    ranked = sorted(shapes.values(), key=lower_bound)
    best, best_cost = ranked[0], math.inf
    for shape in ranked:
        if lower_bound(shape) >= best_cost:
            break
        cost = sum(len(assign(sizes, shape)) for sizes in steps) * micro_batch_cost(shape)
        if cost < best_cost:
            best, best_cost = shape, cost
    return best


def fill(rows: Sequence[Sequence[Lanes]], shape: Shape, like: Lanes) -> Lanes:
    """The arrays of some rows, each [rows, length]. `like` names the features."""
    batch = {
        lane: {
            feature: np.zeros((len(rows), shape.lengths[lane]), np.int32)
            for feature in (*features, "segments", "positions")
        }
        for lane, features in like.items()
    }
    for lane, slots in shape.slots.items():
        batch[lane]["slots"] = np.full((len(rows), *slots), -1, np.int32)
    for lane, arrays in batch.items():
        for row, examples in enumerate(rows):
            start = 0
            for segment, example in enumerate(examples, 1):
                size = len(example[lane]["tokens"])
                added = {"segments": np.full(size, segment), "positions": np.arange(size)}
                for feature, value in (example[lane] | added).items():
                    arrays[feature][row, start : start + size] = value
                if lane in shape.slots:
                    arrays["slots"][row, segment - 1, :size] = start + np.arange(size)
                start += size
    return batch
