"""Says what to change when a device runs out of memory."""

import contextlib
from collections.abc import Iterator

import jax

from compgen.errors import OutOfMemory


@contextlib.contextmanager
def explained(activity: str, tokens: int, runs: int = 1) -> Iterator[None]:
    """`tokens` is how many a device takes at once, and `runs` how many train together."""
    try:
        yield
    # A transfer to a full device raises ValueError.
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not any(sign in str(error) for sign in ("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY")):
            raise
        fewer = f", train fewer than these {runs} runs together" * (runs > 1)
        raise OutOfMemory(
            f"The device ran out of memory in {activity}. Lower Mesh.micro_batch_tokens, as with "
            f"--gin.Mesh.micro_batch_tokens={max(tokens // 2, 1)}{fewer}, or stop other programs "
            "that use the device."
        ) from None
