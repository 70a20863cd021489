"""What each `repro` command does. Results go to standard output, progress to standard error."""

from __future__ import annotations

import functools
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from repro.data.load import read_source, whereabouts
from repro.data.own import own_images
from repro.data.pretrained import fetch_model
from repro.errors import DataError, InputError
from repro.files import PUBLISHED
from repro.progress import counted, duration, warn
from repro.runs.runner import describe
from repro.runs.store import Store
from repro.settings import Count, NonNegative, coerce
from repro.study import Study


def _assignments(options: Namespace) -> dict[str, str]:
    pairs = [item.partition("=") for item in options.set]
    for key, equals, _ in pairs:
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, like map.epochs=3, not {key!r}.")
    assignments: dict[str, str] = {}
    for key, _, value in pairs:
        if assignments.get(key.strip(), value) != value:
            warn(f"{key.strip()} is set twice. The last value counts: {value}.")
        assignments[key.strip()] = value
    return assignments


def _parameters(options: Namespace) -> dict[str, Any]:
    names = ("profile", "seeds", "datasets", "device", "workers", "scheduler", "recompute")
    return {name: getattr(options, name) for name in names} | {"overrides": _assignments(options)}


def _study(options: Namespace, **changes: Any) -> Study:
    return Study(**_parameters(options) | changes, threads=options.threads)


def run(options: Namespace) -> None:
    from repro.report.export import frame_to_csv
    from repro.report.prose import describe_runs

    assignments = _assignments(options)
    overrides = {key: value for key, value in assignments.items() if "." in key}
    settings = {key: value for key, value in assignments.items() if "." not in key}
    study = _study(options, overrides=overrides, datasets=options.datasets or "mnist")
    sets = [own_images(name) if _is_path(name) else name for name in options.eval_set]
    results = study.run_alone(options.method, sets, settings)
    warn("\n".join(map(describe_runs, results.by_dataset())))
    if options.csv:
        print(frame_to_csv(results.table), end="")
    else:
        print(results.summary().to_string(index=False, na_rep="-", float_format="{:.4f}".format))


def _is_path(name: str) -> bool:
    return len(Path(name).parts) > 1 or name.startswith(".") or name.endswith(("/", ".npz"))


def _experiments(study: Study, names: list[str]) -> list[str]:
    """A name is an experiment's if there is one, and otherwise a notebook's."""
    found = []
    for name in names:
        asked = None
        if name not in study.experiment_names():
            from repro.book.sources import experiments_in

            asked = experiments_in(name, study.profile.name)
        found += [name] if asked is None else asked
    return found


def plan(options: Namespace) -> None:
    study = _study(options)
    names = _experiments(study, options.experiments)
    tasks = study.plan(study.by_priority(*names)) if names or not options.experiments else []
    if not tasks:
        print(f"Nothing left to compute for the profile {study.profile.name}.")
        return
    groups = defaultdict(list)
    for task, seconds in zip(tasks, study.resources.seconds(tasks, study.store), strict=True):
        groups[task.spec.data.name, task.spec.method.name, task.reason].append(seconds)
    for (dataset, method, reason), times in sorted(groups.items()):
        print(f"{dataset:<14}{method:<16}{len(times):>4} runs {duration(sum(times)):>8}  {reason}")
    print(describe(tasks, study.store, study.resources))


def study(options: Namespace) -> None:
    study = _study(options)
    left = study.work_through(*options.experiments, budget=options.budget)
    print(f"{len(study.recorded(study.requests(*options.experiments)))} results are on record.")
    if left:
        print(
            f"{counted(len(left), 'run')} did not fit into {options.budget}, first of all "
            f"{left[0].spec}. The same command carries on."
        )


def records(options: Namespace) -> None:
    from repro.report.export import frame_to_csv
    from repro.runs.listing import list_runs

    store = Store(PUBLISHED, None) if options.published else Store()
    runs = list_runs(store)
    if options.csv:
        print(frame_to_csv(runs), end="")
    elif len(runs):
        print(runs[[*runs.columns.drop("settings"), "settings"]].to_string(index=False))
    warn(f"{counted(len(runs), 'run')} in {store.root}.")


def pack(options: Namespace) -> None:
    from repro.runs.pack import pack
    from repro.runs.parts import parse_size

    size = None if options.part_size is None else parse_size(options.part_size)
    count, paths = pack(Store(), Path(options.file), options.only, options.weights, size)
    print(f"Packed {counted(count, 'record')} into:")
    for path in paths:
        print(f"{path} ({path.stat().st_size / 1e6:.1f} MB)")


