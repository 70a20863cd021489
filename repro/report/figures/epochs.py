"""What each correction gains, as one network grows overconfident."""

from __future__ import annotations

from repro.report.epochs import CORRECTIONS, by_epoch
from repro.report.figures.canvas import STYLES, Figure, legend, panels, per_dataset
from repro.runs.results import Results

_LOOKS = (("temperature", "-"), ("la", "--"), ("la_star", ":"))


@per_dataset
def gain_against_overconfidence(results: Results) -> Figure | None:
    """The fall in test NLL against MAP's confidence less its accuracy, a point for each epoch."""
    if not (epochs := [epoch for epoch in by_epoch(results) if epoch.gains]):
        return None
    (axes,) = panels(height=3.8)
    for label, (method, dashes) in zip(CORRECTIONS, _LOOKS, strict=True):
        if points := [(e.overconfidence, e.gains[label]) for e in epochs if label in e.gains]:
            colour, marker = STYLES[method]
            style = {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 7}
            axes.plot(*zip(*points, strict=True), label=label, **style)
    for epoch in epochs:
        place = epoch.overconfidence, max(epoch.gains.values())
        axes.annotate(epoch.number, place, (0, 7), textcoords="offset points", ha="center")
    axes.axhline(0, color="black", linewidth=0.8)
    axes.margins(y=0.12)
    axes.set(xlabel="MAP's confidence − accuracy (points)", ylabel="fall in test NLL")
    legend(axes, 3)
    alt = "Each method's fall in test NLL against the network's overconfidence, epoch by epoch."
    return Figure(axes.figure, alt, "The numbers are the epochs of one training.")
