"""Tunes glibc's allocator for a stream of multi-megabyte buffers.

Left alone, it returns each freed reply to the kernel and faults the next one in page by page, and
it keeps a heap for every thread: about a tenth more CPU, and half as much memory again.
"""

import ctypes

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_SETTINGS = {_TRIM_THRESHOLD: 256 << 20, _MMAP_THRESHOLD: 32 << 20, _ARENA_MAX: 1}


def keep_freed_memory() -> None:
    # Other C libraries have no such function.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for parameter, value in _SETTINGS.items():
            mallopt(parameter, value)
