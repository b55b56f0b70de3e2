"""One decoder-only model, whose options cover PaLM, Llama, Qwen2, GPT-NeoX and GPT-2."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from compgen.errors import UserError, at_least
from compgen.models import layers
from compgen.models.axes import constrain
from compgen.models.cache import empty, part
from compgen.models.decoder_attention import Rotation, frequencies
from compgen.models.decoder_layers import Layer, Written, make_norm
from compgen.models.dropout import Dropout, Noise, token_numbers
from compgen.models.layers import KeysAndValues, Linear
from compgen.models.network import Batch, Lanes, LanguageModel, Numerics
from compgen.models.slots import Slots, pack
from compgen.models.stacking import run_layers

# A prompt is read this many tokens at a time. Memory then does not grow with its length squared,
# and neither the masked half of attention nor the padding after the longest row is computed.
CHUNK = 384


@dataclasses.dataclass(frozen=True)
class Decoder:
    """The shape of a decoder-only model. The defaults are SmolLM2-135M's.

    docs/decoder-models.md explains each field.
    """

    vocab_size: int = 49152
    width: int = 576
    mlp_width: int = 1536
    heads: int = 9
    kv_heads: int = 3
    head_width: int = 64
    layers: int = 30
    context: int = 8192
    block: Literal["serial", "parallel", "parallel_two_norms"] = "serial"
    activation: Literal["silu", "gelu", "gelu_tanh", "relu"] = "silu"
    gated: bool = True
    norm: Literal["rms", "layer", "layer_no_bias"] = "rms"
    epsilon: float = 1e-5
    qkv_bias: bool = False
    out_bias: bool = False
    mlp_bias: bool = False
    tied_embeddings: bool = True
    scaled_logits: bool = False
    positions: Literal["rotary", "learned"] = "rotary"
    rotary_base: float = 100000.0
    rotary_fraction: float = 1.0
    # Every frequency is divided by the factor; with `rotary_context`, only the low ones (Llama 3).
    rotary_factor: float = 1.0
    rotary_context: int | None = None
    rotary_low: float = 1.0
    rotary_high: float = 4.0

    def __post_init__(self) -> None:
        at_least(1, self, "vocab_size", "width", "mlp_width", "heads", "kv_heads", "head_width")
        at_least(1, self, "layers", "context", "rotary_base", "rotary_factor", "rotary_context")
        if self.heads % self.kv_heads:
            raise UserError(
                f"Decoder.heads ({self.heads}) must be a multiple of Decoder.kv_heads "
                f"({self.kv_heads})."
            )
        turned = int(self.head_width * self.rotary_fraction)
        if self.positions == "rotary" and (turned % 2 or not 0 < turned <= self.head_width):
            raise UserError(
                "Decoder.head_width x Decoder.rotary_fraction must be an even number, no more "
                f"than the head's width, and is {turned}."
            )

    @property
    def family(self) -> str:
        """The nearest published architecture."""
        if self.block == "parallel":
            return "palm"
        if self.positions == "learned":
            return "gpt2"
        if self.norm != "rms":
            return "gpt_neox"
        return "qwen2" if self.qkv_bias and not self.out_bias else "llama"

    def build(self, numerics: Numerics, prompt_length: int = 0) -> "DecoderModel":
        return DecoderModel(self, numerics, prompt_length)


class Cache(NamedTuple):
    inputs: list[KeysAndValues]
    read: jax.Array  # [batch]: how many of each input's tokens those hold
    past: list[KeysAndValues]


# So that the layers are traced only once.
_prefill, _step = jax.jit(Layer.prefill), jax.jit(Layer.step)


class DecoderModel(LanguageModel):
    def __init__(self, shape: Decoder, numerics: Numerics, prompt_length: int) -> None:
        std = 1.0 if shape.scaled_logits else shape.width**-0.5
        super().__init__(shape.vocab_size, shape.width, numerics, prompt_length, std)
        self.shape = shape
        if shape.positions == "learned":
            self.positions = layers.parameter(
                (shape.context, shape.width), (None, "embed"), std=std
            )
        self.layers = nnx.List([Layer(shape, numerics) for _ in range(shape.layers)])
        self.norm = make_norm(shape)
        if not shape.tied_embeddings:
            self.output = Linear(shape.width, shape.vocab_size, ("embed", "vocab"))

    def lanes(self, inputs: np.ndarray, targets: np.ndarray) -> Lanes:
        """Each label has the position in the text after which it comes."""
        text = np.concatenate([self.extend(inputs), targets[:-1]])
        after = np.arange(len(text) - len(targets), len(text), dtype=np.int32)
        return {"text": {"tokens": text}, "targets": {"labels": targets, "after": after}}

    def forward_flops(self, lengths: Mapping[str, Any]) -> Any:
        shape, length = self.shape, lengths["text"]
        projections = 2 * (shape.heads + shape.kv_heads) * shape.head_width * shape.width
        mlp = (2 + shape.gated) * shape.width * shape.mlp_width
        attention = 2 * length * shape.heads * shape.head_width
        layer = projections + mlp + attention
        output = lengths["targets"] * shape.width * self.output_size
        return 2.0 * (length * shape.layers * layer + output)

    def logits(self, batch: Batch, noise: Noise | None) -> Float[Array, "batch length outputs"]:
        """After every token of the text."""
        return self._project(self._read(batch["text"], noise))

    def token_losses(self, batch: Batch, noise: Noise | None) -> Float[Array, "batch length"]:
        """Only the positions that have a label are projected on the vocabulary."""
        text, targets = batch["text"], batch["targets"]
        segments = text["segments"][:, None]
        starts = ((segments > 0) & (segments < targets["segments"][..., None])).sum(axis=-1)
        places = (starts + targets["after"])[..., None]
        x = jnp.take_along_axis(self._read(text, noise), places, axis=1, mode="clip")
        return layers.token_losses(self._project(x), targets["labels"], self.output_tokens)

    def _read(self, text: Mapping[str, jax.Array], noise: Noise | None) -> jax.Array:
        noise = noise and noise.fork(0, text["examples"])
        slots = jnp.arange(text["tokens"].shape[1])
        visible = layers.same_segment(text["segments"], text["segments"])
        x, rotation = self._embed(text["tokens"], text["positions"])
        view = rotation, visible & (slots[:, None] >= slots), token_numbers(text, noise)
        return run_layers(
            self.layers,
            Dropout(noise)(x),
            lambda number: (*view, noise and noise.fork(number)),
            np.arange(len(self.layers)),
            self.numerics.remat,
        )

    def prefill(
        self,
        inputs: Int[Array, "batch length"],
        lengths: Int[Array, " batch"],
        outputs: int,
        packed: tuple[int, int] | None = None,
    ) -> Cache:
        """Reads all but each row's last token. That is the first step's, so no logits are made."""
        longest = inputs.shape[1]
        chunk = min(CHUNK, longest)
        inputs = jnp.pad(inputs, ((0, 0), (0, -longest % chunk)))
        read = jnp.maximum(lengths - 1, 0)

        def read_chunk(number: jax.Array, memories: list[KeysAndValues]) -> list[KeysAndValues]:
            start, extended = number * chunk, []
            tokens = jax.lax.dynamic_slice_in_dim(inputs, start, chunk, 1)
            x, rotation = self._embed(tokens, start + jnp.arange(chunk)[None])
            for layer, memory in zip(self.layers, memories, strict=True):
                x, memory = _prefill(layer, x, rotation, start, memory)
                extended.append(memory)
            return extended

        (rows, length), shape, numerics = inputs.shape, self.shape, self.numerics
        zeros = jnp.zeros((rows, shape.kv_heads, length, shape.head_width), numerics.dtype)
        zeros = constrain(zeros, "batch", "heads", None, None)
        chunks = -(-read.max() // chunk)
        memories = jax.lax.fori_loop(0, chunks, read_chunk, [(zeros.mT, zeros)] * shape.layers)
        past = empty(
            rows, shape.kv_heads, outputs, shape.head_width, numerics.dtype, numerics.paging
        )
        return Cache([part(memory, 0, longest) for memory in memories], read, [past] * shape.layers)

    def opening(self, inputs: np.ndarray) -> int:
        return int(inputs[-1])

    def step(
        self,
        cache: Cache,
        tokens: Int[Array, "rows length"],
        start: Int[Array, " batch"],
        slots: Slots | None = None,
    ) -> tuple[Cache, Float[Array, "rows length vocab"]]:
        positions = start[:, None] + jnp.arange((slots.sources if slots else tokens).shape[-1])
        read = jnp.repeat(cache.read, len(start) // len(cache.read))
        x, rotation = self._embed(tokens, read[:, None] + positions, slots)
        visible = jnp.arange(cache.inputs[0][1].shape[2]) < cache.read[:, None]
        at, past = Written(rotation, positions, visible, slots), []
        for layer, inputs, old in zip(self.layers, cache.inputs, cache.past, strict=True):
            x, new = _step(layer, x, at, inputs, old)
            past.append(new)
        return cache._replace(past=past), self.by_id(self._project(x))

    def _embed(
        self, tokens: jax.Array, positions: jax.Array, slots: Slots | None = None
    ) -> tuple[jax.Array, Rotation | None]:
        x = self.embed(tokens, prompted=True)
        if self.shape.positions == "learned":
            places = jnp.take(self.positions[...], positions, 0, mode="clip")
            return x + pack(slots, places).astype(x.dtype), None
        angles = positions[:, None, :, None].astype(jnp.float32) * frequencies(self.shape)
        return x, Rotation(jnp.cos(angles), jnp.sin(angles))

    def _project(self, x: jax.Array) -> jax.Array:
        x = self.norm(x) * (self.width**-0.5 if self.shape.scaled_logits else 1)
        return self.project(x, None if self.shape.tied_embeddings else self.output)
