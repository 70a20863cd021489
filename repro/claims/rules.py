"""The kinds of check that `claims.toml` can ask for."""

from __future__ import annotations

import dataclasses
import itertools
import math
import statistics
from collections.abc import Callable
from typing import Any

from repro.claims import intervals, reference
from repro.claims.checks import EQUAL_WITHIN, Check, Outcome, Records, expand, judged
from repro.claims.intervals import Interval
from repro.claims.verdicts import Verdict
from repro.core.errors import InputError, unknown
from repro.core.lazy import np
from repro.data.catalog import TRAINING_NORMALISATION
from repro.evaluation.measures import STANDARD
from repro.runs.profiles.protocol import weakest
from repro.runs.results import Results, mean_over_sets
from repro.runs.vocabulary import in_units, metric_name, run_label


def difference(check: Check, records: Records) -> Outcome:
    results = records.on(check.on)
    if check.without_seeds:
        kept = (r for r in results if r.seed not in check.without_seeds or intervals.is_pooled(r))
        results = Results(kept)
    found = intervals.difference(results, check.a, check.b, check.metric, records.sets(check))
    found = found.scaled(in_units(1, check.metric)) if found else None
    subject = f"{metric_name(check.metric, check.eval_set)}, {check.about('−')}"
    evidence = judged(check, subject, found, records.standing(check.on, check.a, check.b))
    if not found or 0 not in check.bounds:
        return evidence
    null = check.null or EQUAL_WITHIN.get(check.metric, 0)
    is_small = found.verdict(-null, null) is Verdict.REPRODUCED
    could_be_small = check.null and found.low < null and -null < found.high
    fails_narrowly = could_be_small and evidence.seen is Verdict.NOT_REPRODUCED
    if found.low <= 0 <= found.high or (is_small and check.null) or fails_narrowly:
        seen = Verdict.NO_EFFECT if is_small else Verdict.INCONCLUSIVE
        return evidence._replace(seen=seen, p_value=1.0)
    return evidence


def any_pair(check: Check, records: Records) -> Outcome:
    """Check whether any run of the sweep `a` differs enough from its namesake in the sweep `b`.

    A pass must survive Bonferroni's correction, and a failure needs every pair to fail.
    """
    names = [run for run in records.on(check.on).runs if run.startswith(f"{check.a}-")]
    pairs = (dataclasses.replace(check, a=a, b=a.replace(check.a, check.b, 1)) for a in names)
    found = [difference(pair, records) for pair in pairs if pair.b in records.on(check.on).runs]
    measured = [(each, each.interval) for each in found if each.interval]
    if not measured:
        return judged(check, f"{metric_name(check.metric, check.eval_set)}, any {check.a}", None)
    sign, (above, below) = (1 if math.isinf(check.below) else -1), check.bounds
    outside = (-math.inf, above) if sign > 0 else (below, math.inf)
    passes = [
        (each, interval)
        for each, interval in measured
        if each.seen is Verdict.REPRODUCED
        and interval.p_value(*outside) <= (1 - intervals.TAIL) / len(measured)
    ]
    best = max(passes or measured, key=lambda pair: sign * pair[1].estimate)[0]
    all_fail = all(each.seen is Verdict.NOT_REPRODUCED for each, _ in measured)
    seen = Verdict.NOT_REPRODUCED if all_fail else Verdict.INCONCLUSIVE
    subject = f"the best of {len(measured)} pairs, in {best.subject}"
    return best._replace(seen=Verdict.REPRODUCED if passes else seen, subject=subject, p_value=0.0)


def level(check: Check, records: Records) -> Outcome:
    found = intervals.contrast(
        records.on(check.on), [check.a], check.metric, records.sets(check), lambda value: value
    )
    found = found.scaled(in_units(1, check.metric)) if found else None
    subject = f"{metric_name(check.metric, check.eval_set)}, {run_label(check.a)}"
    return judged(check, subject, found, records.standing(check.on, check.a))


def moves(check: Check, records: Records) -> Outcome:
    stays = difference(check, records)
    seen = stays.seen if stays.interval is None else Verdict.INCONCLUSIVE
    if stays.interval and stays.interval.decides and stays.interval.low * stays.interval.high > 0:
        seen = Verdict.REPRODUCED
    elif stays.seen is Verdict.REPRODUCED:
        seen = Verdict.NO_EFFECT
    return stays._replace(seen=seen, needs="not zero", p_value=1.0)


def share(check: Check, records: Records) -> Outcome:
    def kept(a: Any, b: Any, base: Any) -> Any:
        return np.divide(a - base, b - base)

    runs = check.a, check.b, check.base
    with np.errstate(all="ignore"):
        found = intervals.contrast(
            records.on(check.on), runs, check.metric, records.sets(check), kept
        )
    subject = (
        f"{run_label(check.a)}'s share (%) of {run_label(check.b)}'s change in "
        f"{metric_name(check.metric, check.eval_set)}"
    )
    found = found.scaled(100) if found else None
    return judged(check, subject, found, records.standing(check.on, *runs))


