"""The SWAG chapter: the path of the snapshots, and our variants beside the blog's."""

from __future__ import annotations

import numpy as np
from matplotlib.patches import Ellipse

from repro.chapters.blog import Row, beside_the_blog
from repro.course.readings import mean_or_nan
from repro.report.facts import Facts
from repro.report.figures.canvas import (
    Figure,
    colour,
    legend,
    panels,
    per_dataset,
)
from repro.report.figures.diagnostics import with_note
from repro.runs.results import Results

BLOGS_COMPARISONS = {
    "Covariance": [
        Row("low rank plus diagonal", "swag", blogs_variant="cov=lowrank+diag"),
        Row("diagonal", "swag/diag", blogs_variant="cov=diag"),
    ],
    "BatchNorm": [
        Row("updated once", "swag/once", blogs_variant="bn_update=once_per_sweep"),
        Row("the leak alone", "swag/leaky", blogs_variant=None),
        Row("the blog's script", "swag/blog_script", blogs_variant="bn_update=per_sample"),
    ],
}


@per_dataset
def swag_trajectory(results: Results) -> Figure | None:
    """Draw the first seed's snapshots along their two main directions, with their Gaussian."""
    if not (found := with_note(results, "trajectory")):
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
    caption = f"The snapshots are those of seed {run.first.seed}, and the axes are in weight units."
    return Figure(axes.figure, alt, caption)


@per_dataset
def swag_beside_the_blog(results: Results) -> Figure | None:
    """Draw the OOD confidence and accuracy of SWAG's variants beside the blog's Tables 6 and 7."""
    return beside_the_blog(results, BLOGS_COMPARISONS, ("confidence", "accuracy"))


def one_way_share(facts: Facts) -> float:
    """The per cent of moves between SWA's snapshots that go the same way along their main axis."""
    paths = (np.array(each.record.notes["trajectory"]) for each in facts.results.select("swa"))
    forwards = (float(np.mean(np.diff(path[:, 0]) > 0)) for path in paths)
    return 100 * mean_or_nan(max(share, 1 - share) for share in forwards)


def fit_seconds(facts: Facts, run: str) -> float:
    """The mean wall time of a run's own fit, without the runs that it builds on."""
    return mean_or_nan(result.record.fit_seconds for result in facts.results.select(run))
