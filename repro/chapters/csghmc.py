"""Numbers that the CSGHMC chapter reads off its figures. Without runs, NaN or empty."""

from __future__ import annotations

import numpy as np

from repro.claims.reference import MARGINS, compare, find_published
from repro.report.facts import Facts
from repro.runs.results import OOD_MEAN


def restart_rises(facts: Facts) -> list[float]:
    """How far CSGHMC's mean training loss rises as each later cycle begins."""
    if not (runs := facts.results.select("csghmc")):
        return []
    losses = np.mean([each.record.notes["curve"]["loss"] for each in runs], 0)
    length, spare = divmod(len(losses), runs.first.spec.settings["cycles"])
    starts = [] if spare else range(length, len(losses), length)  # or none begins with an epoch
    return [float(losses[start] - losses[start - 1]) for start in starts]


def against_the_paper(facts: Facts, run: str) -> list[str]:
    """The verdicts on the paper's OOD confidence and AUROC for a method; none without its runs."""
    cells = (find_published("paper", facts.dataset, run, OOD_MEAN, metric) for metric in MARGINS)
    return [compare(cell, facts.results).verdict for cell in cells if cell and facts.seeds(run)]
