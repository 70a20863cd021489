"""What each run costs, from the benchmark records."""

from __future__ import annotations

from repro.report.benchmarks import costs_rows, machine
from repro.report.export import Table
from repro.runs.record import published_benchmark


def cost_table(*runs: str) -> Table:
    """A table of the runs' training and prediction times, from the serial benchmark's record.

    A run's own timings are not used, because they mix machines and workers.
    """
    record = published_benchmark("costs")
    note = (
        "Median seconds, whatever this page's profile: training includes the runs built on, and "
        f"is scaled up from a short run to the paper's protocol. {machine(record)}"
    )
    return Table(*costs_rows(record, runs), note, subject="training and prediction times")


def blog_cost_table(*runs: str) -> Table:
    """A table of the times of the blog's own set-ups, as `repro benchmark blog` measured them."""
    record = published_benchmark("blog")
    note = f"Median seconds on LeNet, scaled up from a part of the work. {machine(record)}"
    return Table(*costs_rows(record, runs), note, subject="times of the blog's set-ups")
