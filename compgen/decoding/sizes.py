"""How much a search takes on at once."""

from typing import NamedTuple

from jax.sharding import Mesh


class Size(NamedTuple):
    """Of one shard. Each is compiled once."""

    rows: int  # Inputs under way.
    length: int  # Of the longest of them.
    steps: int  # The most tokens of an output,
    room: int  # and the cache's room for them.


class Bounds(NamedTuple):
    """Past the first two, a step is no cheaper a token, and the last steps are emptier."""

    rows: int
    cached_tokens: int
    # A step of fewer tokens is hardly faster, since it waits for the weights.
    fewest_tokens: int


def bounds(mesh: Mesh) -> Bounds:
    """A CPU's are within 5% of the best for t5-small on GeoQuery. The others are not tuned."""
    return (
        Bounds(48, 16384, 32) if mesh.devices.flat[0].platform == "cpu" else Bounds(256, 2**31, 256)
    )
