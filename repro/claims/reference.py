"""The paper's and the blog's numbers, and the rule for whether one of ours reproduces them.

The paper's are second-hand: the blog's authors transcribed them.
"""

from __future__ import annotations

import csv
import functools
import math
import statistics
from pathlib import Path
from typing import NamedTuple

from repro.claims.intervals import Verdict, welch
from repro.claims.rules import Check, Evidence, judged
from repro.results import Results, mean_over_sets
from repro.vocabulary import in_units, metric_name, run_label

MARGINS = {"confidence": 2.0, "auroc": 0.5}
ROUNDING = 0.05


class Published(NamedTuple):
    """In per cent. The paper's ± is a standard error, and the blog's a standard deviation."""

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


def find_published(
    source: str, dataset: str, method: str, eval_set: str, metric: str, variant: str = ""
) -> Published | None:
    wanted = source, dataset, method, variant, eval_set, metric
    return next((n for n in published_numbers() if (n.source, *n[2:7]) == wanted), None)


def compare(
    number: Published, results: Results, sets: list[str] | None = None, exact: bool = False
) -> Evidence:
    """A number belongs to one network and its data, so a reduced protocol cannot test it.

    To see why a number is missed, average other `sets`, or take our mean as `exact`.
    """
    results = results.select(dataset=number.dataset)
    check = Check(number.dataset, within=MARGINS[number.metric] + ROUNDING)
    name = f"{metric_name(number.metric, number.eval_set)}, {run_label(number.method)}"
    if sets is None:
        sets = results.sets_behind(number.eval_set, number.dataset) if results else []
    ours = mean_over_sets(results.select(number.method), number.metric, sets)
    if not ours or number.error is None or number.seeds is None:
        return judged(check, name, None)
    values = [in_units(value, number.metric) for value in ours.values()]
    if exact:
        values = [statistics.fmean(values)] * 2
    interval = welch(values, number.mean, number.error, number.seeds)
    evidence = judged(check, f"{name}: ours − the {number.source}'s", interval)
    return evidence._replace(verdict=Verdict.NOT_TESTED) if results.first.reduced else evidence
