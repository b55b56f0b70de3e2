"""Prompt tuning (Lester et al., 2021) for T5X, which has none. `gin/t5x/` puts it together.

This module needs T5X, and nothing else in compgen imports it.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct, traverse_util
from flax.core import freeze, unfreeze
from flax.linen import partitioning
from t5x import optimizers, state_utils
from t5x.examples.t5 import network

# Its place among the parameters. `cgen eval` looks for it there.
_PROMPT = "prompt"


class _Prompt(nn.Module):
    """Embeds tokens whose first `length` only hold the prompt's place."""

    embed: nn.Module
    length: int
    width: int

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        # Zeros until `seeded_trainer` fills it. T5X knows this axis name, and never shards it.
        shape, axes = (self.length, self.width), ("relpos_buckets", "embed")
        prompt = partitioning.param_with_axes(
            "embedding", nn.initializers.zeros, shape, jnp.float32, axes=axes
        )
        inputs = self.embed(tokens[:, self.length :])
        prompts = jnp.broadcast_to(prompt.astype(inputs.dtype), (len(inputs), *shape))
        return jnp.concatenate([prompts, inputs], axis=1)


class PromptedTransformer(network.Transformer):
    """T5X's T5 with `length` learned vectors before the encoder's input."""

    length: int = 100

    def setup(self) -> None:
        config = self.config
        # As the parent makes it. The parent's setup can't be used, for it makes the encoder too.
        self.shared_embedding = network.layers.Embed(
            config.vocab_size,
            config.emb_dim,
            dtype=config.dtype,
            attend_dtype=jnp.float32,
            embedding_init=nn.initializers.normal(1.0),
            one_hot=True,
            name="token_embedder",
        )
        self.prompt = _Prompt(self.shared_embedding, self.length, config.emb_dim)
        self.encoder = network.Encoder(config, self.prompt)
        self.decoder = network.Decoder(config, self.shared_embedding)

    def _with_room(self, tokens: jax.Array) -> jax.Array:
        """T5X makes its masks from the tokens, so the prompt's must not look like padding."""
        return jnp.pad(tokens, ((0, 0), (self.length, 0)), constant_values=1)

    def encode(
        self,
        encoder_input_tokens: jax.Array,
        encoder_segment_ids: jax.Array | None = None,
        enable_dropout: bool = True,
    ) -> jax.Array:
        if encoder_segment_ids is not None:
            raise ValueError("Each example needs its own prompt: set DatasetConfig.pack = False.")
        return super().encode(self._with_room(encoder_input_tokens), None, enable_dropout)

    def decode(
        self, encoded: jax.Array, encoder_input_tokens: jax.Array, *args: Any, **kwargs: Any
    ) -> jax.Array:
        return super().decode(encoded, self._with_room(encoder_input_tokens), *args, **kwargs)


@struct.dataclass
class _Rate:
    learning_rate: float | None = None


class _Frozen(optimizers.OptimizerDef):
    """Changes nothing. Its state is a zero for each array: T5X can't resume with a None there."""

    def init_state(self, params: Any) -> optimizers.OptimizerState:
        zeros = jax.tree.map(lambda _: jnp.zeros(1), params)
        return optimizers.OptimizerState(jnp.int32(0), zeros)

    def apply_gradient(self, hyper_params: _Rate, params: Any, state: Any, grads: Any) -> Any:
        return params, state


def prompt_only(optimizer: optimizers.OptimizerDef) -> optimizers.MultiOptimizer:
    """Trains the prompt with `optimizer`, and nothing else."""
    prompt = traverse_util.ModelParamTraversal(lambda path, _: _PROMPT in path)
    rest = traverse_util.ModelParamTraversal(lambda path, _: _PROMPT not in path)
    return optimizers.MultiOptimizer([(prompt, optimizer), (rest, _Frozen(_Rate()))])


def pretrained_weights(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], *, is_resuming: bool = False
) -> Mapping[str, Any]:
    """Takes the weights and the step from the initial checkpoint, and no optimizer state.

    T5X fills in whatever is missing at random, which is right for the prompt alone.
    """
    if is_resuming:
        return stored
    have, need = (state_utils.flatten_state_dict(x["target"]) for x in (stored, wanted))
    if missing := sorted(name for name in need.keys() - have.keys() if _PROMPT not in name):
        raise ValueError(f"The initial checkpoint has no {missing[0]}. Is it of another model?")
    return {"target": stored["target"], "state": {"step": stored["state"]["step"]}}


def seeded_trainer(
    *,
    train_state: Any,
    trainer_cls: Callable[..., Any],
    tokens: int = 5000,
    seed: int = 0,
    **arguments: Any,
) -> Any:
    """A trainer whose prompt, if it is new, starts as embeddings of the commonest `tokens`.

    An initializer can't do this, since T5X runs those before it restores the embeddings.
    """
    params = unfreeze(train_state.params)
    prompt, table = params[_PROMPT]["embedding"], params["token_embedder"]["embedding"]
    pool, length = min(tokens, len(table)), len(prompt)
    ids = np.random.default_rng(seed).choice(pool, length, replace=length > pool)
    fill = jax.jit(
        lambda old, table: jnp.where(old.any(), old, table[ids]), out_shardings=prompt.sharding
    )
    params[_PROMPT]["embedding"] = fill(prompt, table)
    return trainer_cls(train_state=train_state.replace_params(freeze(params)), **arguments)
