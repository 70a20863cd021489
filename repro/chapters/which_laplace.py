"""The chapter that compares the kinds of Laplace approximation."""

from __future__ import annotations

from repro.report.figures.canvas import (
    ERROR_BARS,
    THEIRS,
    Figure,
    colour,
    legend,
    panels,
    per_dataset,
)
from repro.report.tables import estimate
from repro.runs.results import OOD_MEAN, Results
from repro.runs.vocabulary import metric_name

DEFAULT = "la/last-kron-ggn-probit"
CHOICES = {  # each differs from the paper's default in what its label says
    DEFAULT: "The paper's default (LA)",
    "la/last-diag-ggn-probit": "Diagonal curvature",
    "la/last-full-ggn-probit": "Full curvature",
    "la/last-kron-ef-probit": "Empirical Fisher",
    "la/last-kron-ggn-mc": "Monte Carlo link",
    "la/last-kron-ggn-plain_bridge": "Laplace bridge",
    "la/all-kron-ggn-probit": "All layers",
    "la/all-diag-ggn-probit": "All layers, diagonal",
}


@per_dataset
def laplace_choices(results: Results) -> Figure:
    """Draw the paper's default Laplace approximation, and the effect of changing one choice."""
    runs = [run for run in CHOICES if run in results.runs]
    columns = {("nll", "test"): "Lower is better", ("auroc", OOD_MEAN): "Higher is better"}
    grid = panels(2, 1.4 + 0.25 * len(runs), sharey=True)
    for axes, ((metric, eval_set), title) in zip(grid, columns.items(), strict=True):
        for place, run in enumerate(runs):
            if mean := estimate(results, run, metric, eval_set):
                shade = colour("subspace_la" if run.startswith("la/all") else "la")
                axes.errorbar(mean.mean, place, None, mean.error, color=shade, marker="o", ms=7)
        if "map" in results.runs and (plain := estimate(results, "map", metric, eval_set)):
            axes.axvline(plain.mean, label="MAP, the plain network", **THEIRS)
        axes.locator_params(axis="x", nbins=4)
        axes.set(title=title, xlabel=metric_name(metric, eval_set, unit=True))
    grid[0].set_yticks(range(len(runs)), [CHOICES[run] for run in runs])
    grid[0].invert_yaxis()
    legend(grid[0])
    alt = "Test NLL and OOD AUROC of the default Laplace approximation and of seven changes to it."
    return Figure(
        grid[0].figure, alt, "Dark points treat all layers as uncertain.", spread=ERROR_BARS
    )
