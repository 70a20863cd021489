"""Dummy rows and a stopwatch. Times do not depend on the pixels, so no data set is needed."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

from repro.core.lazy import torch
from repro.data.catalog import DataSpec, EvalSet
from repro.data.splits import Split
from repro.methods.run import Run
from repro.methods.spec import Spec
from repro.runs.study import Study


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def seconds_per_call(work: Callable[[], object], at_least: float = 2.0) -> float:
    """The mean time of as many calls as fill `at_least` seconds, since one short call is noisy."""
    times = [seconds(work)]
    while sum(times) < at_least:
        times.append(seconds(work))
    return statistics.fmean(times)


def race(
    baseline: Callable[[], object], ours: Callable[[], object], repeats: int
) -> dict[str, Any]:
    """The seconds of each repeat of both sides, which take turns so that a slow spell hits both."""
    times = [(seconds(baseline), seconds(ours)) for _ in range(repeats)]
    return {"baseline": [pair[0] for pair in times], "ours": [pair[1] for pair in times]}


def random_split(data: DataSpec, part: EvalSet, rows: int) -> Split:
    generator = torch.Generator().manual_seed(rows)
    pixels = torch.randint(256, (rows, *data.image_shape), dtype=torch.uint8, generator=generator)
    labels = torch.randint(data.classes, (rows,), generator=generator)
    return Split(part, pixels, labels, data.augments and part.role == "train")


def spec_of(dataset: str, run: str, profile: str = "published", **overrides: Any) -> Spec:
    study = Study(profile, datasets=dataset, overrides=overrides)
    return study.requests_for(dataset, run, (0,), [], {})[0].spec


def unfitted(spec: Spec, parents: list[Run]) -> Run:
    """An unfitted run on random pixels, outside any store."""
    run, data = Run(spec, torch.device("cpu"), parents), spec.data
    run.train = random_split(data, data.train, data.train_rows)
    run.validation = random_split(data, data.validation, data.validation_rows)
    return run


def forget_outputs(run: Run) -> None:
    """Clear a run's and its parents' cached outputs, so that the next timing pays for them."""
    run.outputs.clear()
    for parent in run.parents:
        forget_outputs(parent)
