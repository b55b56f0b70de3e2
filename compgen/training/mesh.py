"""How a model is laid over the devices, and how much of a step each takes at once."""

import dataclasses
import math
import os
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import mesh_utils

from compgen.errors import UserError, at_least
from compgen.models.axes import MESH_AXES, RUNS
from compgen.models.network import LanguageModel
from compgen.models.platforms import (
    LONGEST_DISPATCH_SECONDS,
    PLATFORMS,
    Kind,
    Platform,
    platform_of,
)
from compgen.models.stacking import Remat

# With fewer a chip waits for weights, and recomputing activations is the lesser cost.
_FEWEST_TOKENS = 1024
# The share of its activations that a model keeps, by what it computes again.
KEPT: dict[Remat, float] = {False: 1.0, "dots": 1 / 2, True: 1 / 6}
# The host's turn between two dispatches is then a small share of the time.
_USUAL_DISPATCH_SECONDS = 1.0
# On one replica. The host packs, saves and validates them one after another.
_MOST_RUNS = 32


@dataclasses.dataclass(frozen=True)
class Mesh:
    """How a run executes, which never changes what it computes. What is left out is chosen.

    The `data` axis splits the batch, `fsdp` the batch and the weights, and `tensor` each layer.
    `micro_batch_tokens` is the most that a device takes at once. `remat` recomputes each layer's
    activations in the backward pass, or with "dots" all but its products with weights.
    `tuned_for` takes the defaults of another kind of device. docs/speed.md explains the rest.
    """

    data: int | None = None
    fsdp: int | None = None
    tensor: int = 1
    micro_batch_tokens: int | None = None
    remat: bool | Literal["dots"] | None = None
    scan: bool | None = None
    fused_attention: bool = False
    steps_per_dispatch: int | None = None
    tuned_for: Kind | None = None
    peak_flops: float | None = None

    def __post_init__(self) -> None:
        at_least(1, self, "data", "fsdp", "tensor", "micro_batch_tokens")
        at_least(1, self, "steps_per_dispatch", "peak_flops")


class Footprint(NamedTuple):
    """The bytes that training takes, before anything is sharded."""

    frozen: float
    per_run: float
    activations: float  # Of a token, with no remat.
    logits: float  # Likewise.

    @classmethod
    def of(cls, model: LanguageModel, trainable: Collection[str], optimizer_slots: int) -> Self:
        sizes = {name: math.prod(shape) for name, shape in model.shapes().items()}
        total, learning = sum(sizes.values()), sum(sizes[name] for name in trainable)
        # A trainable weight brings its slots, a gradient, and the gradients' running sum. A frozen
        # one may be half as wide, but validation then holds a copy that is not stacked.
        frozen, per_run = 4 * (total - learning), 4 * (optimizer_slots + 3) * learning
        # A matrix with `width` on one side has about two values a token kept for each on its other.
        activations = 2 * jnp.dtype(model.numerics.dtype).itemsize * total / model.width
        return cls(frozen, per_run, activations, 8 * model.vocab_size)

    def tokens(self, memory: int, fsdp: int, tensor: int, remat: Remat, runs: int = 1) -> int:
        """Returns how many tokens of each of its runs a device can take at once."""
        held = runs + (runs > 1)  # A group's run is copied out to be saved and validated.
        free_bytes = max(memory - (self.frozen + held * self.per_run) / (fsdp * tensor), 0) / 2
        return int(free_bytes * tensor / (self.activations * KEPT[remat] + self.logits) / runs)


@dataclasses.dataclass(frozen=True)
class Placement:
    mesh: jax.sharding.Mesh
    micro_batch_tokens: int
    remat: Remat
    platform: Platform
    wanted: Mesh
    footprint: Footprint
    memory: int  # Of one device.

    def fitting_tokens(self, runs: int) -> int:
        """For each run, if a device holds so many."""
        fsdp, tensor = self.mesh.shape["fsdp"], self.mesh.shape["tensor"]
        return self.footprint.tokens(self.memory, fsdp, tensor, self.remat, runs)

    def check_fits(self) -> None:
        """Refuses a model whose weights and optimizer state alone are plainly too large."""
        shards = self.mesh.shape["fsdp"] * self.mesh.shape["tensor"]
        # The footprint is generous: it counts float32 for what is frozen, and two gradients.
        least = (self.footprint.frozen + self.footprint.per_run) / 2 / shards
        if least > self.memory:
            raise UserError(
                f"This model needs over {least / 2**30:,.0f} GiB on each device, and one has "
                f"{self.memory / 2**30:,.0f}. Use a smaller model or more devices: see `cgen plan`."
            )

    @property
    def replicas(self) -> int:
        """How many parts of the mesh can each take runs of their own. Mesh.data keeps it whole."""
        return 1 if self.wanted.data else self.mesh.shape["data"]

    @property
    def scan(self) -> bool:
        return self.platform.scan if self.wanted.scan is None else self.wanted.scan

    def steps_per_dispatch(self, step_flops: float) -> int:
        """From 16 to 128, or fewer if those take too long. No result depends on it."""
        speed = platform_of(self.mesh.devices.flat[0]).flops * self.mesh.size
        usual, most = (
            seconds * speed / step_flops
            for seconds in (_USUAL_DISPATCH_SECONDS, LONGEST_DISPATCH_SECONDS)
        )
        steps = max(min(max(usual, 16), most, 128), 1)
        return self.wanted.steps_per_dispatch or 2 ** int(math.log2(steps))

    def __str__(self) -> str:
        return ", ".join(f"{axis}={size}" for axis, size in self.mesh.shape.items())


