"""A claim's checks, the records that they may read, and their outcomes."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from repro.claims.intervals import Interval
from repro.claims.verdicts import Verdict
from repro.core.errors import InputError
from repro.core.settings import coerce, setting_types
from repro.data.catalog import DATASETS
from repro.data.dataset import dataset_named
from repro.runs.profiles import check_names
from repro.runs.profiles.protocol import Standing, weakest
from repro.runs.results import Results
from repro.runs.vocabulary import default_set, run_label

Costs = dict[str, dict[str, dict[str, list[float]]]]  # data set, run, quantity -> seconds

COST_QUANTITIES = ("training", "own_fit", "prediction", "size")  # no study adds to the benchmark
_LISTS = ("among", "priors", "without_seeds")  # these entries are lists in every check
EQUAL_WITHIN = {"confidence": 2.0, "auroc": 0.5, "accuracy": 0.5}


@dataclasses.dataclass(frozen=True)
class Check:
    """One combination from a claim's list of checks. `claims.toml` explains the fields."""

    on: str
    a: str = ""
    b: str = ""
    base: str = ""
    b_on: str = ""
    metric: str = ""
    set: str = ""
    above: float = -math.inf
    below: float = math.inf
    within: float | None = None
    factor: float | None = None
    null: float | None = None
    change: str = ""
    among: tuple[str, ...] = ()
    priors: tuple[float, ...] = ()
    source: str = ""
    variant: str = ""
    case: str = ""
    stand_in: str = ""
    without_seeds: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        for name, kind in setting_types(Check).items():
            if (value := getattr(self, name)) != getattr(Check, name, None):
                object.__setattr__(self, name, coerce(f"A check's {name}", value, kind))
        for name in ("on", "b_on", "set", "source"):
            object.__setattr__(self, name, getattr(self, name).strip().lower())
        for dataset in filter(None, (self.on, self.b_on)):
            dataset_named(dataset)

    @property
    def bounds(self) -> tuple[float, float]:
        return (self.above, self.below) if self.within is None else (-self.within, self.within)

    @property
    def eval_set(self) -> str:
        return self.set or default_set(self.metric)

    @property
    def runs(self) -> list[str]:
        return list(filter(None, [self.a, self.b, self.base, *self.among]))

    def about(self, operator: str) -> str:
        other = f"{DATASETS[self.b_on]} " if self.b_on else ""
        return f"{run_label(self.a)} {operator} {other}{run_label(self.b)}"


class Outcome(NamedTuple):
    """A check's result: `seen` is what the numbers say, `verdict` what their standing allows."""

    seen: Verdict
    check: Check
    subject: str
    interval: Interval | None = None
    needs: str = ""  # what the claim requires of the interval
    standing: Standing = Standing.FULL
    p_value: float = 1.0  # a failed check's p-value, under the hypothesis that the claim holds
    verdict: Verdict = Verdict.NOT_TESTED

    @property
    def dataset(self) -> str:
        return self.check.on


@dataclasses.dataclass(frozen=True)
class Records:
    """The results and benchmark times that a rule can read."""

    by_dataset: dict[str, Results] | Callable[[str], Results]
    costs: Costs

    def on(self, dataset: str) -> Results:
        if callable(self.by_dataset):
            return self.by_dataset(dataset)
        return self.by_dataset.get(dataset, Results())

    def sets(self, check: Check, dataset: str = "") -> list[str]:
        results = self.on(dataset or check.on)
        return results.sets_behind(check.eval_set, dataset or check.on) if results else []

    def standing(self, dataset: str, *runs: str) -> Standing:
        return weakest(
            *(self.on(dataset).standing_of(run) for run in runs if self.on(dataset).select(run))
        )


def judged(
    check: Check, subject: str, interval: Interval | None, standing: Standing = Standing.FULL
) -> Outcome:
    above, below = check.bounds
    needs = f"between {above:.3g} and {below:.3g}"
    if math.isinf(above) or math.isinf(below):
        needs = f"below {below:.3g}" if math.isinf(above) else f"above {above:.3g}"
    needs = needs.replace("-", "−")
    if interval is None:
        return Outcome(Verdict.NOT_TESTED, check, subject, needs=needs)
    seen = interval.verdict(above, below)
    p_value = interval.p_value(above, below) if seen is Verdict.NOT_REPRODUCED else 1.0
    return Outcome(seen, check, subject, interval, needs, standing, p_value)


def expand(table: dict[str, Any]) -> list[Check]:
    """One `Check` for every combination of the lists in a claim's table."""
    check_names("entry of a check", table, [field.name for field in dataclasses.fields(Check)])
    if "on" not in table or [] in table.values():
        raise InputError(f"A check needs a data set in `on`, and no empty list: {table}")
    options: dict[str, list[Any]] = {
        name: value if isinstance(value, list) else [value] for name, value in table.items()
    }
    options |= {name: [tuple(table[name])] for name in _LISTS if name in table}
    combinations = itertools.product(*options.values())
    return [Check(**dict(zip(options, values, strict=True))) for values in combinations]
