"""T5 1.0 and 1.1 (Raffel et al., 2020)."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from compgen.models import layers
from compgen.models.axes import constrain
from compgen.models.layers import Dropout, Linear, RMSNorm
from compgen.models.network import Batch, Lanes, LanguageModel, Numerics, layer_caller
from compgen.models.slots import Slots

START = 0  # The token that the decoder reads first.

KeysAndValues = tuple[jax.Array, jax.Array]  # Each [batch, heads, length, head].


@dataclasses.dataclass(frozen=True)
class T5:
    """The shape of a T5. The defaults are t5-small's.

    Version 1.0 has a "relu" feed-forward layer and tied embeddings, whose logits it scales by
    width ** -0.5. Version 1.1 has "gated-gelu" and an output layer of its own.
    """

    family: ClassVar[str] = "t5"

    vocab_size: int = 32128
    width: int = 512
    mlp_width: int = 2048
    heads: int = 8
    head_width: int = 64
    encoder_layers: int = 6
    decoder_layers: int = 6
    feed_forward: Literal["relu", "gated-gelu"] = "relu"
    tied_embeddings: bool = True
    position_buckets: int = 32
    max_distance: int = 128
    epsilon: float = 1e-6

    def build(self, numerics: Numerics, prompt_length: int = 0) -> "T5Model":
        return T5Model(self, numerics, prompt_length)


class Attention(nnx.Module):
    def __init__(self, shape: T5) -> None:
        joined = shape.heads * shape.head_width
        # T5 does not scale its scores, and starts with small queries to make up for it.
        self.query = Linear(shape.width, joined, ("embed", "heads"), shape.head_width**-0.5)
        self.key = Linear(shape.width, joined, ("embed", "heads"))
        self.value = Linear(shape.width, joined, ("embed", "heads"))
        self.out = Linear(joined, shape.width, ("heads", "embed"))
        self.heads = shape.heads

    def memory(self, x: jax.Array) -> KeysAndValues:
        key, value = self.key(x), self.value(x)
        return layers.split_heads(key, self.heads), layers.split_heads(value, self.heads)

    def __call__(
        self,
        x: jax.Array,
        memory: KeysAndValues,
        visible: jax.Array,
        bias: jax.Array | None,
        dropout: Dropout,
    ) -> jax.Array:
        query = layers.split_heads(self.query(x), self.heads)
        return self.out(layers.attend(query, *memory, visible, bias, dropout))


class FeedForward(nnx.Module):
    def __init__(self, shape: T5) -> None:
        self.gated = shape.feed_forward == "gated-gelu"
        if self.gated:
            self.gate = Linear(shape.width, shape.mlp_width, ("embed", "mlp"))
        self.up = Linear(shape.width, shape.mlp_width, ("embed", "mlp"))
        self.down = Linear(shape.mlp_width, shape.width, ("mlp", "embed"))

    def __call__(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        hidden = self.up(x)
        hidden = jax.nn.gelu(self.gate(x)) * hidden if self.gated else jax.nn.relu(hidden)
        return self.down(dropout(constrain(hidden, "batch", None, "mlp")))


class View(NamedTuple):
    """What the tokens of a stack may look at."""

    visible: jax.Array  # [batch, q, k]
    bias: jax.Array  # [heads, q, k]
    inputs_visible: jax.Array | None = None  # [batch, q, inputs]; the decoder's alone
    slots: Slots | None = None  # If given, `visible` and `bias` are of the unpacked examples.


class Layer(nnx.Module):
    def __init__(self, shape: T5, dropout: float, *, decoder: bool) -> None:
        self.attention_norm = RMSNorm(shape.width, shape.epsilon)
        self.attention = Attention(shape)
        if decoder:
            self.cross_attention_norm = RMSNorm(shape.width, shape.epsilon)
            self.cross_attention = Attention(shape)
        self.mlp_norm = RMSNorm(shape.width, shape.epsilon)
        self.mlp = FeedForward(shape)
        self.dropout = dropout

    def __call__(
        self,
        x: Float[Array, "batch length embed"],
        view: View,
        encoded: jax.Array | KeysAndValues | None,
        key: jax.Array | None,
        past: KeysAndValues | None = None,
        index: jax.Array | int = 0,
    ) -> tuple[jax.Array, KeysAndValues | None]:
        """When decoding, `x` is the token at `index`, and `encoded` is already projected."""
        dropout = Dropout(self.dropout, key)
        normed = self.attention_norm(x)
        normed = view.slots.unpack(normed) if view.slots else normed
        memory = self.attention.memory(normed)
        if past is not None:
            memory = past = jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, index, 2),
                past,
                memory,
            )
        mixed = self.attention(normed, memory, view.visible, view.bias, dropout)
        x += dropout(view.slots.pack(mixed) if view.slots else mixed)
        if encoded is not None and view.inputs_visible is not None:
            memory = encoded if isinstance(encoded, tuple) else self.cross_attention.memory(encoded)
            normed = self.cross_attention_norm(x)
            x += dropout(self.cross_attention(normed, memory, view.inputs_visible, None, dropout))
        x += dropout(self.mlp(self.mlp_norm(x), dropout))
        return constrain(x, "batch", None, None), past


def position_buckets(offsets: np.ndarray, shape: T5, *, bidirectional: bool) -> np.ndarray:
    """The bucket of each key position minus query position: exact if near, logarithmic if far."""
    count = shape.position_buckets // 2 if bidirectional else shape.position_buckets
    distance = np.abs(offsets) if bidirectional else np.maximum(-offsets, 0)
    exact = count // 2
    # In float32, as the weights were trained: it decides the distances that fall on an edge.
    log = np.log(np.maximum(distance, 1).astype(np.float32) / np.float32(exact))
    far = exact + (log / np.float32(math.log(shape.max_distance / exact)) * (count - exact))
    buckets = np.where(distance < exact, distance, np.minimum(far.astype(np.int32), count - 1))
    return (buckets + count * (bidirectional & (offsets > 0))).astype(np.int32)


class Stack(nnx.Module):
    def __init__(self, shape: T5, numerics: Numerics, *, decoder: bool) -> None:
        depth = shape.decoder_layers if decoder else shape.encoder_layers
        self.position_bias = layers.parameter(
            (shape.position_buckets, shape.heads), (None, None), std=shape.width**-0.5
        )
        self.layers = nnx.List(
            [Layer(shape, numerics.dropout, decoder=decoder) for _ in range(depth)]
        )
        self.norm = RMSNorm(shape.width, shape.epsilon)
        self.shape = shape
        self.numerics = numerics
        self.decoder = decoder

    def bias(self, queries: Int[Array, " q"], length: int) -> Float[Array, "heads q length"]:
        """Offsets within a packed example are offsets within its row, so all rows share this."""
        offsets = np.arange(1 - length, length)
        table = jnp.asarray(position_buckets(offsets, self.shape, bidirectional=not self.decoder))
        buckets = table[jnp.arange(length) - queries[:, None] + length - 1]
        # A product, because a gather's gradient is a slow scatter.
        one_hot = jax.nn.one_hot(buckets, self.shape.position_buckets)
        return jnp.einsum("nh,qkn->hqk", self.position_bias[...], one_hot, precision="highest")

    def __call__(
        self, x: jax.Array, view: View, encoded: jax.Array | None, dropout: Dropout
    ) -> jax.Array:
        x = dropout(x)
        for layer in self.layers:
            x, _ = layer_caller(self.numerics.remat)(layer, x, view, encoded, dropout.next_key())
        return dropout(self.norm(x))


class Cache(NamedTuple):
    encoded: list[KeysAndValues]
    inputs_visible: jax.Array  # [batch, 1, inputs]
    past: list[KeysAndValues]


class T5Model(LanguageModel):
    def __init__(self, shape: T5, numerics: Numerics, prompt_length: int) -> None:
        super().__init__(shape.vocab_size, shape.width, numerics, prompt_length, std=1.0)
        self.shape = shape
        self.encoder = Stack(shape, numerics, decoder=False)
        self.decoder = Stack(shape, numerics, decoder=True)
        if not shape.tied_embeddings:
            self.output = Linear(shape.width, shape.vocab_size, ("embed", "vocab"))

    def lanes(self, inputs: np.ndarray, targets: np.ndarray) -> Lanes:
        shifted = np.concatenate([np.array([START], np.int32), targets[:-1]])
        return {
            "inputs": {"tokens": self.with_prompt(inputs)},
            "targets": {"tokens": shifted, "labels": targets},
        }

    def forward_flops(self, lengths: Mapping[str, int]) -> float:
        shape, inputs, targets = self.shape, lengths["inputs"], lengths["targets"]
        joined = shape.heads * shape.head_width
        projection = shape.width * joined
        mlp = shape.width * shape.mlp_width * (2 if shape.feed_forward == "relu" else 3)
        encoder = inputs * (4 * projection + mlp + 2 * inputs * joined)
        decoder = targets * (6 * projection + mlp + 2 * (inputs + targets) * joined)
        return 2.0 * (
            shape.encoder_layers * encoder
            + shape.decoder_layers * (decoder + 2 * inputs * projection)
            + targets * shape.width * shape.vocab_size
        )

    def logits(self, batch: Batch, key: jax.Array | None) -> Float[Array, "batch length vocab"]:
        dropout = Dropout(self.numerics.dropout, key)
        inputs, targets = batch["inputs"], batch["targets"]
        encoded = self._encode(inputs, dropout)
        positions = jnp.arange(targets["tokens"].shape[1])
        view = View(
            layers.same_segment(targets["segments"], targets["segments"])
            & (positions[:, None] >= positions),
            self.decoder.bias(positions, len(positions)),
            layers.same_segment(targets["segments"], inputs["segments"]),
        )
        x = self.embed(targets["tokens"], prompted=False)
        return self._project(self.decoder(x, view, encoded, dropout))

    def loss(self, batch: Batch, key: jax.Array | None) -> tuple[jax.Array, jax.Array]:
        targets = batch["targets"]
        real = (targets["segments"] > 0).astype(jnp.float32)
        return layers.cross_entropy(self.logits(batch, key), targets["labels"], real)

    def prefill(
        self, inputs: Int[Array, "batch length"], lengths: Int[Array, " batch"], outputs: int
    ) -> tuple[Cache, Int[Array, " batch"]]:
        real = jnp.arange(inputs.shape[1]) < lengths[:, None]
        encoded = self._encode({"tokens": inputs, "segments": real}, Dropout(0, None))
        size = (len(inputs), self.shape.heads, outputs, self.shape.head_width)
        empty = constrain(jnp.zeros(size, encoded.dtype), "batch", "heads", None, None)
        cache = Cache(
            [layer.cross_attention.memory(encoded) for layer in self.decoder.layers],
            real[:, None],
            [(empty, empty)] * self.shape.decoder_layers,
        )
        return cache, jnp.full(len(inputs), START, jnp.int32)

    def step(
        self, cache: Cache, token: Int[Array, " batch"], index: Int[Array, ""]
    ) -> tuple[Any, Float[Array, "batch vocab"]]:
        room = cache.past[0][0].shape[2]
        visible = (jnp.arange(room) <= index)[None, None]
        view = View(visible, self.decoder.bias(index[None], room), cache.inputs_visible)
        x = self.embed(token[:, None], prompted=False)
        past = []
        for layer, encoded, old in zip(self.decoder.layers, cache.encoded, cache.past, strict=True):
            x, new = layer_caller(False)(layer, x, view, encoded, None, old, index)
            past.append(new)
        return cache._replace(past=past), self._project(self.decoder.norm(x))[:, 0]

    def _encode(self, lane: Mapping[str, jax.Array], dropout: Dropout) -> jax.Array:
        slots = Slots.of(lane)
        visible = slots.visible if slots else layers.same_segment(*[lane["segments"]] * 2)
        length = visible.shape[-1]
        view = View(visible, self.encoder.bias(jnp.arange(length), length), slots=slots)
        return self.encoder(self.embed(lane["tokens"], prompted=True), view, None, dropout)

    def _project(self, x: jax.Array) -> jax.Array:
        if self.shape.tied_embeddings:
            table = self.embedding[...].astype(x.dtype)
            flat = (x * self.width**-0.5).reshape(-1, self.width)
            logits = jnp.einsum("td,vd->tv", flat, table).reshape(*x.shape[:2], -1)
        else:
            logits = self.output(x)
        return constrain(logits, "batch", None, "vocab")
