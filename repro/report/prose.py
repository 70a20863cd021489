"""Sentences that state a result. They are generated, so that other seeds give other sentences."""

from __future__ import annotations

import dataclasses
import statistics
from collections import Counter
from collections.abc import Callable, Iterable

from repro.claims.intervals import ROWS_ONLY, Interval, difference, paired_seeds
from repro.core.progress import counted
from repro.report.export import Text, number, to_html
from repro.runs.evidence import COSTLY_PROFILE
from repro.runs.profiles.protocol import Standing
from repro.runs.result import Result
from repro.runs.results import Results
from repro.runs.study import DEFAULT_PROFILE, Study
from repro.runs.vocabulary import (
    decimals,
    default_set,
    difference_decimals,
    in_units,
    is_percentage,
    label_of,
    metric_name,
    narrowed_mean,
    network_name,
    set_name,
)

NOT_IN_PROFILE = (
    "There are no runs of this experiment here: the profile leaves it out, or has none on record."
)


MOST_NAMED = 6  # a caption only counts the runs of a longer list
_IN_WORDS = {
    Standing.FULL: "at the paper's scale",
    Standing.ONE_NETWORK: "at the paper's scale",
    Standing.OTHER: "not at the paper's settings",
}


def listed(items: Iterable[object]) -> str:
    words = list(map(str, items))
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _by_standing(results: Results, words: Callable[[Standing], str]) -> list[tuple[str, str]]:
    """The words for each standing of one data set's runs, and who has it; the usual one first."""
    labels: dict[str, list[str]] = {}
    for run in sorted(results.by_run(), key=lambda run: -run.standing_of(run.first.run).weakness):
        labels.setdefault(words(run.standing_of(run.first.run)), []).append(label_of(run.first))
    return [
        (text, listed(names) if len(names) <= MOST_NAMED else f"{len(names)} runs")
        for text, names in sorted(labels.items(), key=lambda each: -len(each[1]))
    ]


def standing_text(results: Results) -> str:
    """The usual standing of one data set's runs, with any exceptions by name."""
    (usual, _), *others = _by_standing(results, str)
    exceptions = ", and ".join(f"{standing} for {runs}" for standing, runs in others)
    return f"{usual}, but {exceptions}" if others else usual


def _plain_standing(results: Results) -> str:
    """`standing_text` for a reader who does not know the standings' names."""
    (usual, _), *others = _by_standing(results, _IN_WORDS.__getitem__)
    return usual + "".join(f", except for {runs}" for _, runs in others)


def data_and_network(results: Results, *remarks: str) -> str:
    remark = ", ".join(filter(None, [network_name(result.spec for result in results), *remarks]))
    return results.first.spec.data.title + (f" ({remark})" if remark else "")


def title(results: Results) -> str:
    """The data set's name, with a remark on any runs that are not at the paper's settings."""
    remark = _plain_standing(results)
    return data_and_network(results, "" if remark == _IN_WORDS[Standing.FULL] else remark)


def _seed_counts(results: Results) -> str:
    """How many seeds the runs have, such as `5 seeds` or `1 to 5 seeds`."""
    counts = sorted({len(run) for run in results.by_run()})
    most = counted(counts[-1], "seed")
    return f"{counts[0]} to {most}" if len(counts) > 1 else most


def protocol(results: Results) -> str:
    """A caption's sentences on the data, the seeds, the settings and a profile of the user's."""
    parts = []
    for part in results.by_dataset():
        is_the_books = {result.profile for result in part} <= {DEFAULT_PROFILE, COSTLY_PROFILE}
        profile = "" if is_the_books else f" (profile {_profiles(part)})"
        settings = _plain_standing(part)
        parts.append(f"{data_and_network(part)}: {_seed_counts(part)}, {settings}{profile}.")
    return " ".join(parts)


def _profiles(results: Results) -> str:
    return listed(dict.fromkeys(result.profile for result in results))


