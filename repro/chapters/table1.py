"""The Table 1 chapter: why a cell is not confirmed, and what each method costs."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

from repro.claims.checks import Outcome
from repro.claims.reference import MARGINS, compare, find_published
from repro.claims.verdicts import Verdict
from repro.core.progress import counted
from repro.data.catalog import DATASETS
from repro.data.datasets.mnist import EMNIST_LETTERS, TRANSPOSED_TEST
from repro.report.benchmarks import machine, size_rows
from repro.report.export import Lines, Table, Text, number
from repro.report.facts import Facts
from repro.report.figures.canvas import (
    ERROR_BARS,
    Figure,
    colour,
    legend,
    panels,
    per_dataset,
    plain_log_ticks,
    style_of,
    styled,
)
from repro.report.paper_facts import IN_THE_PAPER
from repro.report.prose import listed, protocol
from repro.report.record_panels import with_records
from repro.report.tables import NOT_AVAILABLE, Column, estimate, metric_and_set, metrics_table
from repro.report.verdicts import badge
from repro.runs.record import published_benchmark
from repro.runs.results import OOD_MEAN, Results
from repro.runs.vocabulary import label_of, metric_name, run_label

NO_GAPS = "No cell of the paper's MNIST table was tested here and left unconfirmed."


class Gap(NamedTuple):
    """A cell's gap from the paper, as judged and under two changes, and its gap from the blog."""

    cell: str
    as_judged: Outcome
    without_our_error: Outcome
    with_digits: Outcome
    from_blog: Outcome | None


def gaps(results: Results) -> list[Gap]:
    results, found = results.select(dataset="mnist"), []
    for run in results.by_run():
        sets = results.ood_sets("mnist")
        with_digits = [TRANSPOSED_TEST if name == EMNIST_LETTERS else name for name in sets]
        for metric in MARGINS:
            paper, blog = (
                find_published(source, "mnist", run.first.run, OOD_MEAN, metric)
                for source in ("paper", "blog")
            )
            if paper is None:
                continue
            as_judged = compare(paper, results)
            if as_judged.verdict in (
                Verdict.CONSISTENT,
                Verdict.INCONCLUSIVE,
                Verdict.NOT_REPRODUCED,
            ):
                found.append(
                    Gap(
                        f"{label_of(run.first)}'s {metric_name(metric)}",
                        as_judged,
                        compare(paper, results, exact=True),
                        compare(paper, results, with_digits),
                        compare(blog, results) if blog else None,
                    )
                )
    return found


def _shown(evidence: Outcome | None) -> Lines | str:
    if evidence is None or evidence.interval is None:
        return NOT_AVAILABLE
    estimate, low, high = evidence.interval.estimate, evidence.interval.low, evidence.interval.high
    ends = f" [{number(low, 2)}, {number(high, 2)}]" if math.isfinite(low) else ""
    return Lines([[f"{number(estimate, 2)}{ends}"], [badge(evidence.verdict)]])


def gap_table(results: Results) -> Table:
    """A table of the paper's MNIST cells that were tested and not confirmed, judged four ways."""
    rows = [[gap.cell, *map(_shown, gap[1:])] for gap in gaps(results)]
    lead = "Differences in points, with 90% intervals." if rows else NO_GAPS
    columns = ["Ours − paper", "With endless seeds", "With transposed digits", "Ours − blog"]
    note = f"{lead} {protocol(results.select(dataset='mnist'))}"
    return Table(["Cell", *columns], rows, note)


def gap_reading(results: Results) -> Text:
    """Sentences that say what `gap_table` shows."""
    found = gaps(results)
    if not found:
        return Text([])

    def cells(column: Callable[[Gap], Outcome | None], *verdicts: Verdict) -> str:
        matching = [gap.cell for gap in found if (each := column(gap)) and each.verdict in verdicts]
        return listed(matching) or "none"

    inconclusive = cells(
        lambda gap: gap.without_our_error, Verdict.INCONCLUSIVE, Verdict.CONSISTENT
    )
    with_digits = cells(lambda gap: gap.with_digits, Verdict.REPRODUCED)
    as_the_blog = cells(lambda gap: gap.from_blog, Verdict.REPRODUCED)
    return Text(
        [
            f"Of the {counted(len(found), 'cell')}, the paper's own error bar would leave "
            f"{inconclusive} unconfirmed, however many seeds we ran to the same mean.",
            f"With transposed digits in place of letters, {with_digits} would be reproduced.",
            f"The blog's number, which is on our OOD sets, is reproduced for {as_the_blog}.",
        ]
    )


