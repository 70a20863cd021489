"""The performance page: the benchmark records, and the comparison with Julia."""

from __future__ import annotations

import shutil
import statistics

from repro.benchmarks.julia import ROWS, compare_with_julia
from repro.course.readings import fastest_epochs
from repro.report.benchmarks import audit_rows, julia_rows, machine, speed_rows, speed_tables
from repro.report.export import Blocks, Folded, Table, Text
from repro.report.record_panels import with_records
from repro.runs.evidence import COSTLY_PROFILE, as_published, on_record_in
from repro.runs.record import published_benchmark
from repro.runs.study import Study
from repro.runs.vocabulary import run_label


def julia_check(study: Study) -> Table:
    """A table comparing Python with Julia: computed now if Julia is installed, else recorded."""
    if shutil.which("julia") is None:
        note = "Julia is not installed here, so this is the recorded comparison."
        return Table(*julia_rows(published_benchmark("julia")), note)
    rows = {method: compare_with_julia(study.or_quick(), method) for method in ROWS}
    return Table(*julia_rows({"rows": rows}), "Computed just now, in float64.")


def speed_table() -> Table:
    return speed_tables(published_benchmark("speed"))[0]


def overhead_table() -> Table:
    return speed_tables(published_benchmark("speed"))[1]


def predictor_tables() -> Blocks:
    """The speed-ups and overheads of predictors, or a note if that benchmark is not on record."""
    captions = (
        "Speed-ups of predictors over laplace-torch. Higher is better.",
        "A predictor's time divided by the time of its baseline. Lower is better.",
    )
    tables = zip(speed_tables(published_benchmark("predictors")), captions, strict=True)
    shown = [table.captioned(caption) for table, caption in tables if table.rows]
    absent = Text(["The benchmark of predictors is not on record."])
    return Blocks(shown) if shown else Blocks([absent])


def predictor_misses() -> Text:
    """Say how many rows of the benchmark of predictors miss their target."""
    outcomes = [row[-1] for row in speed_rows(published_benchmark("predictors"))[1]]
    if not outcomes:
        return Text(["No target has been measured."])
    return Text([f"Our code misses {outcomes.count('missed')} of the {len(outcomes)} targets."])


def flops_reading() -> Text:
    rows, sentences = published_benchmark("speed").get("rows", {}), []
    for name, network in (("lenet", "LeNet"), ("wide_resnet", "WRN-16-4")):
        if "convolution_flops" in (row := rows.get(name, {})):
            achieved, peak = row["flops"] / statistics.median(row["ours"]), row["convolution_flops"]
            sentences.append(
                f"{network} trains at {achieved / 1e9:.0f} GFLOP/s, which is {achieved / peak:.0%} "
                f"of the {peak / 1e9:.0f} GFLOP/s of one large {row['precision']} convolution "
                "on the same cores."
            )
    return Text(sentences)


def profiles_of_misses() -> Blocks:
    """A folded table of the slowest operations, for each benchmark with a profile on record."""
    return Blocks(
        Folded(
            f"Profile: {row['work']}",
            Table(
                ["Operation", "Share of our time"],
                [[n, f"{s:.0%}"] for n, s in row["profile"]],
                "The operations that take longest, by torch's profiler.",
            ),
        )
        for row in published_benchmark("speed").get("rows", {}).values()
        if "profile" in row
    )


def audit_cost_table() -> Table:
    record = published_benchmark("audit")
    note = "A LeNet on random pixels, on one thread. The peak includes Python and torch."
    return Table(*audit_rows(record), f"{note} {machine(record)}")


def epoch_table() -> Table:
    """A table of the fastest epoch of each WRN-16-4 training in the published records."""
    records = on_record_in(COSTLY_PROFILE, as_published()).on_record("cifar10")
    rows = [
        [run_label(run), hardware, *with_records(records.select(run), f"{seconds:.3g}")]
        for run in ("map", "map/blog", "csghmc", "vb")
        for hardware, seconds in fastest_epochs(records.select(run)).items()
    ]
    note = (
        "An epoch trains on 50,000 images in batches of 128, and then predicts 2,000 validation "
        "images. These times come from the published runs, and not from a benchmark. The runs "
        "shared the GPU with each other for most of their time, so each row shows the fastest "
        "epoch."
    )
    return Table(["Method", "Hardware", "Seconds"], rows, note)
