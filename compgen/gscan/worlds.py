"""A batch of grid worlds on the devices. forms/grid/world.py has the same rules for one."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from compgen.forms.grid.world import COLOURS, HEADINGS, LEFT, RIGHT, SHAPES, SIZES, beside
from compgen.gscan.tokenizer import OUTPUTS, THINGS

_PROPERTIES = (*SIZES, *SHAPES, *COLOURS)
# For each number that a cell can have, its thing's properties, the agent, and its heading.
_CHANNELS = np.array(
    [
        [value in (thing or ()) for value in _PROPERTIES]
        + [heading is not None, *(heading == each for each in HEADINGS)]
        for heading in (None, *HEADINGS)
        for thing in THINGS
    ]
)
CHANNELS = _CHANNELS.shape[1]
_HEAVY = np.array([thing is not None and thing.weight == 2 for thing in THINGS])
_AHEAD = np.array([beside((0, 0), heading) for heading in range(len(HEADINGS))])


def channels(cells: Int[Array, "*batch"], dtype: str) -> Float[Array, "*batch channels"]:
    return jnp.take(_CHANNELS.astype(jnp.dtype(dtype)), cells, axis=0, mode="clip")


class Worlds(NamedTuple):
    things: Int[Array, "*batch cells"]
    strained: Bool[Array, "*batch cells"]
    agent: Int[Array, "*batch 1"]
    heading: Int[Array, "*batch 1"]

    @classmethod
    def of(cls, cells: Int[Array, "*batch cells"]) -> Self:
        headings, things = jnp.divmod(cells, len(THINGS))
        agent = jnp.argmax(headings, axis=-1, keepdims=True)
        return cls(things, things < 0, agent, headings.max(axis=-1, keepdims=True) - 1)

    @property
    def cells(self) -> Int[Array, "*batch cells"]:
        return self.things + self._at(self.agent) * len(THINGS) * (self.heading + 1)

    def after(self, tokens: Int[Array, "*batch"]) -> "Worlds":
        """A token that is no action changes nothing."""
        walk, push, pull, left, right = (
            tokens[..., None] == OUTPUTS.index(action)
            for action in ("walk", "push", "pull", LEFT, RIGHT)
        )
        side, way = math.isqrt(self.things.shape[-1]), (self.heading + 2 * pull) % 4
        row = self.agent // side + jnp.asarray(_AHEAD[:, 0])[way]
        column = self.agent % side + jnp.asarray(_AHEAD[:, 1])[way]
        inside = (row >= 0) & (row < side) & (column >= 0) & (column < side)
        here, there = self._at(self.agent), self._at(row * side + column)

        def read(values: jax.Array, where: jax.Array) -> jax.Array:
            return jnp.sum(values * where, axis=-1, keepdims=True)

        thing = read(self.things, here)
        effort = (push | pull) & (thing > 0)
        strains = effort & jnp.asarray(_HEAVY)[thing] & (read(self.strained, here) == 0)
        shifts = effort & ~strains & inside & (read(self.things, there) == 0)
        return Worlds(
            jnp.where(shifts & (here | there), thing * there, self.things),
            jnp.where(effort & here, strains, self.strained),
            jnp.where(shifts | (walk & inside), row * side + column, self.agent),
            (self.heading + right - left) % 4,
        )

    def _at(self, cell: jax.Array) -> Bool[Array, "*batch cells"]:
        return cell == jnp.arange(self.things.shape[-1])
