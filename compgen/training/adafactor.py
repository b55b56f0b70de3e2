"""Adafactor (Shazeer and Stern, 2018), with Optax's constants and state, in fewer passes.

On a large model an update costs what it reads. Here the gradients' norm comes from their rows'
sums, and no array of a weight's size is written but the weight.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

_SMALLEST_FACTORED = 128  # Of a matrix's shorter side.
_DECAY_POWER, _EPSILON, _SMALLEST_SCALE = 0.8, 1e-30, 1e-3


def squared_norm(gradient: jax.Array) -> jax.Array:
    """The compiler shares the inner sum with the update's, unless it merges the two sums here."""
    axes = _factored_axes(gradient)
    return jax.lax.optimization_barrier(jnp.square(gradient).sum(axes and axes[1])).sum()


def scale_by_adafactor(scale: Any, *, parameter_scaling: bool) -> optax.GradientTransformation:
    """It takes the gradients as if multiplied by `scale`, which is known only after their norm."""

    def update(gradients: Any, state: Any, weights: Any = None) -> tuple[Any, Any]:
        decay = 1 - jnp.float32(state.count + 1) ** -_DECAY_POWER

        def averaged(old: jax.Array, squares: jax.Array) -> jax.Array:
            return decay * old + (1 - decay) * (scale**2 * squares + _EPSILON)

        steps, rows, columns, whole = {}, dict(state.v_row), dict(state.v_col), dict(state.v)
        for name, gradient in gradients.items():
            squares = jnp.square(gradient)
            if axes := _factored_axes(gradient):
                rows[name], columns[name] = (
                    averaged(old[name], squares.sum(axis) / squares.shape[axis])
                    for old, axis in ((rows, axes[1]), (columns, axes[0]))
                )
                row = jnp.expand_dims(rows[name], axes[1])
                first = scale * jax.lax.rsqrt(row / row.mean(axes[0], keepdims=True))
                second = jnp.expand_dims(jax.lax.rsqrt(columns[name]), axes[0])
            else:
                whole[name] = averaged(whole[name], squares)
                first, second = scale, jax.lax.rsqrt(whole[name])
            size = jnp.maximum(_rms(weights[name]), _SMALLEST_SCALE) if parameter_scaling else 1
            size /= jnp.maximum(_rms(gradient * first * second), 1)
            # In another order than above, or the compiler would store that product to use it twice.
            steps[name] = gradient * (first * size) * second
        return steps, optax.FactoredState(state.count + 1, rows, columns, whole)

    return optax.GradientTransformation(optax.scale_by_factored_rms().init, update)


def _factored_axes(array: jax.Array) -> tuple[int, int] | None:
    """Returns the second longest axis and the longest, if both are long enough."""
    axes = np.argsort(array.shape).tolist()
    if len(axes) < 2 or array.shape[axes[-2]] < _SMALLEST_FACTORED:
        return None
    return axes[-2], axes[-1]


def _rms(array: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.square(array).mean())
