"""The kinds of check that `claims.toml` can ask for."""

from __future__ import annotations

import dataclasses
import itertools
import math
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

from repro.claims import intervals
from repro.claims.intervals import Interval, Verdict
from repro.data.catalog import DATASETS, TRAINING_NORMALISATION
from repro.lazy import np
from repro.results import Results, mean_over_sets
from repro.vocabulary import default_set, in_units, metric_name, run_label

Costs = dict[str, dict[str, dict[str, list[float]]]]  # data set, run, quantity -> seconds


@dataclasses.dataclass(frozen=True)
class Check:
    """One combination from a claim's list of checks."""

    on: str
    a: str = ""
    b: str = ""
    b_on: str = ""
    metric: str = ""
    set: str = ""
    above: float = -math.inf
    below: float = math.inf
    within: float | None = None
    change: str = ""
    among: tuple[str, ...] = ()

    @property
    def bounds(self) -> tuple[float, float]:
        return (self.above, self.below) if self.within is None else (-self.within, self.within)

    @property
    def eval_set(self) -> str:
        return self.set or default_set(self.metric)

    def about(self, operator: str) -> str:
        other = f"{DATASETS[self.b_on]} " if self.b_on else ""
        return f"{run_label(self.a)} {operator} {other}{run_label(self.b)}"


class Evidence(NamedTuple):
    verdict: Verdict
    dataset: str
    subject: str
    interval: Interval | None = None
    needs: str = ""  # what the claim requires of the interval


@dataclasses.dataclass(frozen=True)
class Records:
    """All that a rule can look at."""

    by_dataset: dict[str, Results]
    costs: Costs

    def on(self, dataset: str) -> Results:
        return self.by_dataset.get(dataset, Results())

    def sets(self, check: Check, dataset: str = "") -> list[str]:
        results = self.on(dataset or check.on)
        return results.sets_behind(check.eval_set, dataset or check.on) if results else []


def judged(check: Check, subject: str, interval: Interval | None) -> Evidence:
    above, below = check.bounds
    needs = f"between {above:g} and {below:g}"
    if math.isinf(above) or math.isinf(below):
        needs = f"below {below:g}" if math.isinf(above) else f"above {above:g}"
    verdict = interval.verdict(above, below) if interval else Verdict.NOT_TESTED
    return Evidence(verdict, check.on, subject, interval, needs.replace("-", "−"))


def difference(check: Check, records: Records) -> Evidence:
    found = intervals.difference(
        records.on(check.on), check.a, check.b, check.metric, records.sets(check)
    )
    subject = f"{metric_name(check.metric, check.eval_set)}, {check.about('−')}"
    return judged(check, subject, found.scaled(in_units(1, check.metric)) if found else None)


def moves(check: Check, records: Records) -> Evidence:
    stays = difference(check, records)
    verdict = stays.verdict if stays.interval is None else Verdict.INCONCLUSIVE
    if stays.interval and not stays.interval.low <= 0 <= stays.interval.high:
        verdict = Verdict.REPRODUCED
    elif stays.verdict is Verdict.REPRODUCED:
        verdict = Verdict.NOT_REPRODUCED
    return stays._replace(verdict=verdict, needs="not zero")


def spread(check: Check, records: Records) -> Evidence:
    a, b = (
        list(
            mean_over_sets(
                records.on(on).select(run), check.metric, records.sets(check, on)
            ).values()
        )
        for run, on in ((check.a, check.on), (check.b, check.b_on or check.on))
    )
    subject = f"spread of {metric_name(check.metric, check.eval_set)}, {check.about('/')}"
    return judged(check, subject, intervals.ratio_of_spreads(a, b) if a and b else None)


def cost(check: Check, records: Records) -> Evidence:
    a, b = (
        records.costs.get(check.on, {}).get(run, {}).get(check.metric) for run in (check.a, check.b)
    )
    found = None
    if a and b:
        ratios = [top / bottom for top, bottom in zip(a, b, strict=True)]
        found = Interval(ratios[0], basis="n = 1")
        if len(ratios) > 1:
            basis = f"range of {len(ratios)} timings"
            found = Interval(statistics.median(ratios), min(ratios), max(ratios), basis)
    return judged(check, f"{check.metric.replace('own_', '')} time, {check.about('/')}", found)


def slope(check: Check, records: Records) -> Evidence:
    curves = [result.record.notes["convergence"] for result in records.on(check.on).select(check.a)]
    slopes = [float(np.polyfit(np.log(c["passes"]), np.log(c["error"]), 1)[0]) for c in curves]
    found = intervals.of_mean(slopes) if slopes else None
    return judged(check, "slope of log error against log passes", found)


def instability(check: Check, records: Records) -> Evidence:
    stable = [
        finite
        for result in records.on(check.on).select(check.a)
        for finding in result.record.notes["findings"]
        if finding["rows"] > check.above
        for finite in finding["ours_finite"]
    ]
    verdict = Verdict.INCONCLUSIVE  # it fails for some priors or networks only
    if not stable:
        verdict = Verdict.NOT_TESTED
    elif len(set(stable)) == 1:
        verdict = Verdict.NOT_REPRODUCED if stable[0] else Verdict.REPRODUCED
    subject = (
        f"in float64, {stable.count(False)} of {len(stable)} fits on more than "
        f"{check.above:,.0f} rows fail"
    )
    return Evidence(verdict, check.on, subject, needs="all fail")


def ranking(check: Check, records: Records) -> Evidence:
    """Not reproduced if a pair is clearly in one order before a change, and in the other after."""
    results, sets = records.on(check.on), records.sets(check)
    before = dict.fromkeys(check.among, ""), check.metric, sets
    after = {
        "released_ece": (before[0], "ece_as_released", sets),
        "shared_batchnorm": (before[0] | {"swag": "/last_sample"}, check.metric, sets),
        "training_normalisation": (*before[:2], [name + TRAINING_NORMALISATION for name in sets]),
    }[check.change]

    subject = f"order by {metric_name(check.metric, check.eval_set)} with {_CHANGES[check.change]}"
    swapped, clearly = [], False
    for a, b in itertools.combinations(check.among, 2):
        old, new = (
            intervals.difference(results, a + suffix[a], b + suffix[b], metric, names)
            for suffix, metric, names in (before, after)
        )
        if old is None or new is None:
            return Evidence(Verdict.NOT_TESTED, check.on, subject)
        if old.estimate * new.estimate < 0:
            swapped.append(f"{run_label(a)} and {run_label(b)}")
            clearly |= all(each.low > 0 or each.high < 0 for each in (old, new))
    if not swapped:
        return Evidence(Verdict.REPRODUCED, check.on, f"{subject}: the same", needs="the same")
    verdict = Verdict.NOT_REPRODUCED if clearly else Verdict.INCONCLUSIVE
    return Evidence(verdict, check.on, f"{subject}: swaps {'; '.join(swapped)}", needs="the same")


_CHANGES = {
    "released_ece": "the released ECE",
    "shared_batchnorm": "SWAG's shared BatchNorm statistics",
    "training_normalisation": "the training normalisation",
}
RULES: dict[str, Callable[[Check, Records], Evidence]] = {
    rule.__name__: rule for rule in (difference, moves, spread, cost, slope, instability, ranking)
}


def expand(table: dict[str, Any]) -> list[Check]:
    """Every combination of a check's lists."""
    options: dict[str, list[Any]] = {
        name: [tuple(value)] if name == "among" else value if isinstance(value, list) else [value]
        for name, value in table.items()
    }
    combinations = itertools.product(*options.values())
    return [Check(**dict(zip(options, values, strict=True))) for values in combinations]
