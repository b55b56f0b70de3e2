"""How a model is laid over the devices, and how much of a step each takes at once."""

import dataclasses
import math
import os
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import mesh_utils

from compgen.errors import UserError, at_least
from compgen.models.axes import MESH_AXES
from compgen.models.network import LanguageModel
from compgen.models.platforms import LONGEST_DISPATCH_SECONDS, Kind, Platform, platform_of
from compgen.models.stacking import Remat

# With fewer a chip waits for weights, and recomputing activations is the lesser cost.
_FEWEST_TOKENS = 1024
# The share of its activations that a model keeps, by what it computes again.
_KEPT: dict[Remat, float] = {False: 1.0, "dots": 1 / 2, True: 1 / 6}
# The host's turn between two dispatches is then a small share of the time.
_USUAL_DISPATCH_SECONDS = 1.0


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


@dataclasses.dataclass(frozen=True)
class Placement:
    mesh: jax.sharding.Mesh
    micro_batch_tokens: int
    remat: Remat
    platform: Platform
    wanted: Mesh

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
    sizes = {name: math.prod(shape) for name, shape in model.shapes().items()}
    platform = platform_of(devices[0], wanted.tuned_for)
    # A trainable weight brings its slots, a gradient, and the gradients' running sum. A frozen one
    # may be half as wide, but validation then holds a copy that is not stacked.
    state = 4 * (sum(sizes.values()) + (optimizer_slots + 2) * sum(sizes[n] for n in trainable))
    data, fsdp = _axes(wanted, len(devices), lambda shards: state / shards <= memory / 4)
    shape = (data, fsdp, wanted.tensor)
    if devices[0].platform == "tpu":
        grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    else:
        grid = np.array(devices).reshape(shape)

    # A matrix with `width` on one side has about two values a token kept for each on its other.
    itemsize = jnp.dtype(model.numerics.dtype).itemsize
    kept = 2 * itemsize * sum(sizes.values()) / model.width / wanted.tensor
    logits = 8 * model.vocab_size / wanted.tensor
    free_bytes = max(memory - state / (fsdp * wanted.tensor), 0) / 2
    fitting = {remat: int(free_bytes / (kept * share + logits)) for remat, share in _KEPT.items()}
    enough = (remat for remat, count in fitting.items() if count >= max(longest, _FEWEST_TOKENS))
    remat = next(enough, True) if wanted.remat is None else wanted.remat
    tokens = wanted.micro_batch_tokens or max(1, min(fitting[remat], platform.micro_batch_tokens))
    return Placement(jax.sharding.Mesh(grid, MESH_AXES), tokens, remat, platform, wanted)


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
