"""TPU types such as `v5litepod-16`, and what each holds. The figures are Google's."""

import itertools
import math
import re
from dataclasses import dataclass

from compgen.errors import UserError

GIB = 2**30


@dataclass(frozen=True)
class Generation:
    name: str  # As people and libtpu say it: v5e.
    prefix: str  # As gcloud says it: v5litepod.
    runtime: str  # The Cloud TPU API's image, if that API has this generation.
    units_per_chip: int  # The number in a type's name counts cores (2) or chips (1).
    devices_per_chip: int
    hbm_per_chip: int
    flops_per_chip: float  # Peak, in bfloat16.
    most_chips_in_one_vm: int
    topologies: tuple[tuple[int, ...], ...]  # Of chips, ascending.
    # In Compute Engine, if it has this generation: a VM with so many chips, and its image family.
    machine: str = ""
    image: str = ""


_FLAT = ((1, 1), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_CUBES = (
    (2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4), (4, 4, 4), (4, 4, 8), (4, 8, 8), (8, 8, 8),
    (8, 8, 16), (8, 16, 16),
)  # fmt: skip
_V3 = ((2, 2), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16), (16, 32), (32, 32))
_V5P = (*_CUBES, (16, 16, 16), (16, 16, 24))
_IMAGE = "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"

GENERATIONS = (
    Generation("v3", "v3", "tpu-ubuntu2204-base", 2, 2, 32 * GIB, 123e12, 4, _V3),
    Generation("v4", "v4", "tpu-ubuntu2204-base", 2, 1, 32 * GIB, 275e12, 4, _CUBES),
    Generation("v5e", "v5litepod", "v2-alpha-tpuv5-lite", 1, 1, 16 * GIB, 197e12, 8, _FLAT),
    Generation("v5p", "v5p", "v2-alpha-tpuv5", 2, 1, 95 * GIB, 459e12, 4, _V5P,
               "ct5p-hightpu-{}t", _IMAGE),
    Generation("v6e", "v6e", "v2-alpha-tpuv6e", 1, 1, 32 * GIB, 918e12, 8, _FLAT,
               "ct6e-standard-{}t", _IMAGE),
    Generation("tpu7x", "tpu7x", "", 2, 2, 192 * GIB, 2307e12, 4, _CUBES,
               "tpu7x-standard-{}t", "ubuntu-accel-2404-amd64-tpu-tpu7x"),
)  # fmt: skip


@dataclass(frozen=True)
class Slice:
    """One TPU type."""

    generation: Generation
    topology: tuple[int, ...]

    @property
    def name(self) -> str:
        """gcloud's `--accelerator-type`."""
        return f"{self.generation.prefix}-{self.chips * self.generation.units_per_chip}"

    @property
    def chips(self) -> int:
        return math.prod(self.topology)

    @property
    def devices(self) -> int:
        """What `jax.device_count()` returns."""
        return self.chips * self.generation.devices_per_chip

    @property
    def vms(self) -> int:
        """SSH workers, and so JAX processes."""
        return 1 if self.chips <= self.generation.most_chips_in_one_vm else self.chips // 4

    @property
    def machine_type(self) -> str:
        return self.generation.machine.format(self.chips // self.vms)

    @property
    def hbm_per_device(self) -> int:
        """In bytes."""
        return self.generation.hbm_per_chip // self.generation.devices_per_chip

    @property
    def flops_per_device(self) -> float:
        """Peak bfloat16 FLOP/s."""
        return self.generation.flops_per_chip / self.generation.devices_per_chip


def slices(generation: Generation) -> list[Slice]:
    """The usual slices of a generation, smallest first."""
    return [Slice(generation, topology) for topology in generation.topologies]


def parse(name: str) -> Slice:
    """The slice that gcloud calls `name`. `v5e-16` is accepted for `v5litepod-16`."""
    match = re.fullmatch(r"(\w+)-(\d{1,5})", name.strip().lower(), re.ASCII)
    generation = next((g for g in GENERATIONS if match and match[1] in (g.name, g.prefix)), None)
    if not match or not generation:
        examples = ", ".join(f"{g.prefix}-8" for g in GENERATIONS)
        raise UserError(f"Unknown TPU type {name!r}. Types look like {examples}.")
    units, usual = int(match[2]), slices(generation)
    chips = units / generation.units_per_chip
    for candidate in usual:
        if candidate.chips == chips:
            return candidate
    # Three-dimensional pods also come in any whole number of 4x4x4 cubes.
    if len(usual[0].topology) == 3 and chips % 64 == 0 and 0 < chips < usual[-1].chips:
        return Slice(generation, _roundest_box(int(chips) // 64))
    names = ", ".join(candidate.name for candidate in usual)
    raise UserError(f"There is no TPU {name!r}. The usual {generation.name} slices are {names}.")


def _roundest_box(cubes: int) -> tuple[int, ...]:
    sides = [n for n in range(1, cubes + 1) if cubes % n == 0]
    boxes = itertools.combinations_with_replacement(sides, 3)
    return tuple(4 * n for n in min((b for b in boxes if math.prod(b) == cubes), key=sum))
