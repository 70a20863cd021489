"""One network after each of its epochs: how overconfident it is, and what each method gains."""

from __future__ import annotations

from typing import NamedTuple

from repro.report.export import Table
from repro.report.prose import NOT_IN_PROFILE, protocol
from repro.report.tables import NOT_AVAILABLE, caption, estimate
from repro.runs.results import OOD_MEAN, Results
from repro.runs.vocabulary import metric_name

CORRECTIONS = {
    "Temperature": "temperature/epoch-{}",
    "LA (Kronecker)": "la/epoch-{}-kron",
    "LA (full GGN)": "la/epoch-{}-full",
}


class Epoch(NamedTuple):
    """On the test set, as means over seeds."""

    number: int
    overconfidence: float  # MAP's mean confidence less its accuracy, in points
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
    """A metric after each epoch, for the plain network and for each correction of it."""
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
