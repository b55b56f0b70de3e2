"""The optimizers and their schedules, from Optax."""

import dataclasses
from typing import Literal, Self

import jax
import jax.numpy as jnp
import optax

from compgen.errors import UserError, at_least


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """The learning rate rises for `warmup_steps`, then is constant or falls to 0 at `decay_steps`.

    Left out, a linear schedule ends with the run and warms up for 5% of it, and a constant one
    does not warm up. An "inverse_sqrt" one falls with the root of the step, and an "exponential"
    one halves every `decay_steps`. A step shrinks each matrix by `weight_decay` times the rate.
    """

    name: Literal["adamw", "adafactor"] = "adamw"
    learning_rate: float = 2e-3
    schedule: Literal["linear", "constant", "inverse_sqrt", "exponential"] = "linear"
    warmup_steps: int | None = None
    decay_steps: int | None = None
    clip_norm: float | None = 1.0
    weight_decay: float = 0.0
    # Adafactor's: whether a step is relative to the size of the parameter, as in T5X.
    parameter_scaling: bool = True

    def __post_init__(self) -> None:
        at_least(0, self, "learning_rate", "warmup_steps", "decay_steps", "weight_decay")
        at_least(1e-9, self, "clip_norm")
        for schedule, field in ("inverse_sqrt", "warmup_steps"), ("exponential", "decay_steps"):
            if self.schedule == schedule and not getattr(self, field):
                raise UserError(f"The schedule {schedule!r} needs Optimizer.{field}.")

    def for_steps(self, steps: int) -> Self:
        """With the schedule's defaults filled in for a run of this length."""
        if self.schedule == "exponential":
            return dataclasses.replace(self, warmup_steps=self.warmup_steps or 0)
        decay = None
        if self.schedule == "linear":
            decay = steps if self.decay_steps is None else self.decay_steps
            if decay < steps:
                raise UserError(
                    f"The learning rate would be 0 from step {decay} (Optimizer.decay_steps) of "
                    f"{steps}. Train for fewer steps, or use Optimizer.schedule='constant'."
                )
        warmup = (decay or 0) // 20 if self.warmup_steps is None else self.warmup_steps
        return dataclasses.replace(self, warmup_steps=warmup, decay_steps=decay)

    @property
    def slots(self) -> int:
        """How many arrays as large as the weights it keeps."""
        return 2 if self.name == "adamw" else 0

    def rate(self) -> optax.Schedule:
        """The learning rate after a number of steps. No step is made at a rate of 0."""
        peak, warmup = self.learning_rate, self.warmup_steps or 0
        rise = optax.linear_schedule(peak / (warmup + 1), peak, max(warmup, 1))
        rest = optax.constant_schedule(peak)
        if self.schedule == "inverse_sqrt":
            return lambda step: rise(step) * jnp.sqrt(warmup / jnp.maximum(step, warmup))
        if self.schedule == "exponential" and self.decay_steps:
            rest = optax.exponential_decay(peak, self.decay_steps, 0.5)
        elif self.decay_steps:
            rest = optax.linear_schedule(peak, 0.0, max(self.decay_steps - warmup, 1))
        return optax.join_schedules([rise, rest], [warmup])

    def clipping(self, norm: jax.Array) -> jax.Array | float:
        """What to multiply gradients of this global norm by.

        As a scalar it fuses into the update, where Optax's clipping copies every gradient.
        """
        return self.clip_norm / jnp.maximum(norm, self.clip_norm) if self.clip_norm else 1.0

    def build(self) -> optax.GradientTransformation:
        """All but the clipping."""
        if self.name == "adamw":
            scale = optax.scale_by_adam()
        else:
            # It gives a step downhill, and the stages below expect a gradient.
            adafactor = optax.adafactor(multiply_by_parameter_scale=self.parameter_scaling)
            scale = optax.chain(adafactor, optax.scale(-1.0))
        stages = [scale]
        if self.weight_decay:
            stages.append(
                optax.add_decayed_weights(
                    self.weight_decay, lambda weights: {n: w.ndim > 1 for n, w in weights.items()}
                )
            )
        return optax.chain(*stages, optax.scale_by_learning_rate(self.rate()))
