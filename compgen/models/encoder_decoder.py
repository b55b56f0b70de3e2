"""An encoder-decoder Transformer over packed rows: T5, and the models that train from scratch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from compgen.models import layers
from compgen.models.blocks import Block, Layer, View, Written
from compgen.models.cache import empty
from compgen.models.compression import Compression
from compgen.models.dropout import Dropout, Noise, token_numbers
from compgen.models.layers import KeysAndValues, Linear
from compgen.models.network import Batch, Lanes, LanguageModel, Numerics
from compgen.models.positions import Buckets, sinusoids
from compgen.models.slots import Slots, pack, unpack
from compgen.models.stacking import run_layers

START = 0  # The token that the decoder reads first.

Tokens = Int[Array, "rows length"]


class Stack(nnx.Module):
    def __init__(
        self, block: Block, depth: int, buckets: Buckets | None, numerics: Numerics, decoder: bool
    ) -> None:
        if buckets:
            size = (buckets.count, block.heads)
            self.position_bias = layers.parameter(size, (None, None), std=block.width**-0.5)
        self.layers = nnx.List([Layer(block, numerics, decoder=decoder) for _ in range(depth)])
        self.norm = block.norm()
        self.buckets = buckets
        self.numerics = numerics
        self.decoder = decoder

    def bias(self, length: int) -> jax.Array | None:
        if not self.buckets:
            return None
        return self.buckets.bias(self.position_bias[...], length, bidirectional=not self.decoder)

    def __call__(
        self,
        x: jax.Array,
        view: View,
        encoded: jax.Array | None,
        noise: Noise | None,
        same_level: jax.Array | None = None,
        meet_in: tuple[int, ...] = (),
    ) -> jax.Array:
        """With `same_level`, a token sees those of other levels only in the layers `meet_in`."""

        def arguments(own: tuple[jax.Array, jax.Array]) -> tuple[Any, ...]:
            number, meets = own
            visible = view.visible if same_level is None else view.visible & (same_level | meets)
            return view._replace(visible=visible), encoded, noise and noise.fork(number)

        numbers, dropout = np.arange(len(self.layers)), Dropout(noise)
        by_layer = (numbers, np.isin(numbers, meet_in))
        x = run_layers(self.layers, dropout(x), arguments, by_layer, self.numerics.remat)
        return dropout(self.norm(x))


class Cache(NamedTuple):
    encoded: list[KeysAndValues]
    inputs_visible: jax.Array  # [batch, inputs]
    past: list[KeysAndValues]


_step = jax.jit(Layer.step)  # So that the layers are traced only once.


class EncoderDecoder(LanguageModel):
    """With no `buckets`, embeddings are scaled up and sinusoids added, as by Vaswani et al."""

    packs_inputs = True

    def __init__(
        self,
        block: Block,
        vocab_size: int,
        depths: tuple[int, int],
        numerics: Numerics,
        prompt_length: int,
        *,
        buckets: Buckets | None = None,
        tied: bool = False,
    ) -> None:
        std = 1.0 if buckets else block.width**-0.5
        super().__init__(vocab_size, block.width, numerics, prompt_length, std)
        self.block, self.buckets, self.tied = block, buckets, tied
        self.compression = Compression()
        self.encoder = Stack(block, depths[0], buckets, numerics, decoder=False)
        self.decoder = Stack(block, depths[1], buckets, numerics, decoder=True)
        if not tied:
            self.output = Linear(block.width, vocab_size, ("embed", "vocab"), bias=block.classic)

    def compress(self, compression: Compression) -> None:
        self.compression = compression
        if compression.level_embedding:  # From zero, where it changes nothing.
            self.levels = layers.parameter((len(compression.windows), self.width), (None, None))

    def extend(self, inputs: np.ndarray) -> np.ndarray:
        return super().extend(self.compression.extend(inputs))

    def lanes(self, inputs: np.ndarray, targets: np.ndarray) -> Lanes:
        shifted = np.concatenate([np.array([START], np.int32), targets[:-1]])
        return {
            "inputs": {"tokens": self.extend(inputs)},
            "targets": {"tokens": shifted, "labels": targets},
        }

    def forward_flops(self, lengths: Mapping[str, Any]) -> Any:
        block, inputs, targets = self.block, lengths["inputs"], lengths["targets"]
        joined = block.heads * block.head_width
        projection = block.width * joined
        mlp = block.width * block.mlp_width * (2 + block.gated)
        encoder = inputs * (4 * projection + mlp + 2 * inputs * joined)
        decoder = targets * (6 * projection + mlp + 2 * (inputs + targets) * joined)
        return 2.0 * (
            len(self.encoder.layers) * encoder
            + len(self.decoder.layers) * (decoder + 2 * inputs * projection)
            + targets * block.width * self.output_size
        )

    def logits(self, batch: Batch, noise: Noise | None) -> Float[Array, "batch length outputs"]:
        inputs, targets = batch["inputs"], batch["targets"]
        slots = Slots.of(inputs)
        visible = slots.visible if slots else layers.same_segment(*[inputs["segments"]] * 2)
        numbers = token_numbers(inputs, noise)
        # As in T5X, an example has one dropout mask along its whole length.
        own = noise and noise.fork(0, inputs["examples"])
        encoded = self._encode(inputs["tokens"], inputs["positions"], visible, slots, own, numbers)
        places = jnp.arange(targets["tokens"].shape[1])
        view = View(
            layers.same_segment(targets["segments"], targets["segments"])
            & (places[:, None] >= places),
            self.decoder.bias(len(places)),
            layers.same_segment(targets["segments"], inputs["segments"]),
            tokens=token_numbers(targets, noise),
            input_tokens=numbers,
        )
        x = self._placed(self.embed(targets["tokens"], prompted=False), targets["positions"])
        own = noise and noise.fork(1, targets["examples"])
        return self._project(self.decoder(x, view, encoded, own))

    def token_losses(self, batch: Batch, noise: Noise | None) -> Float[Array, "batch length"]:
        labels = batch["targets"]["labels"]
        return layers.token_losses(self.logits(batch, noise), labels, self.output_tokens)

    def prefill(
        self,
        inputs: Int[Array, "batch length"],
        lengths: Int[Array, " batch"],
        outputs: int,
        packed: tuple[int, int] | None = None,
    ) -> Cache:
        batch, longest = inputs.shape
        slots = packed and Slots.of_lengths(lengths.reshape(packed[0], -1), longest, packed[1])
        places = jnp.broadcast_to(jnp.arange(longest), inputs.shape)
        visible = (places < lengths[:, None])[:, None]
        tokens, positions = (pack(slots, x[..., None])[..., 0] for x in (inputs, places))
        encoded = self._encode(tokens, positions, visible, slots)
        size = (batch, self.block.heads, outputs, self.block.head_width)
        return Cache(
            [layer.cross_attention.memory(encoded, slots) for layer in self.decoder.layers],
            visible[:, 0],
            [empty(*size, self.numerics.dtype, self.numerics.paging)] * len(self.decoder.layers),
        )

    def opening(self, inputs: np.ndarray) -> int:
        return START

    def step(
        self, cache: Cache, tokens: Tokens, start: Int[Array, " batch"], slots: Slots | None = None
    ) -> tuple[Any, Float[Array, "rows length vocab"]]:
        positions = start[:, None] + jnp.arange((slots.sources if slots else tokens).shape[-1])
        bias = None
        if self.buckets:
            length = cache.past[0][1].shape[2]
            bias = self.buckets.bias_behind(self.decoder.position_bias[...], length)
        at = Written(positions, bias, cache.inputs_visible, slots)
        x = self.embed(tokens, prompted=False)
        x = self._placed(x, pack(slots, positions[..., None])[..., 0])
        past = []
        for layer, encoded, old in zip(self.decoder.layers, cache.encoded, cache.past, strict=True):
            x, new = _step(layer, x, at, encoded, old)
            past.append(new)
        return cache._replace(past=past), self.by_id(self._project(self.decoder.norm(x)))

    def embed_inputs(self, tokens: Tokens, positions: Tokens) -> Float[Array, "rows length embed"]:
        x = self.compression.embed(tokens, lambda ids: self.embed(ids, prompted=True))
        if self.compression.level_embedding:
            chosen = self.compression.level(tokens)[..., None] - 1 == jnp.arange(len(self.levels))
            x += chosen.astype(x.dtype) @ self.levels[...].astype(x.dtype)
        return self._placed(x, positions)

    def _placed(self, x: jax.Array, positions: Tokens) -> jax.Array:
        if self.buckets:
            return x
        return x * self.width**0.5 + sinusoids(positions, self.width).astype(x.dtype)

    def _encode(
        self,
        tokens: Tokens,
        positions: Tokens,
        visible: jax.Array,
        slots: Slots | None,
        noise: Noise | None = None,
        numbers: Tokens | None = None,
    ) -> jax.Array:
        numbers = None if numbers is None else unpack(slots, numbers[..., None])[..., 0]
        view = View(visible, self.encoder.bias(visible.shape[-1]), slots=slots, tokens=numbers)
        x = self.embed_inputs(tokens, positions)
        if (meet_in := self.compression.meet_in) is None:
            return self.encoder(x, view, None, noise)
        level = unpack(slots, self.compression.level(tokens)[..., None])[..., 0]
        return self.encoder(x, view, None, noise, layers.same_segment(level, level), meet_in)

    def _project(self, x: jax.Array) -> jax.Array:
        if self.tied:
            return self.project(x * self.width**-0.5, None)
        return self.project(x, self.output)