def device_memory(device: Any) -> int:
    """All of it, not what is free, so that a resumed run makes the same choices."""
    if device.platform == "cpu":
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return memory // jax.local_device_count()
    return int(device.memory_stats()["bytes_limit"])


def place(
    wanted: Mesh,
    model: LanguageModel,
    *,
    trainable: Collection[str],
    optimizer_slots: int,
    longest: int,
    devices: Sequence[Any],
    memory: int,
) -> Placement:
    """Shards the weights no more than it must, and gives the rest of `memory` to activations."""
    platform = platform_of(devices[0], wanted.tuned_for)
    footprint = Footprint.of(model, trainable, optimizer_slots)
    state = footprint.frozen + footprint.per_run
    data, fsdp = _axes(wanted, len(devices), lambda shards: state / shards <= memory / 4)
    shape = (data, fsdp, wanted.tensor)
    if devices[0].platform == "tpu":
        grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    else:
        grid = np.array(devices).reshape(shape)

    fitting = {remat: footprint.tokens(memory, fsdp, wanted.tensor, remat) for remat in KEPT}
    enough = (remat for remat, count in fitting.items() if count >= max(longest, _FEWEST_TOKENS))
    remat = next(enough, True) if wanted.remat is None else wanted.remat
    tokens = wanted.micro_batch_tokens or max(1, min(fitting[remat], platform.micro_batch_tokens))
    whole = jax.sharding.Mesh(grid, MESH_AXES)
    return Placement(whole, tokens, remat, platform, wanted, footprint, memory)


def group_size(alone: Placement, step_flops: float) -> int:
    """Returns how many runs to train together, if each is placed so and its step is this large.

    A replica that one run leaves partly idle takes as many as its memory holds. A run that would
    keep accelerators busy by itself takes the whole mesh.
    """
    devices = alone.mesh.size // alone.replicas
    if step_flops > PLATFORMS["accelerator"].busy_flops * devices:
        return 1
    most = _MOST_RUNS if step_flops < alone.platform.busy_flops * devices else 1
    fitting = (n for n in range(most, 1, -1) if alone.fitting_tokens(n) >= _FEWEST_TOKENS)
    return alone.replicas * next(fitting, 1)


def place_group(alone: Placement, runs: int) -> tuple[int, Placement]:
    """Returns a group's number of seats, and its placement. Runs take replicas before they share.

    Few runs each keep several replicas. Seats are added until the replicas have as many each.
    """
    divisors = (n for n in range(runs, alone.replicas) if alone.replicas % n == 0)
    parts = next(divisors, alone.replicas)
    each, grid = math.ceil(runs / parts), alone.mesh.devices
    whole = jax.sharding.Mesh(grid.reshape(parts, -1, *grid.shape[1:]), (RUNS, *MESH_AXES))
    fitting = max(1, min(alone.micro_batch_tokens, alone.fitting_tokens(each)))
    tokens = alone.wanted.micro_batch_tokens or fitting
    return parts * each, dataclasses.replace(alone, mesh=whole, micro_batch_tokens=tokens)


def _axes(wanted: Mesh, count: int, fits: Callable[[int], bool]) -> tuple[int, int]:
    rest = count // wanted.tensor
    options = [
        (rest // fsdp, fsdp)
        for fsdp in range(1, rest + 1)
        if (rest // fsdp) * fsdp * wanted.tensor == count
        and wanted.fsdp in (None, fsdp)
        and wanted.data in (None, rest // fsdp)
    ]
    if not options:
        raise UserError(
            f"Mesh.data={wanted.data}, Mesh.fsdp={wanted.fsdp} and Mesh.tensor={wanted.tensor} "
            f"can't multiply to the {count} devices here. Leave data or fsdp out, and it is chosen."
        )
    return next((axes for axes in options if fits(axes[1] * wanted.tensor)), options[-1])
