"""A layer of the decoder-only model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
from flax import nnx
from jaxtyping import Array, Float, Int

from compgen.models import cache, layers
from compgen.models.axes import constrain
from compgen.models.decoder_attention import Rotation, attend, attend_in_blocks
from compgen.models.dropout import Dropout, Noise
from compgen.models.layers import ACTIVATIONS, KeysAndValues, LayerNorm, Linear, RMSNorm
from compgen.models.network import Numerics
from compgen.models.slots import Slots, pack, unpack

if TYPE_CHECKING:
    from compgen.models.decoder import Decoder


# (scaled queries, their own keys and values) -> (what they read, joined; what is to be kept)
Attend = Callable[[jax.Array, KeysAndValues], tuple[jax.Array, Any]]


class Written(NamedTuple):
    """Where the tokens of a decoding step stand."""

    rotation: Rotation | None
    positions: Int[Array, "rows q"]  # In the output.
    inputs_visible: jax.Array  # [inputs, k]
    slots: Slots | None


def make_norm(shape: "Decoder") -> RMSNorm | LayerNorm:
    if shape.norm == "rms":
        return RMSNorm(shape.width, shape.epsilon)
    return LayerNorm(shape.width, shape.epsilon, bias=shape.norm == "layer")


class Attention(nnx.Module):
    def __init__(self, shape: "Decoder") -> None:
        joined, shared = shape.heads * shape.head_width, shape.kv_heads * shape.head_width
        # Every device needs the whole of a single key head.
        kv_axes = ("embed", "heads" if shape.kv_heads > 1 else None)
        self.query = Linear(shape.width, joined, ("embed", "heads"), bias=shape.qkv_bias)
        self.key = Linear(shape.width, shared, kv_axes, bias=shape.qkv_bias)
        self.value = Linear(shape.width, shared, kv_axes, bias=shape.qkv_bias)
        self.out = Linear(joined, shape.width, ("heads", "embed"), bias=shape.out_bias)
        self.shape = shape

    def __call__(
        self, x: jax.Array, rotation: Rotation | None, attend: Attend, slots: Slots | None
    ) -> tuple[jax.Array, Any]:
        shape = self.shape
        query, key, value = (unpack(slots, f(x)) for f in (self.query, self.key, self.value))
        query = layers.split_heads(query, shape.heads) * shape.head_width**-0.5
        key = layers.split_heads(key, shape.kv_heads)
        if rotation is not None:
            query, key = rotation(query), rotation(key)
        mixed, kept = attend(query, (key.mT, layers.split_heads(value, shape.kv_heads)))
        return self.out(pack(slots, mixed)), kept


class FeedForward(nnx.Module):
    def __init__(self, shape: "Decoder") -> None:
        if shape.gated:
            self.gate = Linear(shape.width, shape.mlp_width, ("embed", "mlp"), bias=shape.mlp_bias)
        self.up = Linear(shape.width, shape.mlp_width, ("embed", "mlp"), bias=shape.mlp_bias)
        self.down = Linear(shape.mlp_width, shape.width, ("mlp", "embed"), bias=shape.mlp_bias)
        self.shape = shape

    def __call__(self, x: jax.Array) -> jax.Array:
        activation, hidden = ACTIVATIONS[self.shape.activation], self.up(x)
        hidden = activation(self.gate(x)) * hidden if self.shape.gated else activation(hidden)
        return self.down(constrain(hidden, "batch", None, "mlp"))


class Layer(nnx.Module):
    def __init__(self, shape: "Decoder", numerics: Numerics) -> None:
        self.attention_norm = make_norm(shape)
        self.attention = Attention(shape)
        if shape.block != "parallel":
            self.mlp_norm = make_norm(shape)
        self.mlp = FeedForward(shape)
        self.block = shape.block
        self.numerics = numerics

    def __call__(
        self,
        x: Float[Array, "batch length embed"],
        rotation: Rotation | None,
        visible: jax.Array,
        tokens: jax.Array | None,
        noise: Noise | None,
    ) -> jax.Array:
        """On packed rows, in training. `tokens` are their numbers, for dropout."""
        dropout, kernel = Dropout(noise), self.numerics.attention_kernel

        def within_rows(query: jax.Array, own: KeysAndValues) -> tuple[jax.Array, None]:
            kept = dropout.of_attention(tokens, query.shape[1])
            if kept is None and layers.can_fuse(kernel, query, own[0]):
                return layers.attend_fused(query, *own, visible, None, kernel), None
            return attend(query, own, visible, kept), None

        return self._apply(x, rotation, within_rows, dropout)[0]

    def prefill(
        self, x: jax.Array, rotation: Rotation | None, start: jax.Array, inputs: KeysAndValues
    ) -> tuple[jax.Array, KeysAndValues]:
        """On the chunk of each input that begins at `start`, which is added to `inputs`."""

        def up_to_itself(query: jax.Array, own: KeysAndValues) -> tuple[jax.Array, KeysAndValues]:
            longer = cache.write(inputs, own, start)
            return attend_in_blocks(query, longer, start), longer

        return self._apply(x, rotation, up_to_itself, Dropout(None))

    def step(
        self, x: jax.Array, at: Written, inputs: KeysAndValues, past: KeysAndValues
    ) -> tuple[jax.Array, KeysAndValues]:
        """On a few more tokens of each output."""

        def all_before(query: jax.Array, own: KeysAndValues) -> tuple[jax.Array, KeysAndValues]:
            longer = cache.write(past, own, at.positions[:, 0])
            before = cache.read_inputs(query, inputs, at.inputs_visible)
            return cache.read(
                query, longer, at.positions, self.numerics.paging, before=before
            ), longer

        return self._apply(x, at.rotation, all_before, Dropout(None), at.slots)

    def _apply(
        self,
        x: jax.Array,
        rotation: Rotation | None,
        attend: Attend,
        dropout: Dropout,
        slots: Slots | None = None,
    ) -> tuple[jax.Array, Any]:
        normed = self.attention_norm(x)
        attended, kept = self.attention(normed, rotation, attend, slots)
        after = x + dropout(attended)
        if self.block != "parallel":
            normed = self.mlp_norm(after if self.block == "serial" else x)
        return constrain(after + dropout(self.mlp(normed)), "batch", None, None), kept
