"""The chapter on controls: each method beside its matched temperature."""

from __future__ import annotations

from repro.claims.intervals import difference
from repro.report.export import Estimate, Table
from repro.report.figures.canvas import (
    BANDS,
    Figure,
    colour,
    legend,
    line_styles,
    mean_curve,
    panels,
    per_dataset,
    plain_log_ticks,
    style_of,
)
from repro.report.tables import (
    NOT_AVAILABLE,
    Column,
    caption,
    difference_cell,
    estimate,
    metric_and_set,
)
from repro.runs.results import OOD_MEAN, Results
from repro.runs.vocabulary import in_units, label_of, metric_name


def controls_in(results: Results) -> dict[str, str]:
    """The name of each run's matched temperature, for the runs that have one in the results."""
    runs = {result.spec.key: result.run for result in results}
    return {
        runs[result.spec.parents[1].key]: result.run
        for result in results
        if result.spec.method.name == "temperature"
        and result.spec.parents[1:]
        and result.spec.parents[1].key in runs
    }


def control_table(results: Results, *columns: Column) -> Table:
    """A table of each method minus its matched temperature, on one data set."""
    pairs, controls = list(map(metric_and_set, columns)), controls_in(results)

    def cell(run: str, metric: str, eval_set: str) -> Estimate | str:
        sets = results.sets_behind(eval_set, results.first.dataset)
        if not (found := difference(results, run, controls[run], metric, sets)):
            return NOT_AVAILABLE
        return difference_cell(found.scaled(in_units(1, metric)), metric, results.select(run))

    rows = [
        [label_of(results.select(run).first), *(cell(run, *pair) for pair in pairs)]
        for run in results.runs
        if run in controls
    ]
    lead = "The number after ± is half of the 90% interval."
    return Table(["Method", *(metric_name(*pair) for pair in pairs)], rows, caption(results, lead))


_CURVES = {  # the runs on each curve start with these names
    "MAP at every constant temperature": (("map", "temperature"), {"color": "black"}),
    "Leverage temperature": (("map", "leverage"), {"color": colour("leverage"), "linestyle": "--"}),
}
_LABEL_OFFSETS = {  # in points, where a label to the right of the marker would cover something
    "confidence": {"map": (-14, -11), "swag": (5, 9), "vb": (8, 4), "de": (0, -13)},
    "auroc": {"map": (-13, 10), "swag": (-5, -13), "vb": (8, -7)},
}
_FAMILIAR_TICKS = (99.5, 99, 98, 96, 92)


@per_dataset
def temperature_frontier(results: Results) -> Figure | None:
    """Draw OOD confidence and AUROC against test confidence, with the temperatures as curves."""

    def point(run: str, metric: str) -> tuple[float, float] | None:
        inside = estimate(results, run, "confidence", "test")
        outside = estimate(results, run, metric, OOD_MEAN)
        return (100 - inside.mean, outside.mean) if inside and outside else None

    grid = panels(2, 4.4, sharex=True)
    titles = {
        "confidence": "Confidence on unfamiliar images (%)\nLower is better",
        "auroc": "Detecting unfamiliar images (AUROC, %)\nHigher is better",
    }
    for axes, (metric, title) in zip(grid, titles.items(), strict=True):
        points = {run: found for run in results.runs if (found := point(run, metric))}
        for label, (starts, style) in _CURVES.items():
            if len(curve := sorted(p for run, p in points.items() if run.startswith(starts))) > 1:
                axes.plot(*zip(*curve, strict=True), label=label, linewidth=1.4, **style)
        for run in (run for run in points if not run.startswith(("temperature", "leverage"))):
            first = results.select(run).first
            look = style_of(first) | {"markersize": 11 if run == "la_star" else 7, "linestyle": ""}
            axes.plot(*points[run], **look)
            offset = _LABEL_OFFSETS[metric].get(run, (9, 0))
            sides: dict[str, object] = {
                "ha": "left" if offset[0] > 0 else "center",
                "va": "center",
                "fontsize": 10,
            }
            axes.annotate(label_of(first), points[run], offset, textcoords="offset points", **sides)
        axes.margins(0.08)
        axes.set(title=title, xscale="log", xlabel="confidence on familiar digits (%)")
        axes.minorticks_off()
        limits = axes.get_xlim()
        axes.set_xticks([100 - tick for tick in _FAMILIAR_TICKS], map(str, _FAMILIAR_TICKS))
        axes.set_xlim(limits)
    if not grid[0].lines:
        return None
    legend(grid[0], 2)
    alt = (
        "OOD confidence and AUROC against the confidence on familiar digits. Each method is a "
        "point, and MAP at every temperature is a curve."
    )
    caption = "Points are means. The horizontal axis is reversed, and is stretched near 100%."
    return Figure(grid[0].figure, alt, caption)


@per_dataset
def far_from_data(results: Results) -> Figure | None:
    """Draw confidence against the factor by which test digits, and noise, are scaled up."""
    grid, runs = panels(2, 3.3), results.by_run()
    titles = {"scaled": "Test digits", "uniform": "Uniform noise"}
    for axes, (kind, title) in zip(grid, titles.items(), strict=True):
        sets: dict[float, str] = {1: "test"} if kind == "scaled" else {}
        sets |= {part.level: part.name for part in results.first.sets if part.name.startswith(kind)}
        for run, style in zip(runs, line_styles(runs), strict=True):
            curves = [
                [100 * r.scores[n]["metrics"]["confidence"] for n in sets.values()] for r in run
            ]
            mean_curve(axes, list(sets), curves, label_of(run.first), **style)
        axes.set(title=title, xscale="log", xlabel="factor on the input", ylabel="confidence (%)")
        plain_log_ticks(axes.xaxis)
    legend(grid[0], 4)
    alt = "Mean confidence against the factor by which digits, and noise, are multiplied."
    return Figure(grid[0].figure, alt, "The axes differ.", spread=BANDS)
