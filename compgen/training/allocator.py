"""Keeps glibc from handing XLA's CPU buffers back to the kernel after every step."""

import ctypes
import platform

from compgen.training import gpus

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Call before JAX starts its threads. It lasts for the process.

    By default each large buffer is mapped anew, and then faulted in page by page.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # A thread's own arena can't hold a buffer over 64 MB. With a GPU the buffers are not here, and
    # the threads that compile would queue for the one arena's lock.
    if not gpus.are_possible():
        libc.mallopt(_M_ARENA_MAX, 1)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)  # Never, since a step can free many gigabytes.


def return_freed_memory() -> None:
    """Hands back what is free now.

    A step's first buffer lies among what start-up or validation left behind. Once small objects
    have taken a little of its place, the next no longer fits, and the process would hold both.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
