"""How long tasks will take here, from a few timed steps of each network."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable

from repro.data.catalog import DataSpec
from repro.data.splits import Split, TextSplit
from repro.lazy import torch
from repro.models import build_model, has_mixed_precision
from repro.runs.plan import Task
from repro.training.device import resolve_device, synchronise, tuned_for
from repro.training.graphs import WARM_UP_STEPS
from repro.training.inference import apply, place
from repro.training.loop import Step
from repro.training.optimisers import build_optimiser

OVERHEAD_SECONDS = 0.3  # loading, scoring and writing
TYPICAL_TOKENS = 85  # of a comment


def _fastest(work: Callable[[], object], device: torch.device) -> float:
    """Seconds for one call, once warm."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < WARM_UP_STEPS + 4 and sum(times) < 1):
        started = time.perf_counter()
        work()
        synchronise(device)
        times.append(time.perf_counter() - started)
    return min(times)


@functools.cache
def _seconds_per_row(
    model: str, data: DataSpec, device_name: str, threads: int | None
) -> tuple[float, float]:
    """To train on a row and to predict one. Blank rows stand in, so no data is needed."""
    device = resolve_device(device_name)
    rows = 128 if device.type != "cpu" or model == "lenet" else 4 if data.is_text else 32
    labels = torch.zeros(rows, dtype=torch.int64, device=device)
    with tuned_for(device, threads):
        if data.is_text:
            from repro.models.distilbert import DistilBertClassifier

            network: torch.nn.Module = DistilBertClassifier.untrained(data.classes)
            tokens = labels.new_ones(rows, min(TYPICAL_TOKENS, data.max_tokens))
            split: Split = TextSplit(data.train, tokens, labels)
        else:
            network = build_model(model, 0.0, data)
            pixels = torch.zeros(rows, *data.image_shape, dtype=torch.uint8, device=device)
            split = Split(data.train, pixels, labels, data.augments)
        optimiser = build_optimiser("adam", place(network, device), 0.0)
        step = Step(network, optimiser, split, has_mixed_precision(model), graphed=model == "lenet")
        (batch,) = split.in_order(rows)
        training = _fastest(lambda: step(batch, {"lr": 0.0}), device)
        return training / rows, _fastest(lambda: apply(network.eval(), split), device) / rows


def estimate(task: Task, device: str = "auto", threads: int | None = None) -> float:
    """Seconds for one worker, usually right to a factor of two."""
    data, work = task.spec.data, task.spec.method.work(task.spec.data)
    training, inference = _seconds_per_row(task.spec.architecture[0], data, device, threads)
    rows = sum((part.stop or part.source.rows) - part.start for part in task.eval_sets)
    seconds = OVERHEAD_SECONDS + work.passes * rows * inference
    return seconds + task.fits * (work.trained_rows * training + work.inferred_rows * inference)
