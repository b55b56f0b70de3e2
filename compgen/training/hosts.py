"""Joining the other hosts of a job, and agreeing with them."""

import faulthandler
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from compgen.errors import UserError
from compgen.training.allocator import keep_freed_memory

logger = logging.getLogger(__name__)


def _setting(name: str, default: int | None = None) -> int:
    text = os.environ.get(f"COMPGEN_{name}", str(default))
    if not text.isdigit():
        raise UserError(f"The environment variable COMPGEN_{name} must be set to a whole number.")
    return int(text)


def start() -> None:
    """Joins the cluster, if the environment names one. Nothing may have used a device before."""
    keep_freed_memory()
    coordinator = os.environ.get("COMPGEN_COORDINATOR")
    if coordinator and not jax.distributed.is_initialized():
        count, index = _setting("NUM_PROCESSES"), _setting("PROCESS_ID")
        patience = _setting("JOIN_SECONDS", 300)
        logger.info(
            "Process %d waits up to %d s for all %d to reach %s. Each host must run this command.",
            *(index, patience, count, coordinator),
        )
        is_loopback = coordinator.startswith(("127.", "localhost:", "[::1]"))
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator if is_loopback else None,
            initialization_timeout=patience,
            heartbeat_timeout_seconds=_setting("HEARTBEAT_SECONDS", 100),
        )
        if threading.current_thread() is threading.main_thread():
            # JAX has taken SIGTERM, and would swallow one that came before the training loop.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _check_devices()


def _check_devices() -> None:
    """JAX falls back on the CPU when a TPU is locked or missing, and would train there for days."""
    platform = os.environ.get("COMPGEN_EXPECT_PLATFORM") or jax.default_backend()
    count = _setting("EXPECT_DEVICES", jax.device_count())
    if (platform, count) != (jax.default_backend(), jax.device_count()):
        raise UserError(
            f"This job needs {count} {platform} devices, and JAX finds {jax.device_count()} of "
            f"the kind {jax.default_backend()}. Another process may hold them, or this JAX may "
            "lack their support."
        )


def is_leader() -> bool:
    """Whether this host is the one that writes logs and results."""
    return jax.process_index() == 0


def highest(value: int) -> int:
    """The highest of all hosts' values. It waits for them."""
    if jax.process_count() == 1:
        return value
    with jax.transfer_guard("allow"):
        return int(multihost_utils.process_allgather(np.int32(value)).max())


def on_leader(action: Callable[[], Any]) -> None:
    """Does something once every host is here, on one host; if that fails, all fail."""
    highest(0)
    try:
        if is_leader():
            action()
    except Exception:
        highest(1)
        raise
    if highest(0):
        raise UserError("The first host stopped. Its log says why.")


def alive() -> None:
    """Notes progress. With none for too long, a host of a cluster prints its stack and exits.

    A collective has no timeout of its own, so one stuck host would hold all the others for ever.
    """
    if jax.process_count() > 1 and sys.__stderr__:
        seconds = _setting("STALL_SECONDS", 3600)
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__)


def finished() -> None:
    if jax.process_count() > 1:
        faulthandler.cancel_dump_traceback_later()
