"""The rows of Table 1 that have no runs, each with its command and its cost."""

from __future__ import annotations

import statistics

from repro.core.progress import duration
from repro.report.export import Blocks, Table
from repro.report.facts import Facts
from repro.report.paper_facts import IN_THE_PAPER
from repro.runs.vocabulary import run_label


def _command(facts: Facts, run: str) -> str:
    seeds = facts.study.seeds[: None if run == "de" else 1]  # the ensemble pools them all
    options = f"--profile evidence --dataset {facts.dataset} --seeds {','.join(map(str, seeds))}"
    return f"repro run {run} {options}"


def unrun_table(facts: Facts) -> Blocks:
    """For `Facts.costly`. It is empty once all rows have runs, or while MAP has none to time."""
    plain = facts.results.select("map")
    unrun = [run for run in IN_THE_PAPER if not facts.seeds(run)]
    if not (plain and unrun):
        return Blocks()
    epochs = plain.first.record.notes["curve"]["seconds"]
    typical = statistics.median(epochs)  # a mean would count the pauses of a long run
    rows = [
        [
            run_label(run),
            *(f"{facts.theirs('paper', run, metric)}" for metric in ("confidence", "auroc")),
            duration(facts.cost(run) * typical * len(epochs)),
            _command(facts, run),
        ]
        for run in unrun
    ]
    note = (
        "Times are rough, and include the networks that a method builds on. They scale MAP's "
        f"median epoch, of {duration(typical)} on {plain.first.record.provenance['hardware']}, by "
        "each method's cost on a smaller network. “repro plan” estimates them for your machine."
    )
    columns = ["Method", "Paper's confidence", "Paper's AUROC", "Training", "Command"]
    return Blocks([Table(columns, rows, note)])
