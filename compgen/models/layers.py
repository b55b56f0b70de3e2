"""The pieces that every Transformer here is made of.

A layer is built with shapes only: its parameters hold `jax.ShapeDtypeStruct`s until
`Network.bind` puts arrays there. Parameters are float32, and are cast to the activations' type.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from compgen.models.axes import constrain

# Keys are [batch, heads, head, length], and values [batch, heads, length, head]. Each then lies as
# its product wants it, and no step of decoding has to transpose the cache.
KeysAndValues = tuple[jax.Array, jax.Array]
LENGTH_AXES = (3, 2)

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "silu": jax.nn.silu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
}


def parameter(
    shape: tuple[int, ...], axes: tuple[str | None, ...], *, std: float = 0.0, mean: float = 0.0
) -> nnx.Param:
    """Declares a parameter: its shape, its axes' names, and the normal that it starts from."""
    return nnx.Param(jax.ShapeDtypeStruct(shape, jnp.float32), axes=axes, std=std, mean=mean)


class Linear(nnx.Module):
    """A product with a matrix stored as [inputs, outputs]."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        axes: tuple[str | None, str | None],
        gain: float = 1.0,
        *,
        bias: bool = False,
    ) -> None:
        self.kernel = parameter((inputs, outputs), axes, std=gain * inputs**-0.5)
        self.biased = bias
        if bias:
            self.bias = parameter((outputs,), (None,))
        self.lora_scale = 0.0

    def adapt(self, rank: int, scale: float) -> None:
        """Adds LoRA's two matrices, whose product starts at zero."""
        (inputs, outputs), axes = self.kernel.get_value().shape, self.kernel.axes
        self.lora_down = parameter((inputs, rank), (axes[0], None), std=(3 * inputs) ** -0.5)
        self.lora_up = parameter((rank, outputs), (None, axes[1]))
        self.lora_scale = scale

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        rows = x.reshape(-1, x.shape[-1])
        flat = rows @ self.kernel[...].astype(x.dtype)
        if self.lora_scale:
            thin = self.lora_scale * (rows @ self.lora_down[...].astype(x.dtype))
            flat += thin @ self.lora_up[...].astype(x.dtype)
        if self.biased:
            flat += self.bias[...].astype(x.dtype)
        return flat.reshape(*x.shape[:-1], -1)


class RMSNorm(nnx.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        self.scale = parameter((width,), (None,), mean=1.0)
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "*batch embed"]) -> Float[Array, "*batch embed"]:
        wide = x.astype(jnp.float32)
        wide *= jax.lax.rsqrt(jnp.mean(wide * wide, axis=-1, keepdims=True) + self.epsilon)
        return (wide * self.scale[...]).astype(x.dtype)


class LayerNorm(nnx.Module):
    def __init__(self, width: int, epsilon: float, *, bias: bool = True) -> None:
        self.scale = parameter((width,), (None,), mean=1.0)
        self.biased = bias
        if bias:
            self.bias = parameter((width,), (None,))
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "*batch embed"]) -> Float[Array, "*batch embed"]:
        wide = x.astype(jnp.float32)
        wide -= jnp.mean(wide, axis=-1, keepdims=True)
        wide *= jax.lax.rsqrt(jnp.mean(wide * wide, axis=-1, keepdims=True) + self.epsilon)
        wide *= self.scale[...]
        return (wide + self.bias[...] if self.biased else wide).astype(x.dtype)


class Dropout:
    """Draws a new mask at each call. With no key or no rate, it changes nothing.

    As in T5X, a `shared` mask is the same along the sequence (the last axis but one), and so cheap.
    """

    def __init__(self, rate: float, key: jax.Array | None, *, shared: bool = True) -> None:
        self.rate, self.shared = rate, shared
        self.key = key if rate else None

    def next_key(self) -> jax.Array | None:
        if self.key is None:
            return None
        self.key, key = jax.random.split(self.key)
        return key

    def __call__(self, x: jax.Array) -> jax.Array:
        key = self.next_key()
        if key is None:
            return x
        shape = (*x.shape[:-2], 1, x.shape[-1]) if self.shared else x.shape
        keep = jax.random.bernoulli(key, 1 - self.rate, shape)
        return x * (keep / (1 - self.rate)).astype(x.dtype)


