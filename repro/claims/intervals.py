"""90% intervals, and the verdict that an interval gives on a range."""

from __future__ import annotations

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence

from repro.claims.verdicts import Verdict
from repro.core.errors import InputError
from repro.core.lazy import np
from repro.runs.result import Result
from repro.runs.results import Results, mean_over_sets

TAIL = 0.95
ROWS_ONLY = "bootstrap over rows, without seed variance"


@dataclasses.dataclass(frozen=True)
class Interval:
    """An estimate with its 90% interval, whose ends are infinite if there is only one seed.

    `below(x)` is the one-sided p-value of "the truth is at most x".
    """

    estimate: float
    low: float = -math.inf
    high: float = math.inf
    basis: str = ""
    below: Callable[[float], float] | None = dataclasses.field(default=None, compare=False)
    decides: bool = True

    def scaled(self, factor: float) -> Interval:
        estimate, low, high = (value * factor for value in (self.estimate, self.low, self.high))
        below = self.below
        scaled = (lambda x: below(x / factor)) if below else None
        return Interval(estimate, low, high, self.basis, scaled, self.decides)

    def verdict(self, above: float = -math.inf, below: float = math.inf) -> Verdict:
        """Reproduced if the interval is wholly inside the range, not reproduced if outside it."""
        if self.decides and above < self.low and self.high < below:
            return Verdict.REPRODUCED
        if self.decides and (self.high <= above or below <= self.low):
            return Verdict.NOT_REPRODUCED
        return Verdict.INCONCLUSIVE

    def p_value(self, above: float, below: float) -> float:
        """The p-value of the truth lying in the range, for an estimate outside the range.

        An interval with no distribution, such as a range of timings, gives 0.
        """
        if self.below is None:
            return 0.0
        return 1 - self.below(above) if self.estimate <= above else self.below(below)


def standard_error(values: Sequence[float]) -> float | None:
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None


def _around(estimate: float, error: float, freedom: float, basis: str) -> Interval:
    from scipy.special import stdtr, stdtrit

    def below(value: float) -> float:
        return float(stdtr(freedom, (value - estimate) / error))

    half = float(stdtrit(freedom, TAIL)) * error
    return Interval(estimate, estimate - half, estimate + half, basis, below if error else None)


def of_mean(values: Sequence[float]) -> Interval:
    if (error := standard_error(values)) is None:
        return Interval(values[0], basis="n = 1")
    return _around(statistics.fmean(values), error, len(values) - 1, f"{len(values)} seeds")


def welch(values: Sequence[float], mean: float, error: float, seeds: int) -> Interval:
    """Welch's interval for the mean of `values` minus a mean with its own standard error."""
    difference = statistics.fmean(values) - mean
    if (ours := standard_error(values)) is None:
        return Interval(difference, basis="n = 1")
    variance = ours**2 + error**2
    weights = ours**4 / (len(values) - 1) + error**4 / (seeds - 1)
    freedom = variance**2 / weights if weights else 1
    basis = f"Welch, {len(values)} and {seeds} seeds"
    return _around(difference, math.sqrt(variance), freedom, basis)


def one_against(value: float, mean: float, error: float, seeds: int) -> Interval:
    """The interval for one network's value minus a mean over seeds, assuming equal spreads."""
    basis = f"one network, taken to vary as their {seeds} seeds do"
    return _around(value - mean, error * math.sqrt(seeds + 1), seeds - 1, basis)


def ratio_of_spreads(a: Sequence[float], b: Sequence[float]) -> Interval:
    from scipy.special import fdtrc, fdtri

    if min(len(a), len(b)) < 2 or not statistics.stdev(b):
        return Interval(math.nan, basis="n = 1")
    ratio, freedom = statistics.stdev(a) / statistics.stdev(b), (len(a) - 1, len(b) - 1)
    low, high = (ratio / math.sqrt(fdtri(*freedom, q)) for q in (TAIL, 1 - TAIL))
    return Interval(ratio, low, high, "F test", lambda x: float(fdtrc(*freedom, (ratio / x) ** 2)))


