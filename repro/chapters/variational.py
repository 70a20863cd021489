"""The chapter on variational Bayes: our sweep beside the blog's, and the grid of settings."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from repro.chapters.blog import BLOGS_MARKER
from repro.claims.reference import find_published
from repro.core.progress import duration
from repro.course.readings import fastest_epochs
from repro.report.export import Table
from repro.report.facts import Facts
from repro.report.figures.canvas import (
    ERROR_BARS,
    THEIRS,
    Figure,
    legend,
    panels,
    per_dataset,
    style_of,
)
from repro.report.tables import caption, estimate, metric_and_set, row_start, run_table
from repro.runs.profiles import load_profile
from repro.runs.results import OOD_MEAN, Results
from repro.runs.study import Study
from repro.runs.vocabulary import metric_name


class Setting(NamedTuple):
    """The two hyperparameters that the blog tuned. It prints as words."""

    epochs: int
    tau: float

    @classmethod
    def of(cls, run: Results) -> Setting:
        settings = run.first.spec.settings
        return cls(settings["epochs"], settings["tau"])

    def __str__(self) -> str:
        return f"{self.epochs} epochs with τ = {self.tau:g}"


@per_dataset
def vb_sweep(results: Results) -> Figure | None:
    """Draw OOD confidence as τ or the number of epochs moves away from the blog's chosen setting.

    The blog's own numbers are drawn too, unless the runs depart from the blog's protocol.
    """
    if not (blogs_choice := results.select("vb/blog")):
        return None
    centre = Setting.of(blogs_choice)
    runs = [run for run in results.by_run() if run.first.spec.settings.get("kl") == "mean"]
    ours = {
        Setting.of(run): mean
        for run in runs
        if (mean := estimate(results, run.first.run, "confidence", OOD_MEAN))
    }
    has_blogs_protocol = not any(run.first.departures for run in runs)
    sweeps: tuple[tuple[str, str, dict[float, Setting]], ...] = (
        ("τ", f"at {centre.epochs} epochs", {s.tau: s for s in ours if s.epochs == centre.epochs}),
        ("epochs", f"at τ = {centre.tau:g}", {s.epochs: s for s in ours if s.tau == centre.tau}),
    )
    grid = panels(2, 3.6, sharey=True)
    for axes, (varied, title, settings) in zip(grid, sweeps, strict=True):
        x = sorted(settings)
        line = [settings[value] for value in x]
        means, errors = np.array([(ours[each].mean, ours[each].error or 0) for each in line]).T
        axes.errorbar(x, means, errors, label="our runs", **style_of(blogs_choice.first))
        blogs = [_blogs_confidence(results.first.dataset, each) for each in line]
        if has_blogs_protocol and not np.isnan(blogs).all():
            axes.plot(x, blogs, label="the blog", **THEIRS | BLOGS_MARKER)
        axes.set(xscale="log" if varied == "τ" else "linear", xlabel=varied, title=title)
        axes.set_xticks(x, [f"{value:g}" for value in x])
        axes.minorticks_off()
    grid[0].set_ylabel("OOD confidence (%)")
    legend(grid[0])
    alt = "OOD confidence of variational Bayes against τ, and against the number of epochs."
    return Figure(grid[0].figure, alt, "Here τ multiplies the mean KL.", spread=ERROR_BARS)


def _blogs_confidence(dataset: str, setting: Setting) -> float:
    variant = f"epochs={setting.epochs};tau={setting.tau:g}"
    found = find_published("blog", dataset, "vb", OOD_MEAN, "confidence", variant)
    return found.mean if found else np.nan


class Choices(NamedTuple):
    """Two ways to choose a cell of the grid of epochs against τ. Each choice is a run's name."""

    facts: Facts  # of the grid's runs
    settings: dict[str, Setting]  # of each run on record
    planned: int  # the number of cells in the whole grid
    by_validation: str
    by_the_blog: str
    the_rest: str  # a sentence on how to run the cells that are not on record, if there are any


def grid_choices(facts: Facts) -> Choices | None:
    """The cells of the experiment `vb_grid` that validation NLL and the blog would choose.

    It is `None` unless the study has MNIST, and the blog's cell and another are on record.
    """
    grid, study = facts.experiment("vb_grid"), facts.study_for("vb_grid")
    if len(grid.runs) < 2 or "mnist" not in facts.study.datasets:
        return None
    settings = {
        str(run): Setting(int(row["epochs"]), float(row["tau"]))
        for run, row in grid.settings().iterrows()
    }
    variant = study.profile.variants("mnist", "vb")["blog"]
    blogs = [run for run, each in settings.items() if each == (variant["epochs"], variant["tau"])]
    if not blogs:
        return None
    planned = len({request.run for request in study.requests("vb_grid")})
    best = grid.best("nll").first.run
    return Choices(
        Facts(study, results=grid), settings, planned, best, blogs[0], _rest(study, grid)
    )


def _rest(study: Study, grid: Results) -> str:
    lacking = [each.spec for each in study.requests("vb_grid") if each.run not in grid.runs]
    if not lacking:
        return ""
    seconds = min(fastest_epochs(grid).values()) * sum(spec.settings["epochs"] for spec in lacking)
    return (
        f"“repro study vb_grid --profile {study.profile.name} --dataset mnist” runs the others, "
        f"which takes at least {duration(seconds)} on the same hardware."
    )


def blog_sweep_table(results: Results) -> Table:
    """A table of VB's variants beside the blog's sweeps. A reduced profile trains fewer epochs."""
    paper = load_profile("paper")
    columns = [metric_and_set(metric) for metric in ("confidence", "accuracy")]
    rows = []
    for part in results.by_dataset():
        dataset = part.first.dataset
        for run in part.by_run():
            if settings := paper.variants(dataset, "vb").get(run.first.variant):
                variant = f"epochs={settings['epochs']};tau={settings['tau']}"
                row = [*row_start(run), f"{settings['epochs']} epochs, τ = {settings['tau']}"]
                for metric, eval_set in columns:
                    method = run.first.spec.method.name
                    theirs = find_published("blog", dataset, method, eval_set, metric, variant)
                    row += [
                        estimate(part, run.first.run, metric, eval_set),
                        theirs.mean if theirs else "",
                    ]
                rows.append(row)
    names = [
        name
        for pair in columns
        for name in (metric_name(*pair, unit=True), f"Blog's {pair[0]} (%)")
    ]
    return run_table(results, ["The blog's setting", *names], rows, caption(results))
