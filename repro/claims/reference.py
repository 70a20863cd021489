"""The paper's and the blog's numbers, and the rule for whether a result reproduces one.

The paper's numbers come from its reprint in Kristiadi's dissertation (2022); those in a figure are
read from the drawing's coordinates.
"""

from __future__ import annotations

import csv
import dataclasses
import functools
import math
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from repro.claims.checks import EQUAL_WITHIN, Check, Outcome, judged
from repro.claims.intervals import one_against, standard_error, welch
from repro.claims.verdicts import Verdict, limited
from repro.core.errors import InputError
from repro.data.datasets.mnist import EMNIST_LETTERS
from repro.runs.profiles.protocol import Standing
from repro.runs.results import OOD_MEAN, Results, mean_over_sets
from repro.runs.vocabulary import in_units, metric_name, run_label, set_name

MARGINS = {metric: EQUAL_WITHIN[metric] for metric in ("confidence", "auroc")}
BLOGS_NETWORK = "the blog's network trained for 150 epochs without dropout, unlike the paper's"
PAPERS_SWAG = "the released code gives all of SWAG's samples the last sample's BatchNorm statistics"
ROUNDING = 0.05
AVERAGED = {
    ("paper", "mnist"): {"emnist_digits", "fmnist", "kmnist"},
    ("paper", "cifar10"): {"svhn", "lsun", "cifar100"},
    ("blog", "mnist"): {EMNIST_LETTERS, "fmnist", "kmnist"},
    ("blog", "cifar10"): {"svhn", "cifar100"},
}
# Sets near enough to a source's for a mean to be compared, but not for a miss to count against it.
NEAR = {EMNIST_LETTERS: "emnist_digits", "svhn_test_recrop": "svhn"}


class Published(NamedTuple):
    """A number from the paper or the blog, in the book's units, with a standard error as spread."""

    source: str
    table: str
    dataset: str
    method: str
    variant: str
    eval_set: str
    metric: str
    mean: float
    error: float | None
    seeds: int | None