def spread(check: Check, records: Records) -> Outcome:
    sides = (check.a, check.on), (check.b, check.b_on or check.on)
    a, b = (
        [
            *mean_over_sets(
                records.on(on).select(run), check.metric, records.sets(check, on)
            ).values()
        ]
        for run, on in sides
    )
    subject = f"spread of {metric_name(check.metric, check.eval_set)}, {check.about('/')}"
    standing = weakest(*(records.standing(on, run) for run, on in sides))
    return judged(check, subject, intervals.ratio_of_spreads(a, b) if a and b else None, standing)


def cost(check: Check, records: Records) -> Outcome:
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
    if check.factor:
        drawn = reference.relative_cost(check.a, check.metric)
        check = dataclasses.replace(check, above=drawn / check.factor, below=drawn * check.factor)
    subject = f"{check.metric.replace('own_', '')} time, {check.about('/')}"
    return judged(check, subject, found)


def size(check: Check, records: Records) -> Outcome:
    """Check a method's stored size against the paper's. A size has no noise."""
    measured = records.costs.get(check.on, {}).get(check.a, {}).get("size")
    printed = reference.printed_size(check.on, check.a)
    assert check.factor
    check = dataclasses.replace(check, above=printed / check.factor, below=printed * check.factor)
    found = Interval(measured[0], measured[0], measured[0], "exact") if measured else None
    return judged(check, f"stored size in MB, {run_label(check.a)}", found)


def slope(check: Check, records: Records) -> Outcome:
    notes = [result.record.notes for result in records.on(check.on).select(check.a)]
    curves = [each["convergence"] for each in notes if "convergence" in each]
    slopes = [float(np.polyfit(np.log(c["passes"]), np.log(c["error"]), 1)[0]) for c in curves]
    found = intervals.of_mean(slopes) if slopes else None
    subject = "slope of log error against log passes"
    return judged(check, subject, found, records.standing(check.on, check.a))


def instability(check: Check, records: Records) -> Outcome:
    """Check that Laplace fails on the plain float32 route, which is the blog's.

    The package's own route takes no Cholesky factor, so it cannot fail.
    """
    failed = [
        bool(finding["posterior_fails"][index] or finding["link_failures"][index])
        for result in records.on(check.on).select(check.a)
        for finding in result.record.notes["findings"]
        for index, prior in enumerate(result.spec.settings["precisions"])
        if finding["rows"] > check.above and prior in check.priors
    ]
    seen = Verdict.INCONCLUSIVE if failed else Verdict.NOT_TESTED
    if len(set(failed)) == 1:
        seen = Verdict.REPRODUCED if failed[0] else Verdict.NOT_REPRODUCED
    subject = (
        f"in float32, {sum(failed)} of {len(failed)} fits on more than {check.above:,.0f} rows "
        f"fail, at priors of {min(check.priors):g} to {max(check.priors):g}"
    )
    return Outcome(seen, check, subject, None, "all fail", records.standing(check.on, check.a), 0)


def ranking(check: Check, records: Records) -> Outcome:
    """Check that runs keep their order after a change. The check fails if a pair clearly swaps.

    It cannot pass while some pair of runs has only one seed.
    """
    results, sets = records.on(check.on), records.sets(check)
    before = dict.fromkeys(check.among, ""), check.metric, sets
    after = {
        "released_ece": (before[0], "ece_as_released", sets),
        "shared_batchnorm": (before[0] | {"swag": "/last_sample"}, check.metric, sets),
        "training_normalisation": (*before[:2], [name + TRAINING_NORMALISATION for name in sets]),
    }[check.change]

    subject = f"order by {metric_name(check.metric, check.eval_set)} with {_CHANGES[check.change]}"
    pairs, swaps = list(itertools.combinations(check.among, 2)), {}
    for a, b in pairs:
        old, new = (
            intervals.difference(results, a + suffix[a], b + suffix[b], metric, names)
            for suffix, metric, names in (before, after)
        )
        if old is None or new is None:
            return Outcome(Verdict.NOT_TESTED, check, subject, needs="the same")
        if old.estimate * new.estimate < 0:
            swaps[f"{run_label(a)} and {run_label(b)}"] = max(map(_p_of_other_sign, (old, new)))
    lack_seeds = [len(results.select(a, b)) == 2 for a, b in pairs]
    if all(lack_seeds):
        return Outcome(Verdict.NOT_TESTED, check, f"{subject}: one seed gives no order")
    p_value = min(1.0, len(pairs) * min(swaps.values(), default=1))  # any of the pairs could swap
    seen = Verdict.NOT_REPRODUCED if p_value <= 1 - intervals.TAIL else Verdict.INCONCLUSIVE
    outcome = f"{len(swaps)} of {len(pairs)} pairs swap" if swaps else "the same"
    if swaps:
        outcome += f", most clearly {min(swaps, key=swaps.__getitem__)}"
    standing = records.standing(check.on, *check.among)
    seen = seen if swaps or any(lack_seeds) else Verdict.REPRODUCED
    return Outcome(seen, check, f"{subject}: {outcome}", None, "the same", standing, p_value)


