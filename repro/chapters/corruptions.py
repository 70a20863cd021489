"""The chapter on corrupted images: what they look like, and our curves beside the paper's."""

from __future__ import annotations

import numpy as np
from matplotlib import cbook
from PIL import Image

from repro.claims.reference import find_published
from repro.data.corruptions import SEVERITIES, Random, corrupt
from repro.report.figures.canvas import STYLES, Figure, colour, legend, panels, per_dataset, styled
from repro.report.paper_facts import IN_THE_PAPER
from repro.report.tables import estimate
from repro.runs.results import Results
from repro.runs.vocabulary import run_label

LEVELS = range(6)


@styled
def corruption_sheet() -> Figure:
    """Show one photograph under each rebuilt corruption, at the highest severity."""
    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as whole:
        photograph = whole.crop((0, 20, 512, 532)).resize((32, 32))
    image, grid = np.array(photograph)[None] / 255, panels(8, 2.8, 2)
    for axes, kind in zip(grid, SEVERITIES, strict=True):
        axes.imshow(corrupt(image, kind, 5, Random(0))[0])
        name = kind.__name__.replace("_", "\n").replace("gauss", "Gauss").replace("jpeg", "JPEG")
        axes.set_title(name, fontsize="small")
        axes.set_axis_off()
    caption = (
        "All are at severity 5, and at CIFAR's 32×32 pixels. The photograph, of Grace "
        "Hopper, is in the public domain and comes with matplotlib. It is not a CIFAR-10 image."
    )
    alt = "One small photograph under sixteen kinds of corruption."
    return Figure(grid[0].figure, alt, caption, phone_columns=4)


@per_dataset
def corruptions_against_paper(results: Results) -> Figure:
    """Draw NLL against severity: on the rebuilt corruptions, and in the paper on CIFAR-10-C."""
    ours, theirs = panels(2, 3.9, sharey=True)

    def name(shift: str, level: int) -> str:
        return f"{shift}_{level}" if level else "test"

    for run in (run for run in IN_THE_PAPER if run in results.runs):
        found = [estimate(results, run, "nll", name("corrupted", n)) for n in LEVELS]
        drawn = [
            find_published("paper", "cifar10", run, name("cifar10c", n), "nll") for n in LEVELS
        ]
        for axes, points in ((ours, found), (theirs, drawn)):
            means = [point.mean if point else np.nan for point in points]
            axes.plot(LEVELS, means, color=colour(run), marker=STYLES[run][1], label=run_label(run))
    if (control := "temperature/matched") in results.runs:
        found = [estimate(results, control, "nll", name("corrupted", n)) for n in LEVELS]
        means = [point.mean if point else np.nan for point in found]
        ours.plot(LEVELS, means, "--", color="black", linewidth=1, label=run_label(control))
    ours.set(title="Our results, on rebuilt corruptions", ylabel="NLL (nats)", xlabel="severity")
    theirs.set(title="The paper's results, on CIFAR-10-C", xlabel="severity")
    ours.locator_params(axis="y", nbins=6)
    legend(ours, 4)
    alt = "NLL against the severity of corruption, in our runs and in the paper's Figure 4."
    return Figure(ours.figure, alt, "Severity 0 is the clean test set.")