@functools.cache
def published_numbers() -> list[Published]:
    with Path(__file__).with_name("reference_numbers.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    numbers = []
    for row in rows:
        seeds = int(row["seeds"]) if row["seeds"] else None
        divisor = math.sqrt(seeds or 1) if row["spread_kind"] == "std" else 1
        error = float(row["spread"]) / divisor if seeds else None
        names = (row[name] for name in Published._fields[:7])
        numbers.append(Published._make([*names, float(row["mean"]), error, seeds]))
    return numbers


@functools.cache
def _index() -> dict[tuple[object, ...], Published]:
    return {(number.source, *number[2:7]): number for number in published_numbers()}


def find_published(
    source: str, dataset: str, method: str, eval_set: str, metric: str, variant: str = ""
) -> Published | None:
    return _index().get((source, dataset, method, variant, eval_set, metric))


def number_for(check: Check) -> Published:
    method = check.a.partition("/")[0]
    number = find_published(
        check.source, check.on, method, check.eval_set, check.metric, check.variant
    )
    if number is None:
        raise InputError(f"The {check.source} has no number for {check}.")
    return number


def relative_cost(method: str, quantity: str) -> float:
    """A method's `training` or `prediction` time in the paper's Figure 5, divided by MAP's."""
    return _index()["paper", "", method, "", "", quantity].mean


def printed_size(dataset: str, method: str) -> float:
    """A method's size in the paper's Table 2.2, in megabytes."""
    if (number := find_published("paper", dataset, method, "", "size")) is None:
        raise InputError(f"Table 2.2 has no size for {method} on {dataset}.")
    return number.mean


def has_relative_cost(method: str, quantity: str) -> bool:
    return ("paper", "", method, "", "", quantity) in _index()


def set_caveat(results: Results, source: str = "") -> str:
    """Words on how the sets in the results' OOD mean differ from those in a source's.

    Without a source, the paper's sets are compared, and the blog's count as a match too.
    """
    if not results or ("paper", results.first.dataset) not in AVERAGED:
        return ""
    dataset = results.first.dataset
    ours, theirs = set(results.ood_sets(dataset)), AVERAGED[source or "paper", dataset]
    if ours == theirs or (not source and ours == AVERAGED["blog", dataset]):
        return ""
    lacked, added = (", ".join(sorted(map(set_name, s))) for s in (theirs - ours, ours - theirs))
    whose = f"the {source or 'paper'}"
    if added and lacked:
        return f"we use {added} where {whose} uses {lacked}"
    return f"we add {added} to {whose}'s OOD sets" if added else f"we lack {whose}'s {lacked}"


def run_of_source(source: str, dataset: str, run: str) -> tuple[str, str]:
    """The run that has the source's own protocol for a method, and why that is not `run` itself."""
    if (source, dataset) == ("blog", "cifar10") and "/" not in run:
        return f"{run}/blog", BLOGS_NETWORK
    if (source, dataset, run) == ("paper", "cifar10", "swag"):
        return "swag/last_sample", PAPERS_SWAG
    return run, ""


def compare(
    number: Published,
    results: Results,
    sets: list[str] | None = None,
    exact: bool = False,
    check: Check | None = None,
) -> Outcome:
    """Judge the results' mean minus a published number, with no verdict beyond the run's standing.

    To see why a number is missed, average other `sets`, or take the results' mean as `exact`.
    """
    results = results.select(dataset=number.dataset)
    check = check or Check(number.dataset, number.method, metric=number.metric, set=number.eval_set)
    check = dataclasses.replace(check, source=number.source, **_range(check, number))
    theirs_too, difference = run_of_source(number.source, number.dataset, check.a)
    if theirs_too in results.runs:
        check, difference = dataclasses.replace(check, a=theirs_too), ""
    elif difference:
        check = dataclasses.replace(check, stand_in=difference)
    name = f"{metric_name(number.metric, number.eval_set)}, {run_label(check.a)}"
    own_sets = results.sets_behind(number.eval_set, number.dataset) if results else []
    ours = mean_over_sets(results.select(check.a), number.metric, sets or own_sets)
    if not ours:
        return judged(check, name, None)

    values = [in_units(value, number.metric) for value in ours.values()]
    error, mean = standard_error(values) or 0.0, statistics.fmean(values)
    # A figure without error bars is taken to vary between its five seeds as our runs do.
    drawn = error * math.sqrt(len(values) / 5)
    theirs = number.mean, drawn if number.error is None else number.error, number.seeds or 5
    without_our_error = welch([mean, mean], *theirs)
    interval = without_our_error if exact else welch(values, *theirs)
    if len(values) == 1 and number.error and not exact:
        interval = one_against(mean, *theirs)

    averaged = AVERAGED[number.source, number.dataset]
    has_their_sets = number.eval_set != OOD_MEAN or set(own_sets) == averaged
    is_comparable = has_their_sets or averaged == {
        name if name in averaged else NEAR.get(name) for name in own_sets
    }
    is_theirs = is_comparable and not difference
    standing = results.standing_of(check.a) if is_theirs else Standing.OTHER
    evidence = judged(check, f"{name}: ours − the {number.source}'s", interval, standing)
    seen = evidence.seen
    if seen is Verdict.NOT_REPRODUCED and is_comparable and not has_their_sets:
        seen = Verdict.INCONCLUSIVE
    elif (
        seen is without_our_error.verdict(*check.bounds) is Verdict.INCONCLUSIVE
        and -math.inf < interval.low <= 0 <= interval.high
        and theirs[1] >= (0 if exact else error)
    ):
        seen = Verdict.CONSISTENT
    return evidence._replace(seen=seen, verdict=limited(seen, standing))


def _range(check: Check, number: Published) -> dict[str, Any]:
    if check.factor:
        above, below = number.mean / check.factor, number.mean * check.factor
        return {"above": above - number.mean, "below": below - number.mean}
    return {"within": check.within or MARGINS[number.metric] + ROUNDING}
