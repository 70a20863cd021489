"""Figures of what happened inside a fit, from the notes in its record."""

from __future__ import annotations

from typing import Any

import numpy as np

from repro.report.figures.canvas import (
    BANDS,
    Figure,
    legend,
    line_styles,
    mean_curve,
    panels,
    per_dataset,
)
from repro.runs.results import Results
from repro.runs.vocabulary import label_of


def with_note(results: Results, note: str) -> list[tuple[Results, list[Any], dict[str, Any]]]:
    """Each run that has the note, the note of each of its seeds, and its line's style."""
    runs = [run for run in results.by_run() if note in run.first.record.notes]
    return [
        (run, [result.record.notes[note] for result in run], style)
        for run, style in zip(runs, line_styles(runs), strict=True)
    ]


@per_dataset
def learning_curves(results: Results) -> Figure | None:
    """Draw training loss and validation accuracy after each epoch, as means over seeds.

    Parameters
    ----------
    results
        The runs to draw, one curve each. Those without a training curve are left out.
    """
    if not (found := with_note(results, "curve")):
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
    return Figure(
        left.figure, "Training loss and validation accuracy against the epoch.", spread=BANDS
    )
