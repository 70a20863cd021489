"""The CivilComments chapter's experiment on the blog's Cholesky failure."""

from __future__ import annotations

import math

from repro.report.export import Table, Text
from repro.report.figures.canvas import (
    BANDS,
    Figure,
    colour,
    legend,
    mean_curve,
    panels,
    per_dataset,
    plain_log_ticks,
)
from repro.report.figures.diagnostics import with_note
from repro.report.prose import protocol
from repro.report.record_panels import with_records
from repro.report.tables import NO_RUNS
from repro.runs.results import Results


def cholesky_table(results: Results) -> Table:
    """A table of how many networks fail at each step, by number of rows and prior precision."""
    if not results:
        return NO_RUNS
    precisions = results.first.spec.settings["precisions"]
    rows = []
    for findings in zip(*(result.record.notes["findings"] for result in results), strict=True):
        row = [f"{findings[0]['rows']:,}"]
        for index in range(len(precisions)):
            counts = {
                "P": sum(each["posterior_fails"][index] for each in findings),
                "L": sum(bool(each["link_failures"][index]) for each in findings),
                "float64": sum(not each["ours_finite"][index] for each in findings),
            }
            row.append(" ".join(f"{step}×{n}" for step, n in counts.items() if n) or "ok")
        rows.append([row[0], *with_records(results, *row[1:])])
    lead = (
        "Each column is a prior precision. P×n means that the float32 Cholesky factorisation of "
        "the posterior precision fails on n networks. L×n means that it succeeds, but the Monte "
        "Carlo link's factorisation fails for some validation comment. float64×n means that this "
        "package's own computation gives a value that is not finite."
    )
    return Table(["Rows", *(f"{p:g}" for p in precisions)], rows, f"{lead} {protocol(results)}")


def rounding_depth(results: Results) -> float:
    """How far below zero float32 puts an eigenvalue in any Cholesky probe; NaN without a probe."""
    findings = (finding for result in results for finding in result.record.notes["findings"])
    return -float(min((finding["smallest_float32"] for finding in findings), default=math.nan))


def cholesky_reading(results: Results, precision: float = 23.0) -> Text:
    """The Cholesky experiment's findings in words, with those at the released code's prior."""
    if not results:
        return Text([])
    precisions = results.first.spec.settings["precisions"]
    findings = [finding for result in results for finding in result.record.notes["findings"]]
    failing = [
        (prior, finding["rows"])
        for finding in findings
        for prior, first, second in zip(
            precisions, finding["posterior_fails"], finding["link_failures"], strict=True
        )
        if first or second
    ]
    most = max(finding["rows"] for finding in findings)
    at_most = [finding for finding in findings if finding["rows"] == most]
    ours = sum(not finite for finding in findings for finite in finding["ours_finite"])
    released = [rows for prior, rows in failing if prior == precision]
    sentences = [
        f"We repeat the features of {results.first.record.notes['distinct_rows']:,} distinct "
        f"comments, in new orders, up to {most:,} rows. With that many, the smallest eigenvalue, "
        f"which should be zero, reaches {min(f['smallest_float32'] for f in at_most):.2g} in "
        f"float32 and {min(f['smallest_float64'] for f in at_most):.2g} in float64.",
        f"The float32 factorisation fails at prior precisions up to {max(failing)[0]:g}."
        if failing
        else "The float32 factorisation never fails.",
        f"At the released code's prior precision of {precision:g}, it "
        + (f"first fails at {min(released):,} rows." if released else "does not fail."),
        f"Our float64 computation fails in {ours} of {len(findings) * len(precisions)} cases.",
    ]
    return Text([" ".join(sentences).replace(" -", " −")])


@per_dataset
def smallest_eigenvalue(results: Results) -> Figure | None:
    """Draw how far below zero rounding takes the GGN's smallest eigenvalue, as rows are added."""
    if not (found := with_note(results, "findings")):
        return None
    (axes,) = panels(height=3.6)
    findings = found[0][1]
    rows = [finding["rows"] for finding in findings[0]]
    for field, label, method, marker in (
        ("smallest_float32", "summed in float32", "mc_dropout", "o"),
        ("smallest_float64", "summed in float64", "la_star", "s"),
    ):
        depths = [[max(-finding[field], 1e-16) for finding in seed] for seed in findings]
        mean_curve(axes, rows, depths, label, color=colour(method), marker=marker)
    axes.axhline(23, color="black", linestyle=":", label="the released code's prior precision")
    axes.margins(y=0.1)
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="number of comments",
        ylabel="size of the most\nnegative eigenvalue",
    )
    for axis in (axes.xaxis, axes.yaxis):
        plain_log_ticks(axis)
    legend(axes, 3)
    caption = "A Cholesky factorisation fails for a prior precision below the curve."
    return Figure(
        axes.figure,
        "The smallest eigenvalue against rows, in float32 and float64.",
        caption,
        spread=BANDS,
    )