def _p_of_other_sign(found: Interval) -> float:
    if not found.decides or found.low <= 0 <= found.high:
        return 1.0
    return found.p_value(-math.inf, 0) if found.estimate > 0 else found.p_value(0, math.inf)


def published(check: Check, records: Records) -> Outcome:
    number = reference.number_for(check)
    return reference.compare(number, records.on(check.on), check=check)


_CHANGES = {
    "released_ece": "the released ECE",
    "shared_batchnorm": "SWAG's shared BatchNorm statistics",
    "training_normalisation": "the training normalisation",
}
RULES: dict[str, Callable[[Check, Records], Outcome]] = {
    rule.__name__: rule
    for rule in (
        *(difference, any_pair, level, moves, share, spread),
        *(cost, size, slope, instability, ranking, published),
    )
}


_BOUNDS = ("above", "below", "within")
_PERCENTAGES = ("accuracy", "ece", "confidence", "auroc", "fpr95", "ece_as_released")
_READS = {  # the entries that each rule reads, besides `on`, `case` and `stand_in`
    "difference": ("a", "b", "metric", "set", "null", "without_seeds", *_BOUNDS),
    "any_pair": ("a", "b", "metric", "set", "above", "below"),
    "level": ("a", "metric", "set", *_BOUNDS),
    "moves": ("a", "b", "metric", "set", "within"),
    "share": ("a", "b", "base", "metric", "set", *_BOUNDS),
    "spread": ("a", "b", "b_on", "metric", "set", "above", "below"),
    "cost": ("a", "b", "metric", "factor", "above", "below"),
    "size": ("a", "metric", "factor"),
    "slope": ("a", *_BOUNDS),
    "instability": ("a", "above", "priors"),
    "ranking": ("among", "change", "metric", "set"),
    "published": ("a", "metric", "set", "source", "variant", "factor", "within"),
}
_NEEDED = {
    "a": "a run, in `a`",
    "b": "a run, in `b`",
    "base": "a run, in `base`",
    "metric": "a `metric`",
}


def _check_entries(kind: str, table: dict[str, Any]) -> None:
    """Refuse an entry that the rule would not read, and so the claim would not test."""
    reads = _READS[kind]
    for name in table.keys() - {"on", "case", "stand_in", *reads}:
        raise InputError(f"A {kind} check does not read `{name}`. It takes {', '.join(reads)}.")
    for name in (name for name in _NEEDED if name in reads and not table.get(name)):
        raise InputError(f"A {kind} check needs {_NEEDED[name]}, or it could not fail: {table}")
    for sole in table.keys() & {"within", "factor"}:
        for other in sorted(table.keys() & {"factor", *_BOUNDS} - {sole}):
            raise InputError(f"A check takes `{sole}` or `{other}`, and cannot read both: {table}")


def _possible_values(kind: str, metric: str) -> tuple[float, float]:
    """The range of what a rule finds, in the units of its bounds."""
    top = 2 if metric == "brier" else 100 if metric in _PERCENTAGES else math.inf
    lowest = {
        "difference": -top,
        "level": 0 if metric in STANDARD else -top,
        "spread": 0,
        "cost": 0,
    }
    return lowest.get(kind, -math.inf), top if kind in ("difference", "level") else math.inf


def checks_of(kind: str, table: dict[str, Any]) -> list[Check]:
    """Expand a claim's table into checks of one kind, and refuse any that could not fail."""
    if kind not in RULES:
        raise unknown("rule", kind, RULES)
    checks = expand(table)
    _check_entries(kind, table)
    for check in checks:
        (above, below), (lowest, highest) = check.bounds, _possible_values(kind, check.metric)
        has_bound = above < below and (above > lowest or below < highest)
        is_fraction = any(0 < bound < 1 for bound in check.bounds)
        if kind == "level" and check.metric in ("accuracy", "auroc", "confidence") and is_fraction:
            raise InputError(
                f"Bounds on {check.metric} are in per cent. Write 99 for 0.99: {table}"
            )
        if "null" in table and 0 not in check.bounds:
            raise InputError(f"A check reads `null` only where a bound is 0: {table}")
        lacks = {
            "ranking": "" if len(check.among) > 1 else "two or more runs in `among`",
            "published": "" if check.source else "a `source`",
            "size": "" if check.factor else "a `factor`",
            "moves": "" if check.within else "`within`",
            "instability": "" if has_bound and check.priors else "`above` and `priors`",
            "cost": "" if has_bound or check.factor else "a bound, or `factor`",
        }.get(
            kind,
            "" if has_bound else "a bound that some value misses: `above`, `below` or `within`",
        )
        if check.a == check.b and not check.b_on and kind != "ranking":
            lacks = lacks or "two different runs"
        if lacks:
            raise InputError(f"A {kind} check needs {lacks}, or it could not fail: {table}")
        if kind == "ranking" and check.change not in _CHANGES:
            raise unknown("change", check.change, _CHANGES)
    return checks
