"""The released name of `repro.core.lazy`, which users' own methods may import."""

from repro.core.lazy import np, pd, torch

__all__ = ["np", "pd", "torch"]
