"""Figures of what happened inside a fit, from the notes in its record."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from repro.posterior import prior
from repro.report.export import Text
from repro.report.figures.canvas import (
    Figure,
    colour,
    legend,
    line_styles,
    mean_curve,
    panels,
    per_dataset,
    plain_log_ticks,
    styled,
)
from repro.report.prose import NOT_IN_PROFILE, protocol, title
from repro.runs.results import Results
from repro.runs.variant_names import variant_name
from repro.runs.vocabulary import label_of

BANDS = "Bands are ± one standard error over seeds."


def _with_note(results: Results, note: str) -> list[tuple[Results, list[Any], dict[str, Any]]]:
    """Each run that has the note, the note of each of its seeds, and its line's style."""
    runs = [run for run in results.by_run() if note in run.first.record.notes]
    return [
        (run, [result.record.notes[note] for result in run], style)
        for run, style in zip(runs, line_styles(runs), strict=True)
    ]


@per_dataset
def learning_curves(results: Results) -> Figure | None:
    """Training loss and validation accuracy after each epoch."""
    if not (found := _with_note(results, "curve")):
        return None
    left, right = panels(2)
    for run, curves, style in found:
        epochs = np.arange(1, len(curves[0]["loss"]) + 1)
        style["marker"] = style["marker"] if len(epochs) < 12 else None
        mean_curve(left, epochs, [curve["loss"] for curve in curves], label_of(run.first), **style)
        accuracies = 100 * np.array([curve["accuracy"] for curve in curves])
        mean_curve(right, epochs, accuracies, label_of(run.first), **style)
    left.set(xlabel="epoch", ylabel="training loss (nats)")
    right.set(xlabel="epoch", ylabel="validation accuracy (%)")
    legend(left)
    return Figure(left.figure, "Training loss and validation accuracy against the epoch.", BANDS)


@per_dataset
def prior_search(results: Results) -> Figure | None:
    """Validation NLL across the grid of priors, and where the marginal likelihood lands."""
    searched = Results(r for r in results if r.spec.settings.get("prior_precision") == "grid")
    if not (found := _with_note(searched, "validation_nll")):
        return None
    (axes,) = panels()
    for run, curves, style in found:
        grid = np.logspace(*prior.GRID_EXPONENTS, len(curves[0]))
        mean_curve(axes, grid, curves, label_of(run.first), **style | {"marker": None})
    for run, chosen, style in _with_note(results, "prior_precision"):
        if run.first.spec.settings["prior_precision"] == "marglik":
            label = f"{label_of(run.first)}: marginal likelihood"
            axes.axvline(np.median(chosen), color=style["color"], linestyle=":", label=label)
    axes.set(xscale="log", yscale="log", xlabel="prior precision", ylabel="validation NLL (nats)")
    for axis in (axes.xaxis, axes.yaxis):
        plain_log_ticks(axis)
    legend(axes, 2)
    return Figure(axes.figure, "Validation NLL against the prior precision.", BANDS)


@styled
def drop_against_loss(
    results: Results, pretrained: Results | None = None, costly: Results | None = None
) -> Figure | Text:
    """How far LA* lowers OOD confidence, against how well its network fits the training set.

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
        caption += f" Pretrained, at their loss after training: {protocol(pretrained)}"
    axes.set(
        xscale="log",
        xlabel="training loss in the last epoch (nats)",
        ylabel="drop in OOD confidence (points)",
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


@per_dataset
def monte_carlo_error(results: Results) -> Figure | None:
    """MC Dropout's error against the number of passes T, beside 1/√T."""
    if not (found := _with_note(results, "convergence")):
        return None
    (axes,) = panels()
    run, curves, style = found[0]
    passes, errors = np.array(curves[0]["passes"]), 100 * np.array([c["error"] for c in curves])
    mean_curve(axes, passes, errors, run.first.spec.method.label, **style)
    axes.plot(passes, errors[:, 0].mean() / np.sqrt(passes), "k:", label="1/√T")
    axes.set(xscale="log", yscale="log", xlabel="passes T", ylabel="RMS error (points)")
    for axis in (axes.xaxis, axes.yaxis):
        plain_log_ticks(axis)
    legend(axes)
    caption = f"The Monte Carlo error of a class probability, on validation images. {BANDS}"
    return Figure(axes.figure, "Monte Carlo error against passes, on logarithmic axes.", caption)


@per_dataset
def swag_trajectory(results: Results) -> Figure | None:
    """The first seed's snapshots along their two main directions, with their Gaussian."""
    if not (found := _with_note(results, "trajectory")):
        return None
    (axes,) = panels(height=3.8)
    run, paths, _ = found[0]
    points = np.array(paths[0])
    axes.plot(*points.T, "o-", color=colour("swa"), linewidth=0.8, label="snapshots")
    axes.plot(*points[0], "ks", label="first snapshot")
    axes.plot(0, 0, "k+", markersize=12, label="mean")
    for sigmas in (1, 2):
        width, height = 2 * sigmas * points.std(0)
        label = "1 and 2 standard deviations" if sigmas == 1 else None
        axes.add_patch(
            Ellipse((0, 0), width, height, color=colour("swag"), alpha=0.15, label=label)
        )
    axes.set(xlabel="first principal direction", ylabel="second principal direction")
    axes.autoscale()
    legend(axes)
    alt = "SGD's path through weight space, inside two concentric ellipses."
    return Figure(axes.figure, alt, f"Seed {run.first.seed}, in units of distance in weight space.")


@per_dataset
def smallest_eigenvalue(results: Results) -> Figure | None:
    """How far below zero rounding takes the GGN's smallest eigenvalue, as rows are added."""
    if not (found := _with_note(results, "findings")):
        return None
    (axes,) = panels(height=3.6)
    findings = found[0][1]
    rows = [finding["rows"] for finding in findings[0]]
    for field, label, method, marker in (
        ("smallest_float32", "summed in float32", "mc_dropout", "o"),
        ("smallest_float64", "summed in float64", "la_star", "s"),
    ):
        depths = [[max(-finding[field], 1e-16) for finding in seed] for seed in findings]
        mean_curve(axes, rows, depths, label, color=colour(method), marker=marker)
    axes.axhline(23, color="black", linestyle=":", label="the released prior precision")
    axes.margins(y=0.1)
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="rows",
        ylabel="rounding error: depth of the\nsmallest eigenvalue below zero",
    )
    for axis in (axes.xaxis, axes.yaxis):
        plain_log_ticks(axis)
    legend(axes, 3)
    caption = f"A Cholesky factorisation fails for a prior precision below the curve. {BANDS}"
    return Figure(
        axes.figure, "The smallest eigenvalue against rows, in float32 and float64.", caption
    )
