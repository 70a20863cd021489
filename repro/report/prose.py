"""Sentences that state a result. They are generated, so that other seeds give other sentences."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable

from repro.claims.intervals import Interval, difference, is_pooled
from repro.progress import counted
from repro.report.export import Text, number
from repro.results import Result, Results
from repro.vocabulary import (
    decimals,
    default_set,
    difference_decimals,
    in_units,
    is_percentage,
    metric_name,
    set_name,
)

NOT_IN_PROFILE = (
    "There are no runs of this experiment here: the profile leaves it out, or has none on record."
)


def listed(items: Iterable[object]) -> str:
    words = list(map(str, items))
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def protocol(results: Results) -> str:
    """Profile, data and number of seeds, for a caption."""
    parts = []
    for part in results.by_dataset():
        first, counts = part.first, sorted({len(run) for run in part.by_run()})
        seeds = counted(counts[-1], "seed")
        seeds = f"{counts[0]} to {seeds}" if len(counts) > 1 else seeds
        reduced = ", reduced protocol" if first.reduced else ""
        parts.append(f"{first.spec.data.title}: profile {first.profile}{reduced}, {seeds}.")
    return " ".join(parts)


def describe_runs(results: Results) -> str:
    """Where the numbers of one data set come from."""
    first = results.first
    seeds = list(dict.fromkeys(result.seed for result in results))
    extent = f"reduced protocol: {first.reduced}" if first.reduced else "the paper's full protocol"
    fresh = [result for result in results if result.computed]
    earlier = len(results) - len(fresh)
    origins = [f"{earlier} recorded earlier"] * bool(earlier)
    if fresh:
        which = f" ({listed(dict.fromkeys(r.label for r in fresh))})" * bool(earlier)
        origins.append(f"{len(fresh)} computed just now{which}")
    hardware = Counter(
        r.provenance["hardware"] for result in results for r in result.lineage.values()
    )
    missing = dict.fromkeys(set_name(name) for result in results for name in result.unavailable)
    return (
        f"{first.spec.data.title}, profile {first.profile} ({extent}). "
        f"Seed{'s' * (len(seeds) > 1)} {listed(seeds)}. "
        f"Runs: {listed(origins)}, on {listed(hardware)}."
        + (f" Not available: {listed(missing)}." if missing else "")
    )


def provenance(*results: Results) -> Text:
    """Which profile, data and seeds a page shows, and which runs were computed just now."""
    parts = sum(results, Results()).by_dataset()
    return Text([describe_runs(part) for part in parts] or [NOT_IN_PROFILE], "repro-provenance")


def interval_text(interval: Interval, places: int) -> str:
    if interval.high - interval.low == float("inf"):
        return "one seed, so no interval"
    return f"90% interval {number(interval.low, places)} to {number(interval.high, places)}"


def _shared_seeds(a: Results, b: Results) -> str:
    """Pairing drops the other seeds, so the difference is not that of the table's means."""
    first, second = ({result.seed for result in side} for side in (a, b))
    if first == second or is_pooled(a.first) or is_pooled(b.first):
        return ""
    return f" on the {counted(len(first & second), 'seed')} that both have"


def _comparison(part: Results, a: str, b: str, metric: str, eval_set: str) -> str | None:
    sets = part.sets_behind(eval_set, part.first.dataset)
    if (found := difference(part, a, b, metric, sets)) is None:
        return None
    found, places = found.scaled(in_units(1, metric)), difference_decimals(metric)
    first, second = (part.select(run).first.label for run in (a, b))
    subject = f"{first}'s {metric_name(metric, eval_set)}"
    if max(abs(found.low), abs(found.high)) < 1e-9 or (
        found.estimate == 0 and found.basis == "n = 1"
    ):
        return f"{subject} is the same as {second}'s."
    size = f"{number(abs(found.estimate), places)}{' points' * is_percentage(metric)}"
    direction = "below" if found.estimate < 0 else "above"
    doubt = ", which includes zero" if -float("inf") < found.low <= 0 <= found.high else ""
    where = _shared_seeds(part.select(a), part.select(b))
    bounds = f"{interval_text(found, places)}{doubt}"
    return f"{subject} is {size} {direction} {second}'s{where} ({bounds})."


def _heading(part: Results) -> str:
    return f"{part.first.spec.data.title}{' (reduced)' * bool(part.first.reduced)}:"


def compare(
    results: Results, a: str | list[str], b: str, *metrics: str, eval_set: str = ""
) -> Text:
    """How each run in `a` differs from `b`, with the paired 90% interval of the difference."""
    paragraphs = []
    for part in results.by_dataset():
        sentences = [
            _comparison(part, run, b, metric, eval_set or default_set(metric))
            for run in ([a] if isinstance(a, str) else a)
            for metric in metrics or ["confidence"]
        ]
        if any(sentences):
            paragraphs.append(" ".join([_heading(part), *filter(None, sentences)]))
    return Text(paragraphs)


def rank(results: Results, metric: str, eval_set: str = "") -> Text:
    """The runs in order of a metric's mean."""
    eval_set, paragraphs = eval_set or default_set(metric), []
    for part in results.by_dataset():
        means = {
            run.first.label: in_units(statistics.fmean(values.values()), metric)
            for run in part.by_run()
            if (values := part.values(run.first.run, metric, eval_set))
        }
        order = [
            f"{k} {number(means[k], decimals(metric))}"
            for k in sorted(means, key=means.__getitem__)
        ]
        name = metric_name(metric, eval_set, unit=True)
        if order:
            paragraphs.append(
                f"{_heading(part)} {name}, from lowest to highest: {', '.join(order)}."
            )
    return Text(paragraphs)


def tuning_remark(results: Iterable[Result]) -> str:
    """Whether a search ended at its edge, or an optimisation short of its optimum."""
    notes = [result.record.notes for result in results]
    problems = {
        "at the edge of the range": sum(bool(each.get("at_edge")) for each in notes),
        "not converged": sum(each.get("converged") is False for each in notes),
    }
    return "; ".join(f"{n} of {len(notes)} {problem}" for problem, n in problems.items() if n)
