"""TensorFlow as SeqIO needs it here: silent, and with the accelerators left to JAX.

Import it before `seqio`.
"""

import contextlib
import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Only its banner is wanted gone.

import tensorflow as tf


def _hide_accelerators() -> None:
    # With no driver, looking for a GPU writes to stderr whatever the log level.
    saved = os.dup(2)
    try:
        # RuntimeError: the user's program has put TensorFlow on a GPU, which is its choice.
        with Path(os.devnull).open("wb") as nowhere, contextlib.suppress(RuntimeError):
            os.dup2(nowhere.fileno(), 2)
            tf.config.set_visible_devices([], "GPU")
    finally:
        os.dup2(saved, 2)
        os.close(saved)


_hide_accelerators()

__all__ = ["tf"]