def letters_against_digits(results: Results) -> Table:
    """A table of OOD confidence and AUROC on EMNIST letters and on transposed digits.

    The OOD mean uses the letters, and the digits are nearest to the paper's set.
    """
    columns = [(metric, name) for metric in MARGINS for name in (EMNIST_LETTERS, TRANSPOSED_TEST)]
    return metrics_table(results.select(dataset="mnist"), *columns)


@styled
def cost_against_paper(facts: Facts) -> Figure:
    """Draw each method's benchmarked time divided by MAP's, beside the paper's Figure 5."""
    runs = [run for run in IN_THE_PAPER if run != "map"]
    grid, places = panels(2, 2.4, sharex=True, sharey=True), range(len(runs))
    for axes, quantity in zip(grid, ("training", "prediction"), strict=True):
        found = [find_published("paper", "", run, "", quantity) for run in runs]
        ours = [facts.cost(run, quantity) for run in runs]
        theirs = [each.mean if each else math.nan for each in found]
        axes.axvline(1, color="black", linewidth=0.8)
        axes.hlines(places, ours, theirs, color="#bbbbbb")
        axes.plot(theirs, places, "kD", mfc="white", markersize=7, label="the paper's Figure 5")
        axes.plot(ours, places, "o", color=colour("la_star"), label="our benchmark")
        axes.set(xscale="log", xlabel=f"{quantity} time ÷ MAP's")
    plain_log_ticks(grid[0].xaxis)
    grid[0].set_yticks(places, map(run_label, runs))
    grid[0].set_ylim(len(runs) - 0.5, -0.5)
    legend(grid[0])
    caption = (
        f"The axes are logarithmic. Our times are on {DATASETS[facts.dataset]} at the paper's "
        f"epochs, whatever this page's profile. {machine(published_benchmark('costs'))}"
    )
    alt = "Each method's training and prediction time over MAP's, ours beside the paper's."
    return Figure(grid[0].figure, alt, caption)


def cost_ratio_table(facts: Facts, *runs: str) -> Table:
    """A table of each method's time divided by MAP's, beside the paper's Figure 5."""
    rows = []
    for run in runs:
        row: list[object] = [run_label(run)]
        for quantity in ("training", "prediction"):
            theirs = find_published("paper", "", run, "", quantity)
            row += with_records(published_benchmark("costs"), f"{facts.cost(run, quantity):.2f}")
            row.append(f"{theirs.mean:.2f}" if theirs else "")
        rows.append(row)
    columns = [f"{what}, {who}" for what in ("Training", "Prediction") for who in ("ours", "paper")]
    note = (
        f"Time as a multiple of MAP's, on {DATASETS[facts.dataset]} at the paper's epochs, "
        f"whatever this page's profile. {machine(published_benchmark('costs'))}"
    )
    return Table(["Method", *columns], rows, note)


RATE_SEARCH = "MC Dropout's training time covers three networks, one for each rate tried."
NOT_TIMED = "The benchmark timed another protocol than these runs', so no figure joins the two."


def cost_against_quality(results: Results, quality: Column = "auroc") -> Any:
    """Draw a metric against the serial benchmark's times, for runs whose protocol was timed."""
    same = Results(result for result in results if not result.departures)
    return _cost_against_quality(same, quality) if same else Text([NOT_TIMED])


@per_dataset
def _cost_against_quality(results: Results, quality: Column) -> Figure | None:
    record, pair = published_benchmark("costs"), metric_and_set(quality)
    costs = record.get("rows", {}).get(results.first.dataset, {})
    scores = {run: estimate(results, run, *pair) for run in results.runs if run in costs}
    known = {run: score for run, score in scores.items() if score}
    if "map" not in costs or not known:
        return None
    both = panels(2, 4.0, sharey=True)
    for axes, quantity in zip(both, ("training", "prediction"), strict=True):
        times = {run: statistics.median(costs[run][quantity]) for run in ["map", *known]}
        for run, score in known.items():
            first = results.select(run).first
            axes.errorbar(
                *(times[run] / times["map"], score.mean, score.error),
                label=label_of(first),
                linestyle="",
                markersize=8,
                **style_of(first),
            )
        axes.set(xscale="log", xlabel=f"{quantity} time ÷ MAP's")
        plain_log_ticks(axes.xaxis)
    both[0].set_ylabel(metric_name(*pair, unit=True))
    legend(both[0], 5)
    alt = f"{metric_name(*pair)} against training time and against prediction time."
    return Figure(both[0].figure, alt, f"{RATE_SEARCH} {machine(record)}", spread=ERROR_BARS)


def size_table() -> Table:
    """A table of what each method stores for WRN-16-4, beside the paper's Table 2.2."""
    note = "Each size is measured from the tensors that define a fitted method, for WRN-16-4."
    return Table(*size_rows(published_benchmark("sizes")), note)
