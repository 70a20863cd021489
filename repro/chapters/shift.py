"""The chapter on rotated digits: our curves over the paper's Figure 4."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

from repro.claims.reference import find_published
from repro.data.load import read_source
from repro.data.sources import SOURCES
from repro.report.export import Estimate
from repro.report.figures.canvas import (
    THEIRS,
    Figure,
    colour,
    legend,
    panels,
    per_dataset,
    plain_log_ticks,
    style_of,
    styled,
)
from repro.report.figures.pictures import show_image
from repro.report.paper_facts import IN_THE_PAPER
from repro.report.tables import estimate
from repro.runs.results import Results
from repro.runs.variant_names import variant_name
from repro.runs.vocabulary import label_of

ANGLES = {0: "test"} | {angle: f"rotated_{angle}" for angle in range(15, 181, 15)}


def _in_the_paper(results: Results) -> list[Results]:
    """The runs that the paper has numbers for, which are on MNIST."""
    return results.select(*IN_THE_PAPER, dataset="mnist").by_run()


def _paper(run: str, eval_set: str, metric: str) -> float:
    found = find_published("paper", "mnist", run, eval_set, metric)
    return found.mean if found else math.nan


@per_dataset
def rotation_against_paper(results: Results) -> Figure | None:
    """Draw each method's NLL under rotation over the paper's Figure 4, and the ratio of the two."""
    if not (runs := _in_the_paper(results)):
        return None
    grid = panels(4, 4.8, 2)
    for axes, run in zip(grid, runs, strict=False):
        name, style = run.first.run, style_of(run.first) | {"markersize": 4}
        ours = {a: mean for a, on in ANGLES.items() if (mean := estimate(results, name, "nll", on))}
        theirs = {angle: _paper(name, on, "nll") for angle, on in ANGLES.items()}
        axes.plot(list(ours), [each.mean for each in ours.values()], **style)
        axes.plot(list(theirs), list(theirs.values()), label="the paper", **THEIRS)
        axes.set(title=label_of(run.first), yscale="log", ylim=(0.015, 15))
        plain_log_ticks(axes.yaxis)
        grid[-1].plot(list(ours), [ours[a].mean / theirs[a] for a in ours], **style)
    grid[-1].axhline(1, **THEIRS)
    grid[-1].axhspan(1 / 1.25, 1.25, color="#dcecf5", linewidth=0, zorder=0)
    grid[-1].set_title("our NLL ÷\nthe paper's NLL")
    for axes in grid:
        axes.set_xticks((0, 90, 180), ("0°", "90°", "180°"))
        axes.margins(x=0.1)
    for axes in grid[len(runs) : -1]:
        axes.set_visible(False)
    grid[0].figure.supylabel("NLL (nats)", fontsize="medium")
    grid[0].plot([], [], "o-", color=colour("map"), markersize=4, label="our results, in colour")
    legend(grid[0])
    alt = "NLL against the angle of rotation for each method, in our runs and in the paper."
    caption = "The shaded band is our margin. The NLL axis is logarithmic. Curves are means."
    return Figure(grid[0].figure, alt, caption)


@per_dataset
def ece_two_ways(results: Results) -> Figure | None:
    """Draw test ECE as the released code computes it, beside the paper's, and by the textbook."""
    if not (runs := _in_the_paper(results)):
        return None
    grid, names = panels(2, 2.8, sharex=True, sharey=True), [run.first.run for run in runs]
    titles = {"ece_as_released": "As the released code computes it", "ece": "By the textbook"}
    for axes, (metric, title) in zip(grid, titles.items(), strict=True):
        ours = [estimate(results, name, metric, "test") or Estimate(math.nan) for name in names]
        means, errors = [each.mean for each in ours], [each.error or 0 for each in ours]
        axes.barh(range(len(runs)), means, xerr=errors, color=list(map(colour, names)))
        for place, each in enumerate(ours):
            axes.text(0.99, place, f"{each.mean:.2f}", ha="right", va="center",
                      transform=axes.get_yaxis_transform())  # fmt: skip
        axes.set(title=title, xlabel="ECE (%)")
        axes.grid(False)
        axes.margins(x=0.2)
    theirs = [_paper(name, "test", "ece_as_released") for name in names]
    above_bars = [place - 0.3 for place in range(len(runs))]
    grid[0].plot(theirs, above_bars, "kv", mfc="white", label="the paper's Figure 4")
    grid[0].set_yticks(range(len(runs)), [label_of(run.first) for run in runs])
    grid[0].invert_yaxis()
    legend(grid[0])
    alt = "Two bar charts of each method's calibration error, by two definitions."
    return Figure(
        grid[0].figure, alt, spread="Bars are our means, ± one standard error over seeds."
    )


@per_dataset
def swag_sweep(results: Results) -> Figure:
    """Draw each of SWAG's settings at its NLL on turned digits and its OOD confidence."""
    grid, runs = panels(2, 1.3 + 0.26 * len(results.runs), sharey=True), results.runs
    columns = {
        ("nll", "rotated_90"): ("NLL at 90° (the paper's Figure 4)", "nats"),
        ("confidence", "ood_mean"): ("OOD confidence (the paper's Table 1)", "%"),
    }
    for axes, ((metric, eval_set), (title, unit)) in zip(grid, columns.items(), strict=True):
        means = [
            (estimate(results, run, metric, eval_set) or Estimate(math.nan)).mean for run in runs
        ]
        axes.plot(means, range(len(runs)), "o", color=colour("swag"), ms=7, label="our SWAG")
        axes.axvline(_paper("swag", eval_set, metric), label="the paper's SWAG", **THEIRS)
        axes.set(title=title.replace(" (", "\n("), xlabel=unit)
    grid[0].set_yticks(
        range(len(runs)), [variant_name("swag", run.partition("/")[2]) for run in runs]
    )
    grid[0].invert_yaxis()
    legend(grid[0])
    alt = "SWAG's NLL at 90 degrees and its OOD confidence for each setting, beside the paper's."
    return Figure(grid[0].figure, alt, "")


@styled
def rotated_digits(digits: tuple[int, ...] = (3, 6, 8)) -> Figure:
    """Show some digits at every other angle of the shift experiment."""
    images, labels = read_source(SOURCES["sample_test"])
    chosen = [Image.fromarray(images[labels == digit][0, :, :, 0]) for digit in digits]
    angles = range(0, 181, 30)
    grid = panels(len(angles), 0.4 + 0.6 * len(digits))
    for axes, angle in zip(grid, angles, strict=True):
        show_image(
            axes, np.vstack([np.asarray(image.rotate(angle)) for image in chosen]), f"{angle}°"
        )
    alt = "Handwritten digits, turned anticlockwise in steps of 30 degrees."
    caption = "MNIST digits from the bundled sample."
    return Figure(grid[0].figure, alt, caption, phone_columns=len(angles))
