"""Settings of the processor and the C library that decide how fast a CPU trains."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator

from repro.core.lazy import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_USUAL_MMAP_MAX = 2**16
_OMP_PAUSE_SOFT = 1


def _call_if_loaded(function: str, *arguments: int) -> None:
    if sys.platform == "linux" and hasattr(libraries := ctypes.CDLL(None), function):
        getattr(libraries, function)(*arguments)


def keep_freed_memory() -> None:
    """From now on, make glibc reuse freed blocks of up to 32 MiB, which is its limit."""
    _call_if_loaded("mallopt", _M_MMAP_THRESHOLD, 2**25)
    _call_if_loaded("mallopt", _M_TRIM_THRESHOLD, 2**31 - 1)


@contextlib.contextmanager
def freed_memory_kept() -> Iterator[None]:
    """Within the block, keep glibc from returning freed memory to the system.

    Otherwise every step faults the pages of large blocks in again. Raising glibc's threshold is not
    enough: it ends at 32 MiB, the size of one WRN-16-4 map.
    """
    keep_freed_memory()
    _call_if_loaded("mallopt", _M_MMAP_MAX, 0)
    try:
        yield
    finally:
        _call_if_loaded("mallopt", _M_MMAP_MAX, _USUAL_MMAP_MAX)


def _set_flushing(flush: bool) -> None:
    torch.set_flush_denormal(flush)
    # torch sets the flag in the calling thread alone. GNU OpenMP's threads copy it only when they
    # start, so they are ended here; other platforms' OpenMP copies it for every parallel region.
    _call_if_loaded("omp_pause_resource_all", _OMP_PAUSE_SOFT)


@contextlib.contextmanager
def denormals_flushed() -> Iterator[None]:
    """Within the block, round denormal numbers to zero.

    Weight decay takes unused weights below 1e-38, where Intel's CPUs are ten times slower.
    """
    was_flushing = sys.float_info.min / 2 == 0
    _set_flushing(True)
    try:
        yield
    finally:
        _set_flushing(was_flushing)
