"""How a process of ours takes memory from the system, and gives it back. Without glibc, nothing changes."""

import ctypes

_LIBC = ctypes.CDLL(None)
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names for them
_KEPT_BYTES, _LARGE_BYTES = 2**26, 2**25


def keep_freed_memory() -> None:
    """By default, an image's pages go back when it is freed. Faulting them in again takes a fifth of a decision."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
        _LIBC.mallopt(_MMAP_THRESHOLD, _LARGE_BYTES)


def release_freed_memory() -> None:
    """Also the gaps between what is still in use, which otherwise add up over a long run."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
