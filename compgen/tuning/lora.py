"""LoRA (Hu et al., 2021): each matrix of a layer gains a product of two thin ones, which learn."""

import dataclasses
from collections.abc import Collection, Mapping

import jax
from flax import nnx

from compgen.errors import UserError, at_least
from compgen.models.layers import Linear
from compgen.models.network import LanguageModel, Weights

DOWN, UP = "lora_down", "lora_up"


@dataclasses.dataclass(frozen=True)
class Lora:
    """The product is multiplied by alpha / rank. With no `mlp`, only attention is adapted."""

    rank: int = 16
    alpha: float = 32.0
    mlp: bool = True

    def __post_init__(self) -> None:
        at_least(1, self, "rank")
        if not self.alpha > 0:
            raise UserError(f"Lora.alpha must be above 0, and is {self.alpha}.")

    @property
    def scale(self) -> float:
        return self.alpha / self.rank

    def adapt(self, model: LanguageModel) -> None:
        """Declares the thin matrices. The output layer gets none."""
        for path, module in list(nnx.iter_modules(model)):
            if isinstance(module, Linear) and "layers" in path and (self.mlp or "mlp" not in path):
                module.adapt(self.rank, self.scale)

    def merge(self, weights: Weights, adapters: Mapping[str, jax.Array]) -> None:
        """Adds each product to its matrix, one at a time, so that no second model is held."""
        for layer in layers(adapters):
            if (kernel := weights.get(f"{layer}/kernel")) is not None:
                add = jax.jit(_add, static_argnums=3, out_shardings=kernel.sharding)
                thin = adapters[f"{layer}/{DOWN}"], adapters[f"{layer}/{UP}"]
                weights[f"{layer}/kernel"] = add(kernel, *thin, self.scale)


def _add(kernel: jax.Array, down: jax.Array, up: jax.Array, scale: float) -> jax.Array:
    return kernel + scale * jax.numpy.matmul(down, up, precision="highest")


def layers(names: Collection[str]) -> list[str]:
    """The adapted layers, by their parameters' common path."""
    return [name.removesuffix(f"/{DOWN}") for name in names if name.endswith(DOWN)]


def trainable(model: LanguageModel) -> list[str]:
    return [name for name in model.parameters() if name.endswith((DOWN, UP))]
