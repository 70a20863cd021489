"""The front door: ask for results, and get them from the store or by computing them."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import math
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from repro.core.errors import InputError, unknown
from repro.core.progress import warn
from repro.core.settings import Count, as_list, coerce
from repro.data.catalog import DATASETS, DataSpec, EvalSet
from repro.data.load import whereabouts
from repro.data.own import require_distinct_names, require_unchanged
from repro.methods import Method
from repro.runs.budget import deadline_after
from repro.runs.measuring import scores_of
from repro.runs.plan import Request, Task, plan, with_measures
from repro.runs.profiles import DEFAULT_VARIANT, Table, load_profile, parse_seeds, run_name
from repro.runs.profiles.priority import stage_number
from repro.runs.profiles.resolve import Resolver, flatten, parse_overrides, unreached
from repro.runs.project import import_edited_files
from repro.runs.record import Record
from repro.runs.resources import Resources
from repro.runs.result import Result
from repro.runs.results import Results
from repro.runs.results_file import ResultsFile
from repro.runs.runner import carry_out
from repro.runs.store import Store

DEFAULT_PROFILE = "published"
BUILD_STARTED = "REPRO_BUILD_STARTED"
PARAMETERS = (
    *("profile", "seeds", "datasets", "device"),
    *("workers", "scheduler", "recompute", "overrides"),
)


class Study:
    """A profile with seeds, overrides and a place to compute: what a notebook's parameters say.

    Parameters
    ----------
    profile
        `published` (the default), `quick`, `paper`, `evidence`, or the path of a TOML file.
    seeds
        Such as `[7, 8]` or `"published,7"`. By default, the profile's seeds.
    datasets
        Such as `"mnist"`. By default, the profile's data sets.
    device
        `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    workers
        The number of processes that compute runs side by side. By default there is one, except that
        long runs of small networks on a CPU get a process for each core.
    scheduler
        The address of a Dask scheduler, in place of `workers`.
    recompute
        Whether to compute even the runs that are on record.
    overrides
        Changes to the profile's settings, such as `{"map.epochs": 3}`.
    threads
        CPU threads for each run.
    store
        Where runs are kept. By default, in the folder that `REPRO_STORE` names.
    read_only
        Whether to return only what is on record, and compute nothing.
    """

    def __init__(
        self,
        profile: str | Path | None = None,
        seeds: object = None,
        datasets: object = None,
        device: str = "auto",
        workers: int | None = None,
        scheduler: str | None = None,
        recompute: bool = False,
        overrides: Mapping[str, Any] | str | None = None,
        threads: int | None = None,
        store: Store | None = None,
        read_only: bool = False,
    ) -> None:
        import_edited_files()
        self.profile = load_profile(profile or DEFAULT_PROFILE)
        self.seeds = self.profile.seeds if seeds is None else parse_seeds(seeds)
        self._has_own_seeds = seeds is not None
        names = as_list(self.profile.datasets if datasets is None else datasets)
        self.datasets = tuple(dict.fromkeys(str(name).lower() for name in names))
        if not self.datasets:
            raise InputError(f"Name at least one data set: {', '.join(self.profile.datasets)}.")
        self.overrides = parse_overrides(overrides)
        self._resolvers = {n: Resolver(self.profile, n, self.overrides) for n in self.datasets}
        self.resources = Resources(device, workers, scheduler, threads)
        self.recompute: bool = coerce("recompute", recompute, bool)
        self.store = store or Store()
        self._computed: set[str] = set()
        self._only_reads, self._has_own_datasets = read_only, datasets is not None
        self.results_file: ResultsFile | None = None

    @classmethod
    def from_parameters(cls, notebook: Mapping[str, Any], *own: str) -> Study:
        """The study that a notebook's parameters describe. A misspelt parameter is an error.

        Parameters
        ----------
        notebook
            The notebook's `globals()`.
        own
            Further parameters that papermill may set, besides those in the parameters cell.
        """
        # papermill only warns of an unknown name. It puts its cell right after the notebook's own.
        cells = itertools.pairwise(["", *notebook.get("In", [])])
        for pair in [pair for pair in cells if pair[1].startswith("# Parameters\n")][-1:]:
            declared, injected = (re.findall(r"^(\S+?)(?::.*)? = ", c, re.MULTILINE) for c in pair)
            for name in set(injected) - (known := {*PARAMETERS, "results", *declared, *own}):
                raise unknown("notebook parameter", name, known)
        study = cls(**{name: notebook[name] for name in PARAMETERS if name in notebook})
        if isinstance(path := notebook.get("results"), str | Path):  # later it may be `Results`
            study.results_file = ResultsFile(path)
        lists = (notebook.get(name) for name in ("experiments", "shipped"))
        return study.with_data_for(n for names in lists if isinstance(names, list) for n in names)

    def with_data_for(self, experiments: Iterable[str]) -> Study:
        """This study, with each data set that its profile has on request for these experiments."""
        names, study = set(map(str, experiments)), copy.copy(self)
        for dataset in () if self._has_own_datasets else self.profile.on_request:
            if dataset not in study.datasets and names & self.profile.experiments(dataset).keys():
                study.datasets += (dataset,)
        return study

    def run(
        self,
        method: str | type[Method],
        dataset: str | None = None,
        variant: str = DEFAULT_VARIANT,
        eval_sets: Iterable[str | EvalSet] | str | EvalSet = (),
        metrics: Iterable[str] | str = (),
        **settings: Any,
    ) -> Results:
        """The results of one method on the study's seeds, computed if they are not on record.

        Parameters
        ----------
        method
            A method's name, such as `la`, or its class.
        dataset
            By default, the study's first data set.
        variant
            The name of a set of settings in the profile, such as `diag`.
        eval_sets
            Further sets to score, such as `rotated_90`, a shift's name, or `own_images(path)`.
        metrics
            Further measures, such as `aurc` or `entropy`.
        settings
            The method's settings, such as `epochs=3`. Others go to the run it builds on.
        """
        name = method if isinstance(method, str) else method.name
        run = run_name(name, variant)
        dataset = (dataset or self.datasets[0]).lower()
        requests = self.requests_for_run(dataset, run, as_list(eval_sets), settings)
        return self.fulfil(with_measures(requests, metrics))

    def sweep(
        self,
        method: str | type[Method],
        dataset: str | None = None,
        variant: str = DEFAULT_VARIANT,
        eval_sets: Iterable[str | EvalSet] | str | EvalSet = (),
        metrics: Iterable[str] | str = (),
        **settings: Any,
    ) -> Results:
        """The results of one method at every combination of some settings, with validation scores.

        Parameters
        ----------
        method, dataset, variant, eval_sets, metrics
            As for `Study.run`.
        settings
            A list of values to try, such as `tau=[0.1, 1]`; or one value, which all runs share.
        """
        lists = {name: _values_to_try(name, value) for name, value in settings.items()}
        run = run_name(method if isinstance(method, str) else method.name, variant)
        dataset, extra = (dataset or self.datasets[0]).lower(), [*as_list(eval_sets), "validation"]
        rows = (
            self.requests_for_run(dataset, run, extra, dict(zip(lists, values, strict=True)))
            for values in itertools.product(*lists.values())
        )
        distinct: dict[str, list[Request]] = {}  # 1 and 1.0 are the same run
        for row in rows:
            distinct.setdefault(row[0].spec.key, row)
        return self.fulfil(with_measures(list(itertools.chain(*distinct.values())), metrics))

    def run_alone(
        self, run: str, extra: list[Any], settings: dict[str, Any], metrics: object = ()
    ) -> Results:
        """One run on every data set, as all that the study is for. Idle overrides are named."""
        requests = [
            r for d in self.datasets for r in self.requests_for_run(d, run, extra, settings)
        ]
        for setting in unreached(flatten(self.overrides), [request.spec for request in requests]):
            warn(f"{setting.target}.{setting.name} has no effect on {run}.")
        return self.fulfil(with_measures(requests, metrics))

    def experiment(
        self, *names: str, dataset: str | None = None, metrics: Iterable[str] | str = ()
    ) -> Results:
        """The results of some of the profile's experiments, computed if they are not on record.

        Parameters
        ----------
        names
            Such as `table1`. Without any, all of the profile's experiments.
        dataset
            By default, every data set of the study that has the experiment.
        metrics
            Further measures, for the runs that offer them.
        """
        return self.fulfil(with_measures(self.requests(*names, dataset=dataset), metrics, False))

    def work_through(self, *names: str, budget: object = None) -> list[Task]:
        """Compute the experiments in the order of the profile's priority list.

        Parameters
        ----------
        names
            Such as `table1`. Without any, all of the profile's experiments.
        budget
            A time such as `"25m"`. The tasks that there was no time for are returned.
        """
        deadline = deadline_after(budget)
        return self._compute(self.by_priority(*names), deadline)[1]

    def by_priority(self, *names: str) -> list[Request]:
        """The experiments' requests, in the order of the profile's priority list."""
        stages = self.profile.priority
        return sorted(
            self.requests(*names), key=lambda r: stage_number(stages, r.run, r.spec, self.seeds)
        )

    def requests(self, *names: str, dataset: str | None = None) -> list[Request]:
        """What the experiments (all, if none is named) ask for, one seed after another."""
        import_edited_files()
        names = tuple(name.lower() for name in names)
        for name in set(names) - self.experiment_names():
            raise unknown("experiment", name, self.experiment_names())
        ranked: list[tuple[int, Request]] = []
        for run in self._listed_runs(names, dataset):
            # A run that the user's overrides rule out cannot be on record either.
            with contextlib.suppress(*[InputError] if self._only_reads and self.overrides else []):
                ranked += enumerate(self._requests_of(run))
        return [request for _, request in sorted(ranked, key=lambda pair: pair[0])]

    def experiment_names(self) -> set[str]:
        """The experiments of this profile and of the built-in ones, which any study accepts."""
        tables = [
            self.profile.tables,
            *(load_profile(name).tables for name in ("quick", "evidence")),
        ]
        return {n for t in tables for d in DATASETS for n in t.get(d, {}).get("experiments", {})}

    def on_record(self, dataset: str | None = None) -> Results:
        """Every run of the profile that is on record. Nothing is computed."""
        return self.recorded(self._possible_requests(dataset)[0])

    def check_overrides(self) -> None:
        """Refuse an override under which none of the runs that it is meant for could exist."""
        requests, errors = self._possible_requests()
        for setting in unreached(flatten(self.overrides), [request.spec for request in requests]):
            if errors:
                raise errors[0]
            warn(f"No run of this study has {setting.target}.{setting.name}.")

    def _possible_requests(
        self, dataset: str | None = None
    ) -> tuple[list[Request], list[InputError]]:
        requests, errors = [], []
        for run in self._listed_runs((), dataset):
            try:
                requests += self._requests_of(run)
            except InputError as error:
                if not self.overrides:  # those meant for one chapter may rule out another's runs
                    raise
                errors.append(error)
        return requests, errors

    def plan(self, requests: list[Request], store: Store | None = None) -> list[Task]:
        """What has to be computed to meet the requests."""
        store = store or self.store
        store.bring_up_to_date(
            spec for r in requests if r.spec.users_code for spec in r.spec.lineage()
        )
        specs = [spec for r in requests for spec in r.spec.lineage() if self.recompute]
        forced = {spec.key for spec in specs if not self._is_fresh(store.find(spec))}
        return plan(requests, store, forced)

    def fulfil(self, requests: list[Request]) -> Results:
        """Compute what is not on record, and return everything that was asked for."""
        return self._compute(requests)[0]

    def _compute(
        self, requests: list[Request], deadline: float = math.inf
    ) -> tuple[Results, list[Task]]:
        if self._only_reads:
            return self.written(self.recorded(requests)), []
        with tempfile.TemporaryDirectory() as scratch:
            store = Store(self.store.root, self.store.published, Path(scratch))
            tasks = self.plan(requests, store)
            left = carry_out(tasks, store, self.resources, deadline)
            self._computed |= {task.spec.key for task in tasks if task.fits}
            self._computed -= {task.spec.key for task in left if task.fits}
            return self.written(self.recorded(requests, store)), left

    def written(self, results: Results) -> Results:
        """The results, after adding them to any file that a notebook's `results` names."""
        if self.results_file:
            self.results_file.add(results)
        return results

    def recorded(self, requests: list[Request], store: Store | None = None) -> Results:
        """The requested runs that are on record and scored. Nothing is computed."""
        store = store or self.store
        results = self._results(requests, store)
        if store.refits.root.exists():
            results = list(map(_with_refit, results, self._results(requests, store.refits)))
        return Results(result for result in results if result and result.is_scored)

    def _results(self, requests: list[Request], store: Store) -> list[Result | None]:
        known: dict[str, Record | None] = {}

        def result_of(request: Request) -> Result | None:
            spec, variant, eval_sets, measures, shows_validation, _ = request
            if not (record := store.find(spec, known)):
                return None
            found = {p.name: scores_of(record, spec, p, measures, store) for p in eval_sets}
            found |= {"validation": record.validation} if shows_validation else {}
            return Result(
                spec,
                variant,
                record,
                evaluations={name: scores for name, scores in found.items() if scores},
                lineage={s.key: r for s in spec.lineage() if (r := known[s.key])},
                profile=self.profile.name,
                note=str(self.profile.section(spec.data.name).get("reduced", "")),
                computed=self._is_fresh(record),
                unavailable=tuple(name for name, scores in found.items() if not scores),
                sets=eval_sets,
                store=self.store,
                resources=self.resources,
            )

        return list(map(result_of, requests))

    def data(self, dataset: str) -> DataSpec:
        return self.resolver(dataset).data

    def or_quick(self, dataset: str = "mnist") -> Study:
        """This study if its data is on this machine, or else one on the bundled sample.

        Parameters
        ----------
        dataset
            The data set that has to be on this machine.
        """
        if dataset in self.datasets:
            data = self.data(dataset)
            parts = [data.train, *map(data.eval_set, ("test", *data.ood))]
            if all(whereabouts(part.source) or data.is_optional(part) for part in parts):
                return self
        return self.on_sample()

    def on_sample(self, recompute: bool = False) -> Study:
        """This study if it is on the bundled sample, or else `quick` with the user's seeds.

        Parameters
        ----------
        recompute
            Whether to compute even the runs that are on record.
        """
        if "mnist" in self.datasets and self.data("mnist").source == "sample":
            sample = copy.copy(self)
        else:
            seeds = None if self.seeds == self.profile.seeds else self.seeds
            sample = Study("quick", seeds, overrides=self._overrides_for_the_sample())
        sample.resources, sample.store = self.resources, self.store
        sample.results_file = self.results_file
        sample.recompute = recompute or self.recompute
        return sample

    def _overrides_for_the_sample(self) -> dict[str, Any]:
        """The overrides that the bundled sample can take. The others are named in a warning."""
        taken: dict[str, Any] = {}
        for setting in flatten(self.overrides) if "mnist" in self.datasets else []:
            name = f"{setting.target}.{setting.name}"
            try:
                Study("quick", 0, overrides=taken | {name: setting.value}).requests()
                taken[name] = setting.value
            except InputError as error:
                warn(f"The bundled sample does without {name}: {error}")
        return taken

    def _is_fresh(self, record: Record | None) -> bool:
        """Whether this study, or the build of the book that is under way, computed the record."""
        if record is None:
            return False
        build_started = os.environ.get(BUILD_STARTED, "")
        return record.key in self._computed or "" < build_started <= record.provenance["date"]

    def resolver(self, dataset: str) -> Resolver:
        return self._resolvers.get(dataset) or Resolver(self.profile, dataset, self.overrides)

    def _listed_runs(
        self, names: tuple[str, ...] = (), dataset: str | None = None
    ) -> Iterator[tuple[str, str, Table]]:
        """The data set, name and experiment of each run in the experiments."""
        for each in [name for name in self.datasets if dataset in (None, name)]:
            experiments = self.profile.experiments(each)
            for experiment in (experiments[n] for n in names or experiments if n in experiments):
                for run in self.profile.runs(each, experiment):
                    yield each, run, experiment

    def _requests_of(self, listed: tuple[str, str, Table]) -> list[Request]:
        dataset, run, experiment = listed
        seeds = self.seeds[: self._seed_limit(dataset, run)]
        requests = self.requests_for(
            dataset, run, seeds, as_list(experiment.get("eval_sets", [])), {}
        )
        return with_measures(requests, experiment.get("metrics"), False)

    def _seed_limit(self, dataset: str, run: str) -> int | None:
        limits = self.profile.section(dataset).get("seed_limits", {})
        matching = [limit for pattern, limit in limits.items() if fnmatch(run, pattern)]
        return min((coerce("A seed limit", limit, Count) for limit in matching), default=None)

    def requests_for_run(
        self, dataset: str, run: str, extra: list[Any], settings: dict[str, Any]
    ) -> list[Request]:
        """The requests of a run that is asked for by name. An idle setting is an error."""
        import_edited_files()
        seeds = self.seeds if self._has_own_seeds else self.seeds[: self._seed_limit(dataset, run)]
        requests = self.requests_for(dataset, run, seeds, extra, settings)
        variant = run.partition("/")[2] or DEFAULT_VARIANT
        self.resolver(dataset).check_heeded(requests[0].spec, variant, settings)
        return requests

    def requests_for(
        self,
        dataset: str,
        run: str,
        seeds: tuple[int, ...],
        extra: list[Any],
        settings: dict[str, Any],
    ) -> list[Request]:
        """One run (`method` or `method/variant`), on the profile's sets and some extra ones."""
        method, _, variant = run.partition("/")
        specs = self.resolver(dataset).specs(method, variant or DEFAULT_VARIANT, seeds, settings)
        data = specs[0].data
        scored = [each for each in extra if str(each).lower() != "validation"]
        parts = data.eval_sets(["test", *data.ood, *scored])
        require_distinct_names(parts)
        for part in parts:
            require_unchanged(part)
        changes = [
            f"{s.target}.{s.name}={s.value}".lstrip(".") for s in sorted(flatten(settings), key=str)
        ]
        name = ";".join(filter(None, [variant, *changes])) or DEFAULT_VARIANT
        return [Request(spec, name, parts, (), len(scored) < len(extra)) for spec in specs]


def _values_to_try(name: str, given: Any) -> list[Any]:
    if name.startswith("data."):
        raise InputError(f"Runs on different data never share a table, so {name} cannot be swept.")
    given = given.tolist() if hasattr(given, "tolist") else given
    if not (values := [given] if isinstance(given, str) else as_list(given)):
        raise InputError(f"Give {name} at least one value to try.")
    return values


def _with_refit(recorded: Result | None, refit: Result | None) -> Result | None:
    """The recorded numbers, and a refit's, marked as such, where there are no recorded ones."""
    if refit is None:
        return recorded
    if recorded is None or recorded.record.digest != refit.record.digest:
        refit = dataclasses.replace(refit, refitted=refit.numbers)
    if recorded is None:
        return refit
    return recorded.completed_by(refit) if refit.numbers - recorded.numbers else recorded


def run(
    method: str | type[Method],
    dataset: str = "mnist",
    profile: str | Path | None = None,
    seeds: object = None,
    *,
    variant: str = DEFAULT_VARIANT,
    eval_sets: Iterable[str | EvalSet] | str | EvalSet = (),
    metrics: Iterable[str] | str = (),
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    recompute: bool = False,
    overrides: Mapping[str, Any] | str | None = None,
    **settings: Any,
) -> Results:
    """Results of one method: from the store where they are on record, computed where not.

    With no settings, this is the method's Table 1 variant on the profile's seeds. A setting that
    the method lacks goes to the run it builds on, so `run("la", epochs=3)` shortens its MAP run.

    Parameters
    ----------
    method
        A method's name, such as `la`, or its class.
    dataset
        `mnist`, `cifar10`, `civilcomments`, `fmnist`, or one that you registered.
    profile, seeds, device, workers, scheduler, threads, recompute, overrides
        As for `Study`.
    variant
        The name of a set of settings in the profile, such as `diag`.
    eval_sets
        Further sets to score, such as `rotated_90`, a shift's name, or `own_images(path)`.
    metrics
        Further measures, such as `aurc` or `entropy`.
    settings
        The method's settings, such as `epochs=3`.
    """
    study = Study(
        profile, seeds, dataset, device, workers, scheduler, recompute, overrides, threads
    )
    name = run_name(method if isinstance(method, str) else method.name, variant)
    return study.run_alone(name, as_list(eval_sets), settings, metrics)