def split_heads(
    x: Float[Array, "batch length joined"], heads: int
) -> Float[Array, "batch heads length head"]:
    return constrain(
        x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2), "batch", "heads", None, None
    )


def attend(
    query: Float[Array, "batch heads q head"],
    key: Float[Array, "batch heads head k"],
    value: Float[Array, "batch heads k head"],
    visible: Bool[Array, "#batch #q k"],
    bias: Float[Array, "*batch heads q k"] | None,
    dropout: Dropout,
) -> Float[Array, "batch q joined"]:
    """Unscaled dot-product attention, with the softmax in float32."""
    scores = jnp.einsum("bhqd,bhdk->bhqk", query, key, preferred_element_type=jnp.float32)
    if bias is not None:
        scores += bias
    weights = jax.nn.softmax(jnp.where(visible[:, None], scores, -1e30))
    mixed = jnp.einsum("bhqk,bhkd->bhqd", dropout(weights.astype(value.dtype)), value)
    return mixed.swapaxes(1, 2).reshape(query.shape[0], query.shape[2], -1)


def attend_causally(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    visible: jax.Array,
    bias: jax.Array | None,
    dropout: Dropout,
) -> jax.Array:
    """As `attend`, where no query sees a later key. A long row then skips most of those."""
    length = query.shape[2]
    count = min(max(length // 96, 1), 4)
    parts = []
    for start, stop in itertools.pairwise(length * n // count for n in range(count + 1)):
        corner = (..., slice(start, stop), slice(stop))
        seen = key[..., :stop], value[:, :, :stop], visible[corner]
        parts.append(
            attend(query[:, :, start:stop], *seen, None if bias is None else bias[corner], dropout)
        )
    return jnp.concatenate(parts, axis=1)


def overwrite(
    past: KeysAndValues, new: KeysAndValues, start: Int[Array, "*batch"]
) -> KeysAndValues:
    """Writes `new` from `start`, which all rows share or each has its own of. It must fit."""

    def write(old: jax.Array, new: jax.Array, axis: int) -> jax.Array:
        update = jax.lax.dynamic_update_slice_in_dim
        if start.ndim:
            return jax.vmap(functools.partial(update, axis=axis - 1))(old, new, start)
        return update(old, new, start, axis)

    return jax.tree.map(write, past, new, LENGTH_AXES)


def same_segment(
    queries: Int[Array, "batch q"], keys: Int[Array, "batch k"]
) -> Bool[Array, "batch q k"]:
    """Keeps packed examples apart. Padding is segment 0, so only padding sees it."""
    return queries[:, :, None] == keys[:, None, :]


def token_losses(
    logits: Float[Array, "*batch vocab"], labels: Int[Array, "*batch"], ids: Sequence[int] = ()
) -> Float[Array, "*batch"]:
    """`ids` name the logits, if given."""
    logits = logits.astype(jnp.float32)
    # A masked sum, unlike a gather, fuses, and needs no gathering of a sharded vocabulary.
    is_label = labels[..., None] == (jnp.array(ids) if ids else jnp.arange(logits.shape[-1]))
    return jax.nn.logsumexp(logits, axis=-1) - jnp.sum(jnp.where(is_label, logits, 0), axis=-1)


def cross_entropy(
    logits: Float[Array, "*batch vocab"],
    labels: Int[Array, "*batch"],
    weights: Float[Array, "*batch"],
    ids: Sequence[int] = (),
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The summed loss, and the summed weight to divide it by."""
    return jnp.sum(token_losses(logits, labels, ids) * weights), jnp.sum(weights)
