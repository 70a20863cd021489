"""Replay a training step as a CUDA graph: small networks wait on Python, not on the GPU."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable

from repro.lazy import torch
from repro.training.turns import own_stream

WARM_UP_STEPS = 3  # the optimiser makes its state


class GraphedStep:
    """Calls `step(rows)` for the first few batches, and replays a recording for each size after.

    `step` must not read a value back from the device, and whatever changes between steps
    (the learning rate, say) must live in a tensor.
    """

    def __init__(self, step: Callable[[torch.Tensor], None]) -> None:
        self._step = step
        self._warm_ups: list[int] = []
        self._recordings: dict[int, tuple[torch.cuda.CUDAGraph, torch.Tensor]] = {}

    def has_recorded(self, batches: Iterable[torch.Tensor]) -> bool:
        return all(len(rows) in self._recordings for rows in batches)

    def __call__(self, rows: torch.Tensor) -> None:
        size = len(rows)
        # cuDNN picks its kernels for each new size, and cannot do that during a recording.
        if len(self._warm_ups) < WARM_UP_STEPS or size not in self._warm_ups:
            self._warm_ups.append(size)
            own_stream().wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(own_stream()):
                self._step(rows)
            torch.cuda.current_stream().wait_stream(own_stream())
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
            with torch.cuda.graph(graph, stream=own_stream(), capture_error_mode="thread_local"):
                self._step(rows)
        finally:
            gc.enable()
        return graph, rows
