"""The page on the costly runs: how far a priority list has got, and what the rest would take."""

from __future__ import annotations

from repro.core.progress import duration
from repro.course.readings import fastest_epochs
from repro.data.catalog import DATASETS
from repro.methods.spec import Spec
from repro.report.export import Blocks, Table, Text
from repro.report.prose import listed
from repro.runs.evidence import COSTLY_PROFILE, on_record_in
from repro.runs.plan import Request
from repro.runs.profiles.priority import stage_number
from repro.runs.study import Study
from repro.runs.vocabulary import run_label


def priority_table(study: Study) -> Table:
    """A table of how many runs are on record, for each stage of the profile's priority list."""
    stages, requests = study.profile.priority, study.requests()
    recorded = {result.spec.key for result in study.recorded(requests)}
    keys: list[set[str]] = [set() for _ in range(len(stages) + 1)]
    for request in requests:
        keys[stage_number(stages, request.run, request.spec, study.seeds)].add(request.spec.key)
    rows = [
        [
            DATASETS.get(stage.dataset or "", "all"),
            stage.name,
            f"{len(own & recorded)} of {len(own)}",
        ]
        for stage, own in zip(stages, keys, strict=False)
    ]
    note = f"Profile {study.profile.name}, with seeds {listed(study.seeds)}."
    return Table(["Data", "Runs", "On record"], rows, note)


def priority_reading(study: Study) -> Text:
    """Sentences on how many of the profile's runs on its costly data sets are on record."""
    sentences = []
    for dataset, part in (("cifar10", "Table 1"), ("civilcomments", "Figure 6")):
        if dataset not in study.datasets:
            continue
        requests = study.requests("table1", "figure6", dataset=dataset)
        count, title = len(study.recorded(requests)), DATASETS[dataset]
        sentences.append(
            f"Of the {len(requests)} runs that {part} takes on {title}, "
            + (f"{count} are on record." if count else "none is on record.")
        )
    return Text([" ".join(sentences)])


def _epochs(spec: Spec) -> float:
    return spec.method.work(spec.data).trained_rows / spec.data.train_rows


def unrun_table(study: Study) -> Blocks:
    """A table of the CIFAR-10 trainings that the costly profile lacks, with costs and commands."""
    costly = on_record_in(COSTLY_PROFILE, study)
    on_record = costly.on_record("cifar10")
    rates, keys = fastest_epochs(on_record.select("map")), {r.spec.key for r in on_record}
    lacking: dict[str, dict[int, Request]] = {}
    for request in costly.requests(dataset="cifar10"):
        if request.spec.key not in keys and (_epochs(request.spec) or request.run == "swag"):
            lacking.setdefault(request.run, {})[request.spec.seed] = request
    lacking.pop("swa", None)  # SWAG's row has them
    if not (rates and lacking):
        return Blocks()

    def row(run: str, requests: dict[int, Request]) -> list[object]:
        specs = {spec.key: spec for each in requests.values() for spec in each.spec.lineage()}
        epochs = sum(_epochs(spec) for key, spec in specs.items() if key not in keys)
        seeds = ",".join(map(str, requests))
        command = f"repro run {run} --profile {COSTLY_PROFILE} --dataset cifar10 --seeds {seeds}"
        return [run_label(run), *(duration(epochs * each) for each in rates.values()), command]

    note = (
        "Each time is a lower bound for the seeds in the command. It counts only the epochs of "
        "training, at the rate of MAP's fastest epoch on that hardware. “repro plan” estimates "
        "the whole time on your machine."
    )
    rows = [row(*each) for each in lacking.items()]
    return Blocks([Table(["Method", *rates, "Command"], rows, note)])