def describe_runs(results: Results) -> str:
    """A paragraph on where one data set's numbers come from: profile, seeds and hardware."""
    first = results.first
    seeds = list(dict.fromkeys(result.seed for result in results))
    changes = ", ".join(dict.fromkeys(each for result in results for each in result.departures))
    notes = dict.fromkeys(result.note for result in results if result.departures)
    extent = "; ".join(
        filter(None, [standing_text(results), changes and f"reduced or changed: {changes}", *notes])
    )
    fresh = [result for result in results if result.computed]
    earlier = len(results) - len(fresh)
    origins = [f"{earlier} recorded earlier"] if earlier else []
    if fresh:
        which = f" ({listed(dict.fromkeys(label_of(r) for r in fresh))})" if earlier else ""
        origins.append(f"{len(fresh)} computed just now{which}")
    hardware = Counter(
        r.provenance["hardware"] for result in results for r in result.lineage.values()
    )
    return (
        f"{first.spec.data.title}, profile {_profiles(results)} ({extent}). "
        f"Seed{'s' if len(seeds) > 1 else ''} {listed(seeds)}. "
        f"Runs: {listed(origins)}, on {listed(hardware)}."
        + _missing_sets(results)
        + "".join(map(_refit_remark, results))
        + "".join(f" {each}" for each in remarks(results))
    )


def _missing_sets(results: Results) -> str:
    """Sentences on the evaluation sets that none of the runs has, and those that only some have."""
    lacked = dict.fromkeys(name for result in results for name in result.unavailable)
    scored = {name for result in results for name in result.scores}
    by_all = listed(dict.fromkeys(set_name(name) for name in lacked if name not in scored))
    by_some = listed(dict.fromkeys(set_name(name) for name in lacked if name in scored))
    return (f" Not available: {by_all}." if by_all else "") + (
        f" Only some of the runs have results on {by_some}." if by_some else ""
    )


def remarks(results: Results) -> list[str]:
    """Sentences on how a user's rows were split, and which seeds keep a set out of the OOD mean."""
    return list(filter(None, [results.first.spec.data.rows_in_words, narrowed_mean(results)]))


def _refit_remark(result: Result) -> str:
    if not result.refitted:
        return ""
    sets = listed(sorted({set_name(name) for name, _ in result.refitted}))
    return (
        f" {label_of(result)}, seed {result.seed}, has numbers on {sets} from a refit, because the "
        "recorded weights are not on this machine."
    )


@dataclasses.dataclass(repr=False)
class Provenance(Text):
    """A line about a page's runs, which opens to show their seeds, machines and changes."""

    line: str = ""

    def _repr_html_(self) -> str:
        details = "".join(f"<p>{to_html(paragraph)}</p>" for paragraph in self.paragraphs)
        link = '<a href="../book/rules.html#standing">What the standings mean</a>'
        return (
            f'<details class="{self.style} mathjax_ignore">'
            f"<summary>{to_html(self.line)}</summary>{details}<p>{link}.</p></details>"
        )


def provenance(*results: Results) -> Text:
    """Say which profile, data and seeds the results have, and which runs were computed just now.

    Parameters
    ----------
    results
        One or more `Results`, such as all those that a page shows.
    """
    parts = sum(results, Results()).by_dataset()
    if not parts:
        return Text([NOT_IN_PROFILE], "repro-provenance")
    extents = (f"{data_and_network(p)}, {_seed_counts(p)}, {_plain_standing(p)}" for p in parts)
    fresh = sum(result.computed for part in parts for result in part)
    line = f"Runs: {'; '.join(extents)}." + (f" New runs: {fresh}." if fresh else "")
    return Provenance([describe_runs(part) for part in parts], "repro-provenance", line)


def interval_text(interval: Interval, places: int) -> str:
    if interval.high - interval.low == float("inf"):
        return "one seed, so no interval"
    ends = f"90% interval {number(interval.low, places)} to {number(interval.high, places)}"
    if interval.basis != ROWS_ONLY:
        return ends
    doubt = "" if interval.decides else ", so it decides nothing between different networks"
    return f"{ends}, without seed variance{doubt}"


def _shared_seeds(a: Results, b: Results) -> str:
    """Words that say how many seeds two runs share, if pairing drops any others.

    The difference is then not that of the table's means.
    """
    seeds = paired_seeds(list(a), list(b))
    if len(seeds) in (0, max(len(a), len(b))):
        return ""
    return f" on the {counted(len(seeds), 'seed')} that both have"


