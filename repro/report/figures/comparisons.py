"""Figures that set methods side by side."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from typing import Any

from repro.core.errors import InputError, unknown
from repro.core.settings import Count, as_list, coerce
from repro.data.shifts import SHIFTS
from repro.report.export import Estimate
from repro.report.figures.canvas import (
    BANDS,
    ERROR_BARS,
    Figure,
    legend,
    line_styles,
    mean_curve,
    panels,
    per_dataset,
    style_of,
)
from repro.report.prose import listed
from repro.report.tables import Column, estimate, metric_and_set
from repro.runs.results import Results
from repro.runs.vocabulary import in_units, label_of, metric_name


@per_dataset
def dots(results: Results, *columns: Column, per_row: int = 3, from_zero: bool = False) -> Figure:
    """Draw each run's seeds as dots around their mean, with one panel for each metric.

    Parameters
    ----------
    results
        The runs to draw, one in each row.
    columns
        Metrics, as for `metrics_table`. By default OOD confidence, AUROC and test confidence.
    per_row
        The greatest number of panels side by side.
    from_zero
        Whether the axes start at zero, so that a small gap looks small.
    """
    pairs = [metric_and_set(c) for c in columns or ("confidence", "auroc", ("confidence", "test"))]
    runs, rows = results.by_run(), -(-len(pairs) // coerce("per_row", per_row, Count))
    labels = [textwrap.fill(label_of(run.first), 24, break_long_words=False) for run in runs]
    height = rows * (0.8 + len(runs) * (0.36 if "\n" in "".join(labels) else 0.27)) + 0.3
    grid = panels(min(per_row, len(pairs)), height, rows, sharey=True)
    for axes, (metric, eval_set) in zip(grid, pairs, strict=False):
        for place, run in enumerate(runs):
            values = results.values(run.first.run, metric, eval_set).values()
            if mean := estimate(results, run.first.run, metric, eval_set):
                style = style_of(run.first)
                seeds = [in_units(value, metric) for value in values]
                axes.scatter(seeds, [place] * len(seeds), color=style["color"], s=8, alpha=0.5)
                axes.errorbar(mean.mean, place, xerr=mean.error, capsize=3, markersize=7, **style)
        axes.set_xlabel(metric_name(metric, eval_set, unit=True))
        axes.locator_params(axis="x", nbins=4)
        if from_zero:
            axes.set_xlim(0, 1.1 * axes.get_xlim()[1])
    for axes in grid[len(pairs) :]:
        axes.set_visible(False)
    grid[0].set_yticks(range(len(runs)), labels)
    grid[0].set_ylim(len(runs) - 0.5, -0.5)
    names = listed(metric_name(*pair) for pair in pairs)
    alt = f"Dot plot of {names} for {listed(label_of(run.first) for run in runs)}."
    return Figure(
        grid[0].figure, alt, spread=f"Small dots are seeds, and markers their mean. {ERROR_BARS}"
    )


def _scatter(axes: Any, runs: list[Results], points: list[tuple[Estimate, Estimate]]) -> None:
    methods = [run.first.spec.method.name for run in runs]
    for index, (run, (x, y)) in enumerate(zip(runs, points, strict=True)):
        style = style_of(run.first)
        if repeat := methods[:index].count(methods[index]):  # variants share their method's colour
            style |= {"marker": "os^v<>Pp"[(repeat - 1) % 8], "markerfacecolor": "white"}
        axes.errorbar(
            *(x.mean, y.mean, y.error, x.error),
            label=label_of(run.first),
            linestyle="",
            markersize=8,
            **style,
        )
    legend(axes, 3)


@per_dataset
def trade_off(results: Results, x: Column = "accuracy", y: Column = "confidence") -> Figure | None:
    """Draw one metric against another, with a point at each run's mean over seeds.

    Parameters
    ----------
    results
        The runs to draw. Those that lack either metric are left out.
    x, y
        Each axis's metric, as for `metrics_table`. By default test accuracy and OOD confidence.
    """
    pairs, runs, points = [metric_and_set(x), metric_and_set(y)], [], []
    for run in results.by_run():
        across, up = (estimate(results, run.first.run, *pair) for pair in pairs)
        if across and up:
            runs.append(run)
            points.append((across, up))
    if not runs:
        return None
    (axes,) = panels(height=4.2)
    _scatter(axes, runs, points)
    names = [metric_name(*pair, unit=True) for pair in pairs]
    axes.set(xlabel=names[0], ylabel=names[1])
    return Figure(axes.figure, f"Scatter plot of {names[1]} against {names[0]}.", spread=ERROR_BARS)


def rotation_curves(results: Results, metrics: Iterable[str] | str = (), *more: str) -> Any:
    """Draw metrics against the angle by which the test images are turned, as in Figure 4.

    Parameters
    ----------
    results
        Runs that were scored on `rotated_DEGREES` sets.
    metrics, more
        One for each panel, in a list or one by one. By default accuracy, confidence, NLL and ECE.
    """
    return shift_curves(results, "rotated", metrics, *more)


@per_dataset
def shift_curves(results: Results, shift: str, *metrics: Iterable[str] | str) -> Figure:
    """Draw metrics against the level of a shift, with one curve for each run.

    Parameters
    ----------
    results
        Runs that were scored on some levels of the shift.
    shift
        `rotated`, or the name of another shift.
    metrics
        One for each panel. By default accuracy, confidence, NLL and ECE; or confidence and AUROC
        for a shift without labels.
    """
    if (known := SHIFTS.get(shift.lower())) is None:
        raise unknown("shift", shift, SHIFTS)
    usual = ("accuracy", "confidence", "nll", "ece") if known.labelled else ("confidence", "auroc")
    names, runs = [name for each in metrics for name in as_list(each)] or usual, results.by_run()
    parts = (
        part for r in results for part in r.sets if part.shift and part.shift.name == known.name
    )
    sets = dict(sorted((part.level, part.name) for part in parts))
    if known.labelled and min(sets, default=0) > 0:
        sets = {0: "test", **sets}
    rows = -(-len(names) // 2)
    grid = panels(min(2, len(names)), 0.6 + 3 * rows, rows, sharex=True)
    for axes, metric in zip(grid, names, strict=False):
        for run, style in zip(runs, line_styles(runs), strict=True):
            values = {
                x: v for x, on in sets.items() if (v := results.values(run.first.run, metric, on))
            }
            if values:
                seeds = set.intersection(*map(set, values.values()))
                curves = [[in_units(v[seed], metric) for v in values.values()] for seed in seeds]
                mean_curve(axes, list(values), curves, label_of(run.first), **style)
        if not axes.lines:
            raise InputError(
                f"These results have no {metric_name(metric)} under the shift {known.name}. "
                f'Ask for its sets with eval_sets="{known.name}", and for a metric that they have.'
            )
        axes.set(xlabel=known.axis, ylabel=metric_name(metric, unit=True))
        ticks = [min(sets)]
        for level in sets:  # labels need a seventh of the axis each
            ticks += [level] if level - ticks[-1] > (max(sets) - min(sets)) / 7 else []
        axes.set_xticks(ticks, ["none" if sets[x] == "test" else f"{x:g}" for x in ticks])
    for axes in grid[len(names) :]:
        axes.set_visible(False)
    legend(grid[0])
    alt = f"Curves of {listed(map(metric_name, names))} against {known.axis}, one per method."
    return Figure(grid[0].figure, alt, spread=BANDS)
