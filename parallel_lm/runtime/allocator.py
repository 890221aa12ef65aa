"""How the process manages its memory."""

import atexit
import ctypes
import gc
import platform

from parallel_lm.runtime.accelerators import computes_on_cpu

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h.
_NEVER = -1  # No other threshold can be over 2 GiB, which one step of a 135M model frees.


def reuse_freed_memory() -> None:
    """glibc hands a CPU step's buffers back to the kernel and faults them in again at the next,
    which costs a small model a quarter of its speed. Call this before any thread starts.

    An accelerator's host is left alone: its many threads would wait for each other in one arena.
    """
    if platform.libc_ver()[0] == "glibc" and computes_on_cpu():
        for option, value in ((_TRIM_THRESHOLD, _NEVER), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """Hands back what a finished piece of work has used, since other processes may need it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def collect_garbage_seldom() -> None:
    """Imports and tracing make millions of objects that stay. Going through them again and again,
    and once more at exit, would cost every command seconds."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
