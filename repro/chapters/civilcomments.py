"""The CivilComments chapter: each method against MAP, after one epoch and after several."""

from __future__ import annotations

from typing import NamedTuple

from repro.claims.intervals import difference
from repro.data.catalog import DATASETS
from repro.report.export import Table, Text, number
from repro.report.figures.canvas import STYLES, Figure, legend, panels, per_dataset, style_of
from repro.report.prose import NOT_IN_PROFILE, listed, protocol
from repro.report.record_panels import with_records
from repro.report.tables import NO_RUNS, NOT_AVAILABLE, caption, estimate
from repro.runs.results import OOD_MEAN, Results
from repro.runs.study import Study
from repro.runs.vocabulary import difference_decimals, in_units, label_of, metric_name

CORRECTIONS = {
    "Temperature": "temperature/epoch-{}",
    "LA (Kronecker)": "la/epoch-{}-kron",
    "LA (full GGN)": "la/epoch-{}-full",
}


class Epoch(NamedTuple):
    """One epoch's overconfidence and gains in NLL on the test set, as means over seeds."""

    number: int
    overconfidence: float  # MAP's mean confidence minus its accuracy, in points
    gains: dict[str, float]  # how far each correction that is on record lowers MAP's NLL


def by_epoch(results: Results) -> list[Epoch]:
    """The epochs that the experiment `overconfidence` has on record, in order."""

    def mean(run: str, metric: str) -> float:
        found = estimate(results, run, metric, "test")
        assert found is not None
        return found.mean

    epochs = []
    for plain in (run for run in results.runs if run.startswith("snapshot/epoch-")):
        number = results.select(plain).first.spec.settings["after_epoch"]
        gains = {
            label: mean(plain, "nll") - mean(run.format(number), "nll")
            for label, run in CORRECTIONS.items()
            if run.format(number) in results.runs
        }
        epochs.append(Epoch(number, mean(plain, "confidence") - mean(plain, "accuracy"), gains))
    return sorted(epochs, key=lambda epoch: epoch.number)


def epoch_table(results: Results, metric: str = "nll", eval_set: str = "test") -> Table:
    """A table of a metric after each epoch, for the plain network and for each correction."""
    if not (epochs := by_epoch(results)):
        return Table([], [], NOT_IN_PROFILE)
    columns = {"MAP": "snapshot/epoch-{}", **CORRECTIONS}
    rows = [
        [
            epoch.number,
            *(
                (run in results.runs and estimate(results, run, metric, eval_set)) or NOT_AVAILABLE
                for run in (pattern.format(epoch.number) for pattern in columns.values())
            ),
        ]
        for epoch in epochs
    ]
    lead = f"Each cell is the {metric_name(metric, eval_set, unit=True)}."
    note = caption(results, lead) if eval_set == OOD_MEAN else f"{lead} {protocol(results)}"
    return Table(["Epoch", *columns], rows, note)


_LOOKS = (("temperature", "-"), ("la", "--"), ("la", ":"))


@per_dataset
def gain_against_overconfidence(results: Results) -> Figure | None:
    """Draw the fall in test NLL against MAP's confidence minus its accuracy, for each epoch."""
    if not (epochs := [epoch for epoch in by_epoch(results) if epoch.gains]):
        return None
    (axes,) = panels(height=3.0)
    for label, (method, dashes) in zip(CORRECTIONS, _LOOKS, strict=True):
        if points := [(e.overconfidence, e.gains[label]) for e in epochs if label in e.gains]:
            colour, marker = STYLES[method]
            style = {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 7}
            axes.plot(*zip(*points, strict=True), label=label, **style)
    for epoch in epochs:
        place = epoch.overconfidence, max(epoch.gains.values())
        axes.annotate(epoch.number, place, (0, 7), textcoords="offset points", ha="center")
    axes.axhline(0, color="black", linewidth=0.8)
    axes.margins(y=0.18)
    axes.set(xlabel="MAP's confidence minus its accuracy (points)", ylabel="fall in test NLL")
    legend(axes, 3)
    alt = "Each method's fall in test NLL against the network's overconfidence, epoch by epoch."
    return Figure(axes.figure, alt, "The labels give the epoch.")


@per_dataset
def nll_differences(results: Results) -> Figure | None:
    """Draw each run's NLL minus MAP's, on the test set and the OOD group, with 90% intervals."""
    runs = [run.first for run in results.by_run() if run.first.run != "map"]
    if not runs or not results.select("map"):
        return None
    grid = panels(2, 1.2 + 0.25 * len(runs), sharex=True, sharey=True)
    titles = {"test": "all test comments", OOD_MEAN: "hardest identity group (OOD)"}
    for axes, (eval_set, title) in zip(grid, titles.items(), strict=True):
        sets = results.sets_behind(eval_set, results.first.dataset)
        for row, run in enumerate(runs):
            if found := difference(results, run.run, "map", "nll", sets, by_rows=True):
                style = style_of(run)
                axes.hlines(row, found.low, found.high, color=style["color"], linewidth=2)
                axes.plot(found.estimate, row, markersize=7, **style)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.locator_params("x", nbins=4)
        axes.set(title=title, xlabel="NLL minus MAP's NLL", ylim=(len(runs) - 0.5, -0.5))
        axes.set_yticks(range(len(runs)), [label_of(run) for run in runs])
    alt = "Each method's difference in NLL from MAP, as a point with an interval."
    note = "Bars are 90% intervals over comments, and leave out the variation between networks."
    return Figure(grid[0].figure, alt, note, phone_columns=1)


def bootstrap_table(results: Results, baseline: str = "map") -> Table:
    """A table of each run minus the baseline, with a paired bootstrap interval over test rows."""
    if not results:
        return NO_RUNS
    columns = [
        (metric, name) for name in ("test", OOD_MEAN) for metric in ("nll", "ece", "accuracy")
    ]
    rows = []
    for run in results.by_run():
        if run.first.run == baseline:
            continue
        row = [label_of(run.first)]
        for metric, eval_set in columns:
            sets = results.sets_behind(eval_set, run.first.dataset)
            found = difference(results, run.first.run, baseline, metric, sets, by_rows=True)
            places = difference_decimals(metric)
            values = (found.estimate, found.low, found.high) if found else ()
            ends = [number(in_units(value, metric), places) for value in values]
            row.append(f"{ends[0]} [{ends[1]}, {ends[2]}]" if ends else "")
        rows.append([row[0], *with_records(run, *row[1:])])
    lead = (
        f"Difference from {label_of(results.select(baseline).first)}, averaged over seeds, with a "
        "90% interval from resampling the test rows. It leaves out the variation between networks."
    )
    names = [metric_name(*column, unit=True) for column in columns]
    return Table(["Method", *names], rows, f"{lead} {protocol(results)}")


def other_profile(study: Study, shown: Study) -> Text:
    """A note on why a page shows the records of another profile than the user's."""
    if shown is study:
        return Text([])
    return Text(
        [
            f"Your study does not include {DATASETS['civilcomments']}, so this page computes "
            f"nothing. It shows the records of the profile {shown.profile.name} for the seeds "
            f"{listed(shown.seeds)}, if there are any. The end of the page says how to run the "
            "experiment yourself."
        ]
    )
