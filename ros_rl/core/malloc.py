"""Tuning of when glibc's allocator returns memory to the system. Without glibc, these functions do nothing."""

import ctypes

_LIBC = ctypes.CDLL(None)
_TRIM_THRESHOLD = -1  # M_TRIM_THRESHOLD in malloc.h
_MMAP_THRESHOLD = -3  # M_MMAP_THRESHOLD in malloc.h
_KEPT_BYTES = 2**26  # free memory that the heap may hold before it shrinks
_LARGE_BYTES = 2**25  # only larger allocations get a mapping of their own


def keep_freed_memory() -> None:
    """Make the allocator keep freed memory for reuse.

    By default an image's pages are returned when it is freed, and faulting them in again takes a fifth of the time of a
    decision.
    """
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
        _LIBC.mallopt(_MMAP_THRESHOLD, _LARGE_BYTES)


def release_freed_memory() -> None:
    """Return free pages to the system, including gaps between live allocations, which add up over a long run."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
