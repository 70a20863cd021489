"""The Laplace chapter: the search for a prior, and the effect against the network's fit."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from repro.posterior import prior
from repro.report.export import Text
from repro.report.figures.canvas import (
    BANDS,
    Figure,
    colour,
    legend,
    mean_curve,
    panels,
    per_dataset,
    plain_log_ticks,
    styled,
)
from repro.report.figures.diagnostics import with_note
from repro.report.prose import NOT_IN_PROFILE, protocol, title
from repro.runs.results import Results
from repro.runs.variant_names import variant_name

_CHOICES = {
    "marglik": ("o", "chosen by the marginal likelihood"),
    "grid": ("D", "chosen by the grid search: the lowest NLL"),
}
_MARKED: dict[str, Any] = {"markersize": 8, "markeredgecolor": "black", "zorder": 3}


@per_dataset
def prior_search(results: Results) -> Figure | None:
    """Draw validation NLL across the grid of priors, with the choices of both tuning methods."""
    searched = Results(r for r in results if r.spec.settings.get("prior_precision") == "grid")
    if not (found := with_note(searched, "validation_nll")):
        return None
    (axes,) = panels(height=3.6)
    for (run, curves, style), dashes in zip(found, itertools.cycle(("--", "-")), strict=False):
        method, grid = run.first.spec.method, np.logspace(*prior.GRID_EXPONENTS, len(curves[0]))
        mean_curve(axes, grid, curves, method.label, color=style["color"], linestyle=dashes)
        for other, chosen, _ in with_note(results, "prior_precision"):
            tuning = other.first.spec.settings["prior_precision"]
            if other.first.spec.method.name == method.name and tuning in _CHOICES:
                precision = np.median(chosen)
                loss = np.exp(
                    np.interp(np.log(precision), np.log(grid), np.log(np.mean(curves, 0)))
                )
                axes.plot(precision, loss, _CHOICES[tuning][0], color=style["color"], **_MARKED)
    for marker, label in _CHOICES.values():
        axes.plot([], [], marker, color="white", label=label, **_MARKED)
    axes.set(xscale="log", yscale="log", xlabel="prior precision", ylabel="validation NLL (nats)")
    for axis in (axes.xaxis, axes.yaxis):
        plain_log_ticks(axis)
    legend(axes, 2)
    caption = "Each marker is the median of the seeds' choices."
    return Figure(axes.figure, "Validation NLL against the prior precision.", caption, spread=BANDS)


@styled
def drop_against_loss(
    results: Results, pretrained: Results | None = None, costly: Results | None = None
) -> Figure | Text:
    """Draw how far LA* lowers OOD confidence, against its network's training loss.

    `pretrained` adds networks that came without a training curve, at their loss after training.
    `costly` adds another profile's networks, where they are not among the results already.
    """
    if not results.select("la_star"):
        return Text([NOT_IN_PROFILE])
    (axes,) = panels(height=3.6)
    shown = {result.spec.key for result in results}
    further = Results(result for result in costly or () if result.spec.key not in shown)
    further = further if further.select("la_star") else Results()
    parts = [*results.by_dataset(), *further.by_dataset()]
    for part, marker, fill in zip(parts, "oss", (None, "white", None), strict=False):
        points = [
            (
                result.lineage[result.spec.parents[0].key].notes["curve"]["loss"][-1],
                part.values(result.run.replace("la_star", "map"), "confidence")[result.seed]
                - part.values(result.run, "confidence")[result.seed],
            )
            for result in part
            if result.spec.method.name == "la_star"
        ]
        losses, drops = np.array(points).T
        label = title(part.select("la_star") or part)
        axes.plot(losses, 100 * drops, marker, color=colour("la_star"), mfc=fill, label=label)
    caption = f"Each point is one network. {protocol(results)}"
    if further:
        caption += f" {protocol(further)}"
    if pretrained:
        _mark_pretrained(axes, pretrained)
        caption += (
            f" The pretrained networks are at their loss after training. {protocol(pretrained)}"
        )
    axes.set(
        xscale="log",
        xlabel="training loss in the last epoch (nats)",
        ylabel="drop in OOD confidence\n(points)",
    )
    plain_log_ticks(axes.xaxis)
    legend(axes)
    alt = "The drop in OOD confidence from MAP to LA*, against the network's training loss."
    return Figure(axes.figure, alt, caption)


def _mark_pretrained(axes: Axes, results: Results) -> None:
    runs = {result.spec.key: result.run for result in results}
    points = {
        runs[result.spec.parents[0].key]: result
        for result in results
        if result.spec.method.name == "la_star" and result.run.endswith("-probit")
    }
    for (plain, result), marker in zip(points.items(), itertools.cycle("^D")):
        before, after = (results.values(r, "confidence")[result.seed] for r in (plain, result.run))
        label = f"{result.spec.data.title}, {variant_name('map', plain.partition('/')[2])}"
        loss = result.record.notes["training_nll"]
        axes.plot(loss, 100 * (before - after), marker, color=colour("swag"), label=label)
