"""The layers of an encoder-decoder Transformer, with normalisation before each sublayer."""

import dataclasses
from typing import NamedTuple

import jax
from flax import nnx
from jaxtyping import Array, Float, Int

from compgen.models import cache, layers
from compgen.models.axes import constrain
from compgen.models.dropout import Dropout, Noise
from compgen.models.layers import Kernel, KeysAndValues, LayerNorm, Linear, RMSNorm
from compgen.models.network import Numerics
from compgen.models.slots import Slots, pack, unpack


@dataclasses.dataclass(frozen=True)
class Block:
    width: int
    mlp_width: int
    heads: int
    head_width: int
    gated: bool = False
    epsilon: float = 1e-6
    # With what T5 left out of the first Transformer: biases, centred norms and scaled scores.
    classic: bool = False

    def norm(self) -> LayerNorm | RMSNorm:
        return (LayerNorm if self.classic else RMSNorm)(self.width, self.epsilon)

    def linear(self, inputs: int, outputs: int, axes: tuple[str, str], gain: float = 1.0) -> Linear:
        return Linear(inputs, outputs, axes, gain, bias=self.classic)


class Attention(nnx.Module):
    def __init__(self, shape: Block, kernel: Kernel) -> None:
        joined, small = shape.heads * shape.head_width, shape.head_width**-0.5
        # T5 does not scale its scores, and starts with small queries to make up for it.
        self.scale = small if shape.classic else 1.0
        self.query = shape.linear(shape.width, joined, ("embed", "heads"), small / self.scale)
        self.key = shape.linear(shape.width, joined, ("embed", "heads"))
        self.value = shape.linear(shape.width, joined, ("embed", "heads"))
        self.out = shape.linear(joined, shape.width, ("heads", "embed"))
        self.heads, self.kernel = shape.heads, kernel

    def queries(self, x: jax.Array, slots: Slots | None) -> jax.Array:
        return layers.split_heads(unpack(slots, self.query(x) * self.scale), self.heads)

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
        slots: Slots | None,
        causal: bool = False,
    ) -> jax.Array:
        query = self.queries(x, slots)
        if layers.can_fuse(self.kernel, query, memory[0]):
            mixed = layers.attend_fused(query, *memory, visible, bias, self.kernel)
        else:
            attend = layers.attend_causally if causal else layers.attend
            mixed = attend(query, *memory, visible, bias)
        return self.out(pack(slots, mixed))


class FeedForward(nnx.Module):
    def __init__(self, shape: Block) -> None:
        self.gated = shape.gated
        if self.gated:
            self.gate = shape.linear(shape.width, shape.mlp_width, ("embed", "mlp"))
        self.up = shape.linear(shape.width, shape.mlp_width, ("embed", "mlp"))
        self.down = shape.linear(shape.mlp_width, shape.width, ("mlp", "embed"))

    def __call__(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        hidden = self.up(x)
        hidden = jax.nn.gelu(self.gate(x)) * hidden if self.gated else jax.nn.relu(hidden)
        return self.down(dropout(constrain(hidden, "batch", None, "mlp")))


class View(NamedTuple):
    """What the tokens of a stack may look at."""

    visible: jax.Array  # [batch, q, k]
    bias: jax.Array | None  # [heads, q, k]
    inputs_visible: jax.Array | None = None  # [batch, q, inputs]; the decoder's alone
    slots: Slots | None = None  # If given, the others are of the unpacked examples.
    # For dropout, the numbers of the stack's own tokens, and of the inputs' in the decoder.
    tokens: jax.Array | None = None
    input_tokens: jax.Array | None = None


class Written(NamedTuple):
    """Where the tokens of a decoding step stand."""

    positions: Int[Array, "rows q"]
    bias: Float[Array, "heads distances"] | None
    inputs_visible: jax.Array  # [inputs, k]
    slots: Slots | None


class Layer(nnx.Module):
    def __init__(self, shape: Block, numerics: Numerics, *, decoder: bool) -> None:
        self.attention_norm = shape.norm()
        self.attention = Attention(shape, numerics.attention_kernel)
        if decoder:
            self.cross_attention_norm = shape.norm()
            self.cross_attention = Attention(shape, numerics.attention_kernel)
        self.mlp_norm = shape.norm()
        self.mlp = FeedForward(shape)
        self.paging = numerics.paging

    def __call__(
        self,
        x: Float[Array, "batch length embed"],
        view: View,
        encoded: jax.Array | None,
        noise: Noise | None,
    ) -> jax.Array:
        dropout = Dropout(noise)
        # Where unpacking adds little padding, one gather before the products beats three after.
        is_snug = view.slots and view.slots.sources.size < 1.25 * view.slots.places.size
        outer, inner = (view.slots, None) if is_snug else (None, view.slots)
        normed = unpack(outer, self.attention_norm(x))
        key, value = self.attention.memory(normed, inner)
        memory, causal = (key, dropout.of_values(value, view.tokens)), encoded is not None
        mixed = self.attention(normed, memory, view.visible, view.bias, inner, causal)
        x += dropout(pack(outer, mixed))
        if encoded is not None and (visible := view.inputs_visible) is not None:
            normed, (key, value) = (
                self.cross_attention_norm(x),
                self.cross_attention.memory(encoded),
            )
            memory = key, dropout.of_values(value, view.input_tokens)
            x += dropout(self.cross_attention(normed, memory, visible, None, view.slots))
        x += dropout(self.mlp(self.mlp_norm(x), dropout))
        return constrain(x, "batch", None, None)

    def step(
        self, x: jax.Array, at: Written, encoded: KeysAndValues, past: KeysAndValues
    ) -> tuple[jax.Array, KeysAndValues]:
        """A decoder's layer on a few more tokens of each output."""
        normed = self.attention_norm(x)
        past = cache.write(past, self.attention.memory(normed, at.slots), at.positions[:, 0])
        query = self.attention.queries(normed, at.slots)
        mixed = cache.read(query, past, at.positions, self.paging, bias=at.bias)
        x += self.attention.out(pack(at.slots, mixed))
        query = self.cross_attention.queries(self.cross_attention_norm(x), at.slots)
        mixed = cache.read_inputs(query, encoded, at.inputs_visible).result(x.dtype)
        x += self.cross_attention.out(pack(at.slots, mixed))
        x += self.mlp(self.mlp_norm(x), Dropout(None))
        return constrain(x, "batch", None, None), past
