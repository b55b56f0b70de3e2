"""A layer of the decoder-only model."""

from typing import TYPE_CHECKING, NamedTuple

import jax
from flax import nnx
from jaxtyping import Array, Float

from compgen.models import layers
from compgen.models.axes import constrain
from compgen.models.decoder_attention import Rotation, attend, attend_in_blocks
from compgen.models.layers import ACTIVATIONS, Dropout, KeysAndValues, LayerNorm, Linear, RMSNorm
from compgen.models.slots import Slots, pack, unpack

if TYPE_CHECKING:
    from compgen.models.decoder import Decoder


class View(NamedTuple):
    """Where some tokens stand, and what they may look at."""

    rotation: Rotation | None
    visible: jax.Array | None  # [batch, q, k]. None in prefill: all up to a token itself.
    start: jax.Array | None = None  # Where the first token is cached; after prefill, by row.
    slots: Slots | None = None  # If given, the others are of the unpacked examples.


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
        self, x: jax.Array, view: View, dropout: Dropout, past: KeysAndValues | None
    ) -> tuple[jax.Array, KeysAndValues | None]:
        shape = self.shape
        query, key, value = (unpack(view.slots, f(x)) for f in (self.query, self.key, self.value))
        query = layers.split_heads(query, shape.heads) * shape.head_width**-0.5
        key = layers.split_heads(key, shape.kv_heads)
        if view.rotation is not None:
            query, key = view.rotation(query), view.rotation(key)
        memory = (key.swapaxes(2, 3), layers.split_heads(value, shape.kv_heads))
        if past is not None and view.start is not None:
            memory = past = layers.overwrite(past, memory, view.start)
        if view.visible is not None:
            mixed = attend(query, memory, view.visible, dropout)
        else:
            assert view.start is not None
            mixed = attend_in_blocks(query, memory, view.start)
        joined = mixed.swapaxes(1, 2).reshape(len(mixed), mixed.shape[2], -1)
        return self.out(pack(view.slots, joined)), past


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
    def __init__(self, shape: "Decoder", dropout: float) -> None:
        self.attention_norm = make_norm(shape)
        self.attention = Attention(shape)
        if shape.block != "parallel":
            self.mlp_norm = make_norm(shape)
        self.mlp = FeedForward(shape)
        self.block = shape.block
        self.dropout = dropout

    def __call__(
        self,
        x: Float[Array, "batch length embed"],
        view: View,
        key: jax.Array | None,
        past: KeysAndValues | None = None,
    ) -> tuple[jax.Array, KeysAndValues | None]:
        dropout = Dropout(self.dropout, key)
        normed = self.attention_norm(x)
        attended, past = self.attention(normed, view, dropout, past)
        after = x + dropout(attended)
        if self.block != "parallel":
            normed = self.mlp_norm(after if self.block == "serial" else x)
        return constrain(after + dropout(self.mlp(normed)), "batch", None, None), past
