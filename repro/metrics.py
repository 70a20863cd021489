"""Metrics of class probabilities. All take tensors or arrays, and return fractions."""

from repro.evaluation.metrics import *  # noqa: F403
