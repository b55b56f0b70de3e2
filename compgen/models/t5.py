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
from compgen.models.layers import Dropout, KeysAndValues, Linear, RMSNorm
from compgen.models.network import Batch, Lanes, LanguageModel, Numerics, layer_caller
from compgen.models.slots import Slots, pack, unpack

START = 0  # The token that the decoder reads first.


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

    def memory(self, x: jax.Array, slots: Slots | None = None) -> KeysAndValues:
        key, value = (
            layers.split_heads(unpack(slots, f(x)), self.heads) for f in (self.key, self.value)
        )
        return key.swapaxes(2, 3), value

    def __call__(
        self,
        x: jax.Array,
        memory: KeysAndValues,
        visible: jax.Array,
        bias: jax.Array | None,
        dropout: Dropout,
        slots: Slots | None,
    ) -> jax.Array:
        query = layers.split_heads(unpack(slots, self.query(x)), self.heads)
        return self.out(pack(slots, layers.attend(query, *memory, visible, bias, dropout)))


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
    bias: jax.Array  # [heads, q, k]; in decoding, for each row
    inputs_visible: jax.Array | None = None  # [batch, q, inputs]; the decoder's alone
    slots: Slots | None = None  # If given, the others are of the unpacked examples.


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
        start: Int[Array, " batch"] | None = None,
    ) -> tuple[jax.Array, KeysAndValues | None]:
        """When decoding, `x` holds the tokens from `start`, and `encoded` is already projected."""
        dropout = Dropout(self.dropout, key)
        # Where unpacking adds little padding, one gather before the products beats three after.
        is_snug = view.slots and view.slots.sources.size < 1.25 * view.slots.places.size
        outer, inner = (view.slots, None) if is_snug else (None, view.slots)
        normed = unpack(outer, self.attention_norm(x))
        memory = self.attention.memory(normed, inner)
        if past is not None and start is not None:
            memory = past = layers.overwrite(past, memory, start)
        mixed = self.attention(normed, memory, view.visible, view.bias, dropout, inner)
        x += dropout(pack(outer, mixed))
        if encoded is not None and (visible := view.inputs_visible) is not None:
            memory = encoded if isinstance(encoded, tuple) else self.cross_attention.memory(encoded)
            normed = self.cross_attention_norm(x)
            x += dropout(self.cross_attention(normed, memory, visible, None, dropout, view.slots))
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

    def bias(self, length: int) -> Float[Array, "heads length length"]:
        """Offsets within a packed example are offsets within its row, so all rows share this."""
        offsets = np.roll(np.arange(-length, length), length)  # From 0 up, then up to -1.
        buckets = position_buckets(offsets, self.shape, bidirectional=not self.decoder)
        # Copies read back in rows that are one shorter each start a place later. A gather of
        # every pair would do the same, but its gradient is a slow scatter.
        copies = jnp.tile(self.position_bias[...][buckets].T, length)[:, :-length]
        return copies.reshape(-1, length, 2 * length - 1)[..., :length]

    def bias_behind(self, distances: Int[Array, "batch q k"]) -> Float[Array, "batch heads q k"]:
        """The decoder's, for keys that lie so far before their queries."""
        buckets = position_buckets(-np.arange(distances.shape[2]), self.shape, bidirectional=False)
        table = self.position_bias[...][buckets].T
        return jnp.take(table, distances, axis=1, mode="clip").swapaxes(0, 1)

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
    packs_inputs = True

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

    def forward_flops(self, lengths: Mapping[str, Any]) -> Any:
        shape, inputs, targets = self.shape, lengths["inputs"], lengths["targets"]
        joined = shape.heads * shape.head_width
        projection = shape.width * joined
        mlp = shape.width * shape.mlp_width * (2 if shape.feed_forward == "relu" else 3)
        encoder = inputs * (4 * projection + mlp + 2 * inputs * joined)
        decoder = targets * (6 * projection + mlp + 2 * (inputs + targets) * joined)
        return 2.0 * (
            shape.encoder_layers * encoder
            + shape.decoder_layers * (decoder + 2 * inputs * projection)
            + targets * shape.width * self.output_size
        )

    def logits(self, batch: Batch, key: jax.Array | None) -> Float[Array, "batch length outputs"]:
        dropout = Dropout(self.numerics.dropout, key)
        inputs, targets = batch["inputs"], batch["targets"]
        slots = Slots.of(inputs)
        visible = slots.visible if slots else layers.same_segment(*[inputs["segments"]] * 2)
        encoded = self._encode(inputs["tokens"], visible, slots, dropout)
        positions = jnp.arange(targets["tokens"].shape[1])
        view = View(
            layers.same_segment(targets["segments"], targets["segments"])
            & (positions[:, None] >= positions),
            self.decoder.bias(len(positions)),
            layers.same_segment(targets["segments"], inputs["segments"]),
        )
        x = self.embed(targets["tokens"], prompted=False)
        return self._project(self.decoder(x, view, encoded, dropout))

    def loss(self, batch: Batch, key: jax.Array | None) -> tuple[jax.Array, jax.Array]:
        targets = batch["targets"]
        real = (targets["segments"] > 0).astype(jnp.float32)
        return layers.cross_entropy(
            self.logits(batch, key), targets["labels"], real, self.output_tokens
        )

    def prefill(
        self,
        inputs: Int[Array, "batch length"],
        lengths: Int[Array, " batch"],
        outputs: int,
        packed: tuple[int, int] | None = None,
    ) -> Cache:
        batch, longest = inputs.shape
        slots = packed and Slots.of_lengths(lengths.reshape(packed[0], -1), longest, packed[1])
        visible = (jnp.arange(longest) < lengths[:, None])[:, None]
        tokens = pack(slots, inputs[..., None])[..., 0]
        encoded = self._encode(tokens, visible, slots, Dropout(0, None))
        size = (batch, self.shape.heads, outputs, self.shape.head_width)
        empty = constrain(jnp.zeros(size, encoded.dtype), "batch", "heads", None, None)
        return Cache(
            [layer.cross_attention.memory(encoded, slots) for layer in self.decoder.layers],
            visible,
            [(empty.swapaxes(2, 3), empty)] * self.shape.decoder_layers,
        )

    def opening(self, inputs: np.ndarray) -> int:
        return START

    def step(
        self,
        cache: Cache,
        tokens: Int[Array, "rows length"],
        start: Int[Array, " batch"],
        slots: Slots | None = None,
    ) -> tuple[Any, Float[Array, "rows length vocab"]]:
        positions = start[:, None] + jnp.arange((slots.sources if slots else tokens).shape[-1])
        distances = positions[..., None] - jnp.arange(cache.past[0][1].shape[2])
        bias = self.decoder.bias_behind(distances)
        view = View(distances >= 0, bias, cache.inputs_visible, slots)
        x = self.embed(tokens, prompted=False)
        past = []
        for layer, encoded, old in zip(self.decoder.layers, cache.encoded, cache.past, strict=True):
            x, new = layer_caller(False)(layer, x, view, encoded, None, old, start)
            past.append(new)
        return cache._replace(past=past), self.by_id(self._project(self.decoder.norm(x)))

    def _encode(
        self, tokens: jax.Array, visible: jax.Array, slots: Slots | None, dropout: Dropout
    ) -> jax.Array:
        view = View(visible, self.encoder.bias(visible.shape[-1]), slots=slots)
        return self.encoder(self.embed(tokens, prompted=True), view, None, dropout)

    def _project(self, x: jax.Array) -> jax.Array:
        tied = self.shape.tied_embeddings
        return self.project(x * self.width**-0.5, None) if tied else self.project(x, self.output)