def merge(options: Namespace) -> None:
    from repro.runs.merge import Outcome, merge

    outcomes = merge(list(map(Path, options.files)), Store(), options.replace)
    for outcome, keys in outcomes.items():
        is_routine = outcome in (Outcome.NEW, Outcome.EXTENDED, Outcome.KNOWN)
        named = "" if is_routine else f": {', '.join(keys)}"
        print(f"{counted(len(keys), 'record')} {outcome}{named}.")
    if Outcome.CONFLICTING in outcomes:
        print("--replace takes the pack's fits, and puts the runs built on yours out of use.")


def publish(options: Namespace) -> None:
    from repro.runs.publish import publish

    study = _study(options, profile=options.profile or "published")
    target = Path(options.to or PUBLISHED)
    count = publish(study.requests(*options.experiments), study.store, target)
    print(f"Published {count} records in {target}.")


def table(options: Namespace) -> None:
    from repro.report.tables import metrics_table

    results = _study(options).experiment(*options.experiments)
    print(getattr(metrics_table(results), f"to_{options.format}")(), end="")


def data(options: Namespace) -> None:
    study = _study(options)
    needed = {
        part.source: request.spec.data.is_optional(part)
        for request in study.requests()
        for part in (request.spec.data.train, *request.eval_sets)
    }
    failures = []

    def attempt(fetch: Callable[[], object]) -> None:
        try:
            fetch()
        except DataError as error:
            failures.append(str(error))

    for source, optional in needed.items():
        if options.download and (whereabouts(source) or not optional):
            attempt(functools.partial(read_source, source))
        absent = f"{'optional, not available' if optional else 'missing'}; from {source.origin}"
        print(f"{source.name:<27}{source.rows:>8,} rows  {whereabouts(source) or absent}")
    if options.download and any(study.data(name).is_text for name in study.datasets):
        attempt(fetch_model)
    if failures:
        raise DataError("\n\n".join([f"{counted(len(failures), 'download')} failed.", *failures]))


def claims(options: Namespace) -> None:
    from repro.claims.ledger import ledger
    from repro.report.verdicts import ledger_csv, ledger_text

    study = _study(options)
    study.check_overrides()
    findings = [f for f in ledger(study) if not options.datasets or f.dataset in study.datasets]
    print(
        ledger_csv(findings) if options.csv else ledger_text(findings, options.details),
        end="",
    )


def verify(options: Namespace) -> int:
    from repro.runs.verify import TOLERANCES, verify

    profile = options.profile or "published"
    study = _study(options, profile=profile, datasets=options.datasets or "mnist")
    tolerance = coerce("--tolerance", options.tolerance or TOLERANCES[options.start], NonNegative)
    requests = [
        request
        for dataset in study.datasets
        for name in options.runs
        for request in study.requests_for(dataset, name, study.seeds, [], {})[
            : None if options.seeds else 1
        ]
    ]
    differences = verify(study, requests, options.start)
    print(differences.to_string(index=False, float_format="{:.6f}".format))
    largest = differences.difference.abs().max()
    verdict = "within" if largest <= tolerance else "OUTSIDE"
    print(f"The largest difference, {largest:.2g}, is {verdict} the tolerance of {tolerance:g}.")
    return int(largest > tolerance)


def score(options: Namespace) -> None:
    from repro.report.export import frame_to_csv
    from repro.scoring import score_files

    bins = coerce("--bins", options.bins, Count)
    scores = score_files(Path(options.predictions), list(map(Path, options.ood)), bins)
    text = scores.to_string(index=False, float_format="{:.6f}".format) + "\n"
    print(frame_to_csv(scores) if options.csv else text, end="")


def report(options: Namespace) -> None:
    from repro.book.build import build_book

    if options.threads:
        raise InputError("Notebooks take no --threads. Set OMP_NUM_THREADS instead.")
    book = build_book(Path(options.folder), _parameters(options), options.repository)
    print(f"The book is at {book / 'index.html'}")


def init(options: Namespace) -> None:
    from repro.book.sources import copy_sources

    copy_sources(Path(options.folder))
    print(f"The book's sources are in {options.folder}. Run `repro report` there.")


def handout(options: Namespace) -> None:
    from repro.book.sources import write_handout

    write_handout(Path(options.folder))
    print(f"The notebooks, without solutions, are in {options.folder}.")


def benchmark(options: Namespace) -> None:
    from repro.benchmarks import run_suite

    repeats = coerce("--repeats", options.repeats, Count)
    print(run_suite(options.suite, options.only, repeats, options.save and Path(options.save)))