def bootstrap_draws(results: Sequence[Result], metric: str, sets: list[str]) -> np.ndarray | None:
    """The metric on each resample of the rows, averaged over the seeds and the sets."""
    draws = [
        r.scores.get(name, {}).get("bootstrap", {}).get(metric) for r in results for name in sets
    ]
    return None if None in draws else np.mean(np.array(draws), 0)


def _check_same_fits(results: Sequence[Result]) -> None:
    digests: dict[str, str] = {}
    for result in (result for result in results if not result.refitted):
        for key, record in result.lineage.items():
            if digests.setdefault(key, record.digest) != record.digest:
                raise InputError(
                    f"These results rest on two different fits of {key}, so they cannot be "
                    "paired. Ask the study for both again."
                )


def is_pooled(result: Result) -> bool:
    """Whether a result is one ensemble of every seed's network, which no single seed pairs with."""
    return bool(result.spec.settings.get("pool") or result.spec.settings.get("member_seeds"))


def paired_seeds(*sides: Sequence[Result]) -> list[int]:
    """The seeds for which all sides rest on a common network. A seed alone pairs nothing."""
    if any(is_pooled(side[0]) for side in sides):
        return []
    networks = [{result.seed: result.networks for result in side} for side in sides]
    return [
        seed
        for seed in networks[0]
        if frozenset.intersection(*(each.get(seed, frozenset()) for each in networks))
    ]


def contrast(
    results: Results,
    runs: Sequence[str],
    metric: str,
    sets: list[str],
    formula: Callable[..., float],
    by_rows: bool = False,
) -> Interval | None:
    """The interval for a formula of some runs' values.

    The formula is applied seed by seed if the runs share networks, and otherwise to their means.
    """
    sides = [
        [r for r in results.seeds_of(run) if mean_over_sets([r], metric, sets)] for run in runs
    ]
    if not all(sides):
        return None
    _check_same_fits([result for side in sides for result in side])
    if seeds := paired_seeds(*sides):
        sides = [[result for result in side if result.seed in seeds] for side in sides]
    values = [mean_over_sets(side, metric, sets) for side in sides]
    if len(seeds) > 1 and not by_rows:
        return of_mean([formula(*(each[seed] for each in values)) for seed in seeds])

    estimate = formula(*(statistics.fmean(each.values()) for each in values))
    draws = [bootstrap_draws(side, metric, sets) for side in sides]
    if any(each is None for each in draws):
        return Interval(estimate, basis="n = 1")
    resampled = np.asarray(formula(*draws))
    low, high = map(float, np.quantile(resampled, [1 - TAIL, TAIL]))
    networks = [frozenset().union(*(result.networks for result in side)) for side in sides]
    are_the_same = all(each <= max(networks, key=len) for each in networks)
    return Interval(
        estimate, low, high, ROWS_ONLY, lambda x: float(np.mean(resampled <= x)), are_the_same
    )


def difference(
    results: Results, a: str, b: str, metric: str, sets: list[str], by_rows: bool = False
) -> Interval | None:
    """The interval of a − b on one data set: paired if the runs share networks, else Welch's."""
    sides = [results.seeds_of(a), results.seeds_of(b)]
    first, second = (list(mean_over_sets(side, metric, sets).values()) for side in sides)
    error = standard_error(second)
    if len(first) > 1 and error is not None and not (by_rows or paired_seeds(*sides)):
        return welch(first, statistics.fmean(second), error, len(second))
    return contrast(results, (a, b), metric, sets, lambda x, y: x - y, by_rows)


def holm(p_values: Sequence[float]) -> list[bool]:
    """Which one-sided p-values pass Holm's test, with the chance of any false alarm at 1 − TAIL."""
    significant = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > (1 - TAIL) / (len(p_values) - rank):
            break
        significant[index] = True
    return significant
