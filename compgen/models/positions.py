"""How an encoder-decoder tells where a token is: by T5's learned biases, or by sinusoids."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


@dataclasses.dataclass(frozen=True)
class Buckets:
    count: int
    max_distance: int

    def __call__(self, offsets: np.ndarray, *, bidirectional: bool) -> np.ndarray:
        """The bucket of each key position minus query position: exact if near, else logarithmic."""
        count = self.count // 2 if bidirectional else self.count
        distance = np.abs(offsets) if bidirectional else np.maximum(-offsets, 0)
        exact = count // 2
        # In float32, as the weights were trained: it decides the distances that fall on an edge.
        log = np.log(np.maximum(distance, 1).astype(np.float32) / np.float32(exact))
        far = exact + (log / np.float32(math.log(self.max_distance / exact)) * (count - exact))
        buckets = np.where(distance < exact, distance, np.minimum(far.astype(np.int32), count - 1))
        return (buckets + count * (bidirectional & (offsets > 0))).astype(np.int32)

    def bias(
        self, table: Float[Array, "buckets heads"], length: int, *, bidirectional: bool
    ) -> Float[Array, "heads length length"]:
        """Offsets within a packed example are offsets within its row, so all rows share this."""
        offsets = np.roll(np.arange(-length, length), length)  # From 0 up, then up to -1.
        # Copies read back in rows that are one shorter each start a place later. A gather of
        # every pair would do the same, but its gradient is a slow scatter.
        copies = jnp.tile(table[self(offsets, bidirectional=bidirectional)].T, length)[:, :-length]
        return copies.reshape(-1, length, 2 * length - 1)[..., :length]

    def bias_behind(
        self, table: Float[Array, "buckets heads"], length: int
    ) -> Float[Array, "heads length"]:
        """A decoder's, by how far a key lies before its query."""
        return table[self(-np.arange(length), bidirectional=False)].T


def sinusoids(positions: Int[Array, "*batch"], width: int) -> Float[Array, "*batch width"]:
    """A sine and a cosine in turn, with wavelengths from 2 pi to 10,000 times that."""
    angles = positions[..., None] * (1e4 ** -(np.arange(0, width, 2) / width)).astype(np.float32)
    return jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=-1).reshape(*positions.shape, width)
