"""90% intervals, and the verdict that an interval gives on a range."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from repro.errors import InputError
from repro.lazy import np
from repro.results import Result, Results, mean_over_sets

TAIL = 0.95


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
    INCONCLUSIVE = "inconclusive"
    NOT_TESTED = "not tested"


class Interval(NamedTuple):
    """With one seed there is no interval, and the ends are infinite."""

    estimate: float
    low: float = -math.inf
    high: float = math.inf
    basis: str = ""

    def scaled(self, factor: float) -> Interval:
        return Interval(self.estimate * factor, self.low * factor, self.high * factor, self.basis)

    def verdict(self, above: float = -math.inf, below: float = math.inf) -> Verdict:
        """Reproduced if wholly inside the range, not reproduced if wholly outside it."""
        if above < self.low and self.high < below:
            return Verdict.REPRODUCED
        if self.high <= above or below <= self.low:
            return Verdict.NOT_REPRODUCED
        return Verdict.INCONCLUSIVE


def standard_error(values: Sequence[float]) -> float | None:
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None


def _around(estimate: float, error: float, freedom: float, basis: str) -> Interval:
    from scipy.special import stdtrit

    half = float(stdtrit(freedom, TAIL)) * error
    return Interval(estimate, estimate - half, estimate + half, basis)


def of_mean(values: Sequence[float]) -> Interval:
    if (error := standard_error(values)) is None:
        return Interval(values[0], basis="n = 1")
    return _around(statistics.fmean(values), error, len(values) - 1, f"{len(values)} seeds")


def welch(values: Sequence[float], mean: float, error: float, seeds: int) -> Interval:
    """Our mean less a published one, which has its own standard error and seeds."""
    difference = statistics.fmean(values) - mean
    if (ours := standard_error(values)) is None:
        return Interval(difference, basis="n = 1")
    variance = ours**2 + error**2
    weights = ours**4 / (len(values) - 1) + error**4 / (seeds - 1)
    return _around(
        difference, math.sqrt(variance), variance**2 / weights if weights else 1, "Welch"
    )


def ratio_of_spreads(a: Sequence[float], b: Sequence[float]) -> Interval:
    from scipy.special import fdtri

    if min(len(a), len(b)) < 2 or not statistics.stdev(b):
        return Interval(math.nan, basis="n = 1")
    ratio = statistics.stdev(a) / statistics.stdev(b)
    low, high = (ratio / math.sqrt(fdtri(len(a) - 1, len(b) - 1, q)) for q in (TAIL, 1 - TAIL))
    return Interval(ratio, low, high, "F distribution")


def bootstrap_draws(results: Sequence[Result], metric: str, sets: list[str]) -> np.ndarray | None:
    """The metric on each resample of the rows, averaged over the seeds and the sets."""
    draws = [r.scores[name].get("bootstrap", {}).get(metric) for r in results for name in sets]
    return None if None in draws else np.mean(np.array(draws), 0)


def _check_same_networks(results: Sequence[Result]) -> None:
    digests: dict[str, str] = {}
    for result in results:
        for key, record in result.lineage.items():
            if digests.setdefault(key, record.digest) != record.digest:
                raise InputError(
                    f"These results rest on two different fits of {key}, so they cannot be "
                    "paired. Ask the study for both again."
                )


def is_pooled(result: Result) -> bool:
    """Whether it is one ensemble of every seed's network, which no single seed pairs with."""
    return bool(result.spec.settings.get("pool"))


def difference(
    results: Results, a: str, b: str, metric: str, sets: list[str], by_rows: bool = False
) -> Interval | None:
    """a − b on one data set, paired by seed, or by row where one side is a single ensemble."""
    sides = [[result for result in results if result.run == run] for run in (a, b)]
    first, second = (mean_over_sets(side, metric, sets) for side in sides)
    if not (first and second):
        return None
    _check_same_networks([*sides[0], *sides[1]])
    if by_rows or any(is_pooled(side[0]) for side in sides):
        estimate = statistics.fmean(first.values()) - statistics.fmean(second.values())
        draws_a, draws_b = (bootstrap_draws(side, metric, sets) for side in sides)
        if draws_a is None or draws_b is None:
            return Interval(estimate, basis="n = 1")
        low, high = np.quantile(draws_a - draws_b, [1 - TAIL, TAIL])
        return Interval(estimate, float(low), float(high), "bootstrap over rows")
    paired = [first[seed] - second[seed] for seed in first if seed in second]
    return of_mean(paired) if paired else None
