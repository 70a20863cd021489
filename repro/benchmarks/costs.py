"""Each method's cost, measured serially on one machine.

Networks, epochs and numbers of samples are those of the profile `paper`.

A fit runs for one epoch on a fraction of the rows, and its time is scaled up by both. Nothing is
cached: each method pays for the features that it uses. The predictions are timed after all the
fits, with the cheap methods next to MAP, so that a change in the machine's speed hits them alike.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import Any

import torch

from repro.benchmarks import plain
from repro.benchmarks.timing import (
    forget_outputs,
    random_split,
    seconds,
    seconds_per_call,
    spec_of,
    unfitted,
)
from repro.data.splits import Split
from repro.methods.run import Run
from repro.methods.spec import Spec
from repro.posterior import laplace_torch
from repro.posterior.curvature import Curvature
from repro.training.device import tuned_for

Costs = dict[str, dict[str, float]]

_BOTH = (
    "map",
    "temperature",
    "la",
    "la_star",
    "de",
    "vb",
    "csghmc",
    "swag",
    "swag/once",
    "swag/leaky",
    "mc_dropout",
)
_MNIST = (
    "swag/diag",
    "la/full",
    "la/grid",
    "la_star/grid",
    "mc_dropout/rate_medium",
    "subspace_la",
    "swag_la",
)
PREDICTED_ROWS = 10_000


def _method_costs(dataset: str, names: tuple[str, ...], shrink: int, test_rows: int) -> Costs:
    fitted: dict[tuple[Any, ...], tuple[Run, float]] = {}

    def fit(small: Spec, full: Spec) -> tuple[Run, float]:
        kind = tuple(spec.method for spec in small.lineage())  # seeds all cost the same
        if kind not in fitted:
            parents = [fit(*pair)[0] for pair in zip(small.parents, full.parents, strict=True)]
            run = unfitted(small, parents)
            forget_outputs(run)
            total = seconds(run.fit)
            epoch = sum(run.notes.get("curve", {}).get("seconds", []))
            fitted[kind] = run, shrink * (total + epoch * (full.settings.get("epochs", 1) - 1))
        return fitted[kind]

    costs, runs = {}, {}
    for name in names:
        full = spec_of(dataset, name, "paper")
        small = spec_of(dataset, name, "paper", **_shrunk(full, shrink))
        runs[name], own = fit(small, full)
        pairs = zip(small.lineage(), full.lineage(), strict=True)
        lineage = {spec.key: fit(spec, whole)[1] for spec, whole in pairs}
        costs[name] = {"training": sum(lineage.values()), "own_fit": own}
    split = random_split(full.data, full.data.test, test_rows)
    for name, run in runs.items():
        taken = seconds_per_call(functools.partial(_predict_afresh, run, split))
        costs[name]["prediction"] = taken * PREDICTED_ROWS / test_rows
    if dataset == "mnist":
        costs |= _library_costs(runs["map"], shrink)
    return costs


def _predict_afresh(run: Run, split: Split) -> None:
    for part in run.parents if run.name == "de" else [run]:  # DE's members are one object here
        forget_outputs(part)
        part.predict(split)


def _shrunk(full: Spec, shrink: int) -> dict[str, Any]:
    data = full.data
    rows = {
        "train_rows": data.train_rows // shrink,
        "validation_rows": data.validation_rows // shrink,
    }
    caps = {
        name: value // shrink
        for name in ("refresh_rows", "curvature_rows")
        if (value := full.settings.get(name))
    }
    snapshots = 12 if data.name == "mnist" else 4
    return {"data": rows, "all": {"epochs": 1, "snapshots": snapshots, **caps}}


def _library_costs(run: Run, shrink: int) -> Costs:
    """The costs of laplace-torch, used as its README shows, for the blog's claims about it."""
    train, validation = (plain.torchvision_loader(s, 512) for s in (run.train, run.validation))
    posteriors: dict[str, Any] = {}

    def fit(curvature: Curvature) -> None:
        posteriors[curvature] = laplace_torch.fit_with_library(
            plain.plain_lenet(), train, "full", curvature
        )

    times = {"full_ggn": seconds(lambda: fit("ggn")), "full_ef": seconds(lambda: fit("ef"))}
    search = seconds(
        lambda: laplace_torch.tune_with_library(posteriors["ef"], "grid", "probit", validation, 100)
    )
    times["full_ef_grid"] = times["full_ef"] + search
    return {f"library/{name}": {"own_fit": shrink * time} for name, time in times.items()}


def _measure(
    dataset: str, names: tuple[str, ...], shrink: int, test_rows: int, repeats: int
) -> Any:
    costs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tuned_for(torch.device("cpu")):
        # Imports and first calls are no part of a method's cost.
        _method_costs(dataset, ("map", "temperature", "la", "vb"), shrink * 10, 16)
        for _ in range(repeats):
            for name, quantities in _method_costs(dataset, names, shrink, test_rows).items():
                for quantity, value in quantities.items():
                    costs[name][quantity].append(value)
    return costs


ROWS = {
    "mnist": functools.partial(_measure, "mnist", _BOTH + _MNIST, 5, 4096),
    "cifar10": functools.partial(_measure, "cifar10", _BOTH, 32, 128),
}