def _comparison(part: Results, a: str, b: str, metric: str, eval_set: str) -> str | None:
    part.check_names(metric, eval_set)
    sets = part.sets_behind(eval_set, part.first.dataset)
    if (found := difference(part, a, b, metric, sets)) is None:
        return None
    found, places = found.scaled(in_units(1, metric)), difference_decimals(metric)
    first, second = (label_of(part.select(run).first) for run in (a, b))
    subject = f"The {metric_name(metric, eval_set)} of {first}"
    if max(abs(found.low), abs(found.high)) < 1e-9 or (
        found.estimate == 0 and found.basis == "n = 1"
    ):
        return f"{subject} is the same as that of {second}."
    unit = " points" if is_percentage(metric) else ""
    relation = "below" if found.estimate < 0 else "above"
    if found.estimate < 0:  # so that the interval is of the size that the sentence gives
        found = dataclasses.replace(
            found, estimate=-found.estimate, low=-found.high, high=-found.low
        )
    size = f"{number(found.estimate, places)}{unit} {relation}"
    if not round(found.estimate, places):
        size = f"within {number(10**-places, places)}{unit} of"
    doubt = ", which includes zero" if -float("inf") < found.low <= 0 <= found.high else ""
    where = _shared_seeds(part.select(a), part.select(b))
    return f"{subject} is {size} that of {second}{where} ({interval_text(found, places)}{doubt})."


def _heading(part: Results) -> str:
    return f"{title(part)}:"


def compare(
    results: Results, a: str | list[str], b: str, *metrics: str, eval_set: str = ""
) -> Text:
    """Say in sentences how runs differ from a baseline, with a 90% interval for each difference.

    The interval is paired where the two runs share networks.

    Parameters
    ----------
    results
        Results that hold the runs. Each data set gets a paragraph.
    a
        A run's name, such as `la`, or a list of names.
    b
        The name of the baseline, such as `map`.
    metrics
        The metrics to compare, such as `auroc` or `nll`. By default, confidence.
    eval_set
        By default, the OOD mean for confidence and AUROC, and the test set for the others.
    """
    paragraphs, runs = [], [a] if isinstance(a, str) else a
    results.select(*runs, b)  # a mistyped name is an error
    for part in results.by_dataset():
        sentences = [
            _comparison(part, run, b, metric, eval_set or default_set(metric))
            for run in runs
            for metric in metrics or ["confidence"]
        ]
        if any(sentences):
            paragraphs.append(" ".join([_heading(part.select(*runs, b)), *filter(None, sentences)]))
    return Text(paragraphs)


def rank(results: Results, metric: str, eval_set: str = "") -> Text:
    """List the runs in a sentence, from the lowest mean of a metric to the highest.

    Parameters
    ----------
    results
        The runs to rank. Each data set gets a sentence.
    metric
        The metric to rank by, such as `auroc` or `nll`.
    eval_set
        By default, the OOD mean for confidence and AUROC, and the test set for the others.
    """
    eval_set, paragraphs = eval_set or default_set(metric), []
    for part in results.by_dataset():
        means = {
            label_of(run.first): in_units(statistics.fmean(values.values()), metric)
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
    """A remark on how many searches ended at the edge of their range, or did not converge."""
    notes = [result.record.notes for result in results]
    problems = {
        "at the edge of the range": sum(bool(each.get("at_edge")) for each in notes),
        "not converged": sum(each.get("converged") is False for each in notes),
    }
    return "; ".join(f"{n} of {len(notes)} {problem}" for problem, n in problems.items() if n)


def progress(study: Study, experiment: str) -> Text:
    """A paragraph on how much of an experiment is on record, for a page without a finding yet."""
    requests = study.requests(experiment)
    done = len(study.recorded(requests))
    state = (
        f"Only {done} of this experiment's {len(requests)} runs are done, so we report no result."
        if done
        else "This experiment has not been run with these seeds and settings."
    )
    return Text([f"{state} The command “repro study {experiment} --profile evidence” runs it."])
