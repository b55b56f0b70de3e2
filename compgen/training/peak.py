"""The speed against which a run's utilisation is given."""

import functools
import time

import jax
import jax.numpy as jnp


@functools.cache
def matrix_flops(dtype: str) -> float:
    """Operations a second in a large matrix product on one device here: the best of a few."""
    device = jax.local_devices()[0]
    size = 1024 if device.platform == "cpu" else 8192
    matrix = jnp.full((size, size), 0.1, dtype, device=device)
    product, seconds = jax.jit(jnp.matmul), []
    for _ in range(12):
        started = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
