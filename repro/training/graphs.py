"""Replay a training step as a CUDA graph: small networks wait on Python, not on the GPU."""

from __future__ import annotations

import gc
from collections.abc import Callable

from repro.core.lazy import torch

WARM_UP_STEPS = 3  # the optimiser makes its state, and cuDNN picks its kernels


class GraphedStep:
    """Calls `step(rows)` for the first few batches of each size, and replays a recording after.

    `step` must not read a value back from the device, and whatever changes between steps
    (the learning rate, say) must live in a tensor.
    """

    def __init__(self, step: Callable[[torch.Tensor], None]) -> None:
        self._step = step
        self._stream = torch.cuda.Stream()
        self._calls: dict[int, int] = {}
        self._recordings: dict[int, tuple[torch.cuda.CUDAGraph, torch.Tensor]] = {}

    def __call__(self, rows: torch.Tensor) -> None:
        size = len(rows)
        self._calls[size] = self._calls.get(size, 0) + 1
        if self._calls[size] <= WARM_UP_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._step(rows)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if size not in self._recordings:
            self._recordings[size] = self._record(rows.clone())
        graph, recorded_rows = self._recordings[size]
        recorded_rows.copy_(rows)
        graph.replay()

    def _record(self, rows: torch.Tensor) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
        graph = torch.cuda.CUDAGraph()
        gc.disable()  # freeing an earlier run's graph would spoil the recording
        try:
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._step(rows)
        finally:
            gc.enable()
        return graph, rows
