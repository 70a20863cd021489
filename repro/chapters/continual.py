"""The chapter on continual learning: our curves over the paper's Figure 7."""

from __future__ import annotations

from repro.claims.reference import find_published
from repro.report.figures.canvas import (
    BANDS,
    THEIRS,
    Figure,
    colour,
    legend,
    mean_curve,
    panels,
    per_dataset,
)
from repro.runs.results import Results

_PRIORS = {
    "": ("Kronecker prior", colour("la_star"), "o"),
    "diag": ("diagonal prior", colour("swag"), "s"),
    "no_prior": ("no prior", colour("map"), "^"),
}


@per_dataset
def continual_curves(results: Results) -> Figure:
    """Draw mean accuracy on the tasks so far, over the paper's Figure 7 if the protocols match."""
    grid = panels(2, 3.3)
    tasks = range(1, results.first.spec.settings["tasks"] + 1)
    tasks = range(1, 1 + sum(f"tasks_{task}" in results.first.scores for task in tasks))

    def theirs(method: str, variant: str) -> list[float]:
        found = (
            find_published("paper", "mnist", method, f"tasks_{t}", "accuracy", variant)
            for t in tasks
        )
        return [number.mean for number in found if number]

    is_as_published = not any(result.departures for result in results)
    for variant, (label, shade, marker) in _PRIORS.items():
        row = results.select(f"continual/{variant}".rstrip("/"))
        curves = [[100 * r.scores[f"tasks_{t}"]["metrics"]["accuracy"] for t in tasks] for r in row]
        for axes in grid if variant != "no_prior" else grid[:1]:
            if curves:
                mean_curve(axes, tasks, curves, label, color=shade, marker=marker)
            if is_as_published:
                axes.plot(tasks, theirs("continual", variant), **THEIRS | {"color": shade})
    if is_as_published:
        grid[0].plot([], [], label="dashed: the paper's results", **THEIRS)
        for axes in grid:
            axes.plot(
                tasks, theirs("vogn", ""), label="the paper's VOGN", **THEIRS | {"linestyle": ":"}
            )
    for axes, title in zip(
        grid, ("all methods", "enlarged: the methods with a prior"), strict=True
    ):
        axes.set(
            title=title, xlabel="tasks learnt", ylabel="mean accuracy so far (%)", xticks=tasks
        )
    legend(grid[0])
    alt = "Mean accuracy on all tasks so far against the number of tasks, with and without a prior."
    return Figure(grid[0].figure, alt, spread=BANDS)
