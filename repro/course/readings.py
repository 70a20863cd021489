"""Numbers that the method chapters read off their figures. Without runs, NaN or empty."""

import math
import statistics
from collections.abc import Iterable

from repro.report.facts import Facts
from repro.report.figures.calibration import confidence_shares
from repro.runs.results import Results


def mean_or_nan(values: Iterable[float]) -> float:
    return statistics.fmean(list(values) or [math.nan])


def nearly_certain(facts: Facts, run: str) -> float:
    """The per cent of OOD rows in the histogram's last bin, which starts at 95% confidence."""
    if not (runs := facts.results.select(run)) or not (sets := runs.ood_sets(facts.dataset)):
        return math.nan
    return float(confidence_shares(runs, sets)[-1])


def seed_range(facts: Facts, run: str, eval_set: str = "") -> float:
    """The points of OOD confidence between the highest and the lowest of two or more seeds."""
    values = facts.results.values(run, "confidence", eval_set).values() if facts.seeds(run) else []
    return 100 * (max(values) - min(values)) if len(values) > 1 else math.nan


def final_loss(facts: Facts, run: str) -> float:
    """A run's training loss in its last epoch, as a mean over seeds."""
    return mean_or_nan(each.record.notes["curve"]["loss"][-1] for each in facts.results.select(run))


def setting(facts: Facts, run: str, name: str) -> object:
    runs = facts.results.select(run)
    return runs.first.spec.settings[name] if runs else math.nan


def fastest_epochs(results: Results) -> dict[str, float]:
    """The seconds of the fastest epoch on each kind of hardware.

    A mean would count the pauses of a long run, and any sharing of the machine.
    """
    fastest: dict[str, float] = {}
    for record in (result.record for result in results):
        hardware, seconds = record.provenance["hardware"], min(record.notes["curve"]["seconds"])
        fastest[hardware] = min(seconds, fastest.get(hardware, seconds))
    return fastest
