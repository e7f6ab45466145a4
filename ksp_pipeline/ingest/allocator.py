"""Tunes memory management for a stream of multi-megabyte buffers and of short-lived objects."""

import ctypes
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_SETTINGS = {_TRIM_THRESHOLD: 256 << 20, _MMAP_THRESHOLD: 32 << 20, _ARENA_MAX: 1}


def keep_freed_memory() -> None:
    """Left alone, glibc returns each freed reply to the kernel and faults the next one in page by
    page, and keeps a heap for every thread: a tenth more CPU, and half as much memory again.
    """
    # Other C libraries have no such function.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for parameter, value in _SETTINGS.items():
            mallopt(parameter, value)


def tune_for_reading() -> None:
    """Before Arrow and NumPy are imported: one then shares our heap, the other starts no thread."""
    keep_freed_memory()
    os.environ.update(ARROW_DEFAULT_MEMORY_POOL="system", OPENBLAS_NUM_THREADS="1")
    # Transactions leave no cycles behind, and looking for some costs a third of the time.
    gc.set_threshold(200_000)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that builds many objects and no cycles. A failure's cycles can hold a whole reply,
    so the collector is not left off.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
