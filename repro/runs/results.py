"""What a study returns: records, seen as tidy tables."""

from __future__ import annotations

import dataclasses
import re
import statistics
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from repro.core.errors import InputError, unknown
from repro.core.lazy import pd
from repro.data.catalog import DATASETS, DataSpec
from repro.data.dataset import all_set_names
from repro.data.own import require_distinct_names
from repro.data.shifts import shift_in
from repro.evaluation.measures import STANDARD
from repro.methods import REGISTRY
from repro.runs.measuring import metric_names
from repro.runs.predictions import Predictions, network_of, predictions_of
from repro.runs.profiles import built_in_runs
from repro.runs.profiles.protocol import Standing
from repro.runs.result import Result
from repro.runs.sweeping import best_of, settings_of

if TYPE_CHECKING:
    from torch import nn

    from repro.predicting.predictor import Predictor

OOD_MEAN = "ood_mean"
COLUMNS = ["dataset", "method", "variant", "seed", "eval_set", "metric", "value"]

_SETTINGS = re.compile(r"[/;][^;]*=.*")  # the end of a name such as `la/diag;epochs=5`


class Results:
    """The results of several runs. `a + b` joins two, if they were scored on the same data.

    Attributes
    ----------
    table
        A DataFrame with one row for each number, and the columns `dataset`, `method`, `variant`,
        `seed`, `eval_set`, `metric` and `value`. A column `refit` marks any numbers from refits.
    runs
        The names of the runs, such as `map` and `la/diag`.
    datasets
        The names of the data sets, such as `mnist`.
    """

    def __init__(self, results: Iterable[Result] = ()) -> None:
        merged: dict[tuple[str, str, int], Result] = {}
        data: dict[str, Result] = {}
        rows: dict[tuple[str, str], Result] = {}
        for result in (given := list(results)):
            _check_same_data(data.setdefault(result.dataset, result), result)
            _check_same_row(rows.setdefault((result.dataset, result.run), result), result)
            place = result.dataset, result.run, result.seed
            earlier = merged.get(place)
            if earlier:
                _check_same_row(earlier, result)
            if earlier and result.spec.lifetime != "call":
                result = result.completed_by(earlier)
            merged[place] = result
        self._ood_sets: dict[str, list[str]] = {}
        with_refits = {place[:2] for place, result in merged.items() if result.refitted}
        self._results = [
            dataclasses.replace(result, row_has_refit=True) if place[:2] in with_refits else result
            for place, result in merged.items()
        ]
        for dataset in data:
            require_distinct_names(part for r in given if r.dataset == dataset for part in r.sets)

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __add__(self, other: Results) -> Results:
        return Results([*self, *other])

    def __repr__(self) -> str:
        rows = (part.first.spec.data.rows_in_words for part in self.by_dataset())
        return "\n".join(filter(None, [self._heading(), *rows]))

    def _heading(self) -> str:
        return f"<Results: {len(self)} runs of {', '.join(self.runs)}; see .table and .summary()>"

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(result.dataset for result in self))

    @property
    def runs(self) -> list[str]:
        return list(self._by_run)

    @property
    def first(self) -> Result:
        if not self._results:
            raise InputError("These results hold no runs.")
        return self._results[0]

    def select(self, *runs: str, dataset: str | None = None) -> Results:
        """The `Results` of some of the runs, on one data set or on all.

        Parameters
        ----------
        runs
            Names such as `la` or `la/diag`, in the order wanted. Without any, all runs.
        dataset
            The data set to keep. By default, all of them.
        """
        runs = tuple(map(self.full_name, runs))
        for run in set(runs) - self._by_run.keys():
            _check_run_name(run, self.runs)
        if dataset is not None and dataset not in DATASETS:
            raise unknown("data set", dataset, DATASETS)
        chosen = (r for run in dict.fromkeys(runs or self.runs) for r in self._by_run.get(run, []))
        return self._subset(result for result in chosen if dataset in (None, result.dataset))

    def full_name(self, run: str) -> str:
        """A run's name with its settings: `la` gives `la/epochs=5`, if no other run fits `la`."""
        if run in self._by_run:
            return run
        changed = [each for each in self._by_run if "=" in each and _SETTINGS.sub("", each) == run]
        return changed[0] if len(changed) == 1 else run

    def seeds_of(self, run: str) -> list[Result]:
        """One run's result for each seed. The list is empty if there is no such run."""
        return list(self._by_run.get(self.full_name(run), []))

    def _only(self, run: str) -> str:
        """The full name of one run. The only run of a method also answers to the method's name."""
        of_method = [each for each in self.runs if each.partition("/")[0] == run]
        if (name := of_method[0] if len(of_method) == 1 else self.full_name(run)) not in self.runs:
            raise unknown("run", run, self.runs)
        return name

    @cached_property
    def _by_run(self) -> dict[str, list[Result]]:
        rows: dict[str, list[Result]] = {}
        for result in self:
            rows.setdefault(result.run, []).append(result)
        return rows

    def _subset(self, results: Iterable[Result]) -> Results:
        """Some of these results, without repeating the checks that the whole has passed."""
        subset = Results()
        subset._results = list(results)
        return subset

    def standing_of(self, run: str) -> Standing:
        """A run's standing as evidence: `full protocol`, `one network` or `other setting`.

        The results should be on one data set.

        Parameters
        ----------
        run
            The run's name, such as `la` or `la/diag`.
        """
        row = self._by_run[self._only(run)]
        if any(result.departures for result in row):
            return Standing.OTHER
        is_single = len({result.spec.networks for result in row}) == 1
        return Standing.ONE_NETWORK if is_single else Standing.FULL

    def check_names(self, metric: str, eval_set: str) -> None:
        """Refuse a metric or set that cannot exist. One that these results merely lack is fine."""
        if metric not in STANDARD and metric not in metric_names():
            raise unknown("metric", metric, metric_names(), STANDARD)
        known = {OOD_MEAN, *all_set_names()}
        known |= {name for result in self for name in (*result.scores, *result.unavailable)}
        if eval_set not in known and not shift_in(eval_set):
            raise unknown("evaluation set", eval_set, known)

    def by_dataset(self) -> list[Results]:
        return [self.select(dataset=dataset) for dataset in self.datasets]

    def by_run(self) -> list[Results]:
        """One `Results` for each data set and run, holding its seeds."""
        return [part.select(run) for part in self.by_dataset() for run in part.runs]

    def ood_sets(self, dataset: str) -> list[str]:
        """The sets that `ood_mean` averages: the profile's OOD sets that every run has.

        Where a data set has groups, this is the one group with the worst validation NLL under MAP.
        """
        if dataset not in self._ood_sets:
            self._ood_sets[dataset] = self._find_ood_sets(dataset)
        return list(self._ood_sets[dataset])

    def _find_ood_sets(self, dataset: str) -> list[str]:
        results = [result for result in self if result.dataset == dataset]
        if not results[0].spec.data.dataset.groups:
            return [n for n in results[0].spec.data.ood if all(n in r.scores for r in results)]
        roots = {k: r for result in results for k, r in result.lineage.items() if not r.parents}
        losses: dict[str, float] = {}
        for record in roots.values():
            for name, group in record.validation.get("groups", {}).items():
                if "metrics" in group and name in results[0].scores:
                    losses[name] = losses.get(name, 0) + group["metrics"]["nll"]
        return [max(losses, key=losses.__getitem__)] if losses else []

    def sets_behind(self, eval_set: str, dataset: str) -> list[str]:
        if shifted := shift_in(eval_set):  # noise_1.0 and noise_1 are one set
            parts = (part for result in self for part in result.sets if part.shift)
            return [next((p.name for p in parts if shift_in(p.name) == shifted), eval_set)]
        return self.ood_sets(dataset) if eval_set == OOD_MEAN else [eval_set]

    def values(
        self, run: str, metric: str, eval_set: str = "", dataset: str | None = None
    ) -> dict[int, float]:
        """A dictionary from each seed to one metric; empty if the run lacks that set or metric.

        Parameters
        ----------
        run
            The run's name, such as `la` or `la/diag`.
        metric
            Such as `accuracy` or `auroc`. Values are fractions, not per cent.
        eval_set
            Such as `test` or `fmnist`. By default, the mean over the OOD sets; or the test set,
            for a metric that those lack.
        dataset
            The data set, which is needed only if the results hold several.
        """
        if dataset is None and len(self.datasets) > 1:
            raise InputError(f"Choose a data set: {', '.join(self.datasets)}.")
        dataset = dataset or self.first.dataset
        run = self._only(run)
        self.check_names(metric, eval_set or OOD_MEAN)
        chosen = [result for result in self if (result.run, result.dataset) == (run, dataset)]
        found = mean_over_sets(chosen, metric, self.sets_behind(eval_set or OOD_MEAN, dataset))
        if found or eval_set or metric == "confidence":
            return found
        return mean_over_sets(chosen, metric, ["test"])

    def settings(self) -> pd.DataFrame:
        """A DataFrame with a row for each run and a column for each setting.

        The settings of the runs that they build on are there too, where the runs differ in them.
        """
        runs = [run.first for run in self.by_run()]
        names = {"dataset": [r.dataset for r in runs]} if len(self.datasets) > 1 else {}
        index = pd.DataFrame(names | {"run": [r.run for r in runs]})
        return pd.DataFrame(settings_of(runs), index.set_index(list(index)).index)

    def best(self, metric: str = "nll") -> Results:
        """The run with the best mean on the validation rows. Test and OOD rows play no part.

        Parameters
        ----------
        metric
            `nll`, `ece` or `brier`, of which the lowest wins; or `accuracy`.
        """
        rows = self.by_run()
        return rows[best_of(list(map(list, rows)), metric)]

    def _one(self, run: str, seed: int | None, dataset: str | None) -> Result:
        run = self._only(run)
        row = self.select(run, dataset=dataset)
        if len(row.datasets) != 1:
            raise InputError(f"Choose a data set: {', '.join(self.select(run).datasets)}.")
        if (found := next((r for r in row if seed in (None, r.seed)), None)) is None:
            raise unknown(f"seed of {run}", seed, (str(result.seed) for result in row))
        return found

    def predictions(
        self, run: str, eval_set: str = "test", seed: int | None = None, dataset: str | None = None
    ) -> Predictions:
        """One run's `Predictions` on a set: its probabilities, with the labels and inputs.

        Records hold no predictions, so this needs the data, and fits again what is not stored.
        If that gives another fit, the predictions' `origin` says so, and the record stays.

        Parameters
        ----------
        run
            The run's name, such as `la` or `la/diag`.
        eval_set
            The set to predict, such as `test`, `fmnist` or `rotated_90`.
        seed
            By default, the run's first seed.
        dataset
            The data set, which is needed only if the run is on several.
        """
        return predictions_of(self._one(run, seed, dataset), eval_set)

    def network(
        self, run: str = "map", seed: int | None = None, dataset: str | None = None
    ) -> nn.Module:
        """A copy of one run's trained network, in evaluation mode on the CPU.

        Parameters
        ----------
        run
            The name of a run that trains a single network, such as `map` or `swa`.
        seed
            By default, the run's first seed.
        dataset
            The data set, which is needed only if the run is on several.
        """
        return network_of(self._one(run, seed, dataset))

    def predictor(self, run: str, seed: int | None = None, dataset: str | None = None) -> Predictor:
        """One post-hoc run as a `Predictor`, which gives its probabilities for any inputs.

        After an audit, it goes around your network itself. Otherwise it holds a copy of the run's
        network, on the CPU, and takes inputs as that network does, already normalised.

        Parameters
        ----------
        run
            The run's name, such as `la`, `leverage` or `mc_dropout`.
        seed
            By default, the run's first seed.
        dataset
            The data set, which is needed only if the run is on several.
        """
        from repro.runs.predictors import predictor_of

        return predictor_of(self._one(run, seed, dataset))

    @property
    def table(self) -> pd.DataFrame:
        """A DataFrame with one row per data set, method, variant, seed, evaluation set and metric.

        If any number comes from a refit of a recorded run, the further column `refit` marks it.
        """
        rows = []
        for result in self:
            run = result.dataset, result.spec.method.name, result.variant, result.seed
            for name, scores in result.scores.items():
                values = dict(scores["metrics"])
                if name == "test":
                    values["fit_seconds"] = result.record.fit_seconds
                if "predict_seconds" in scores:
                    values["predict_seconds"] = scores["predict_seconds"]
                is_refit = {m: (name, m) in result.refitted for m in scores["metrics"]}
                rows += [
                    (*run, name, metric, value, is_refit.get(metric, all(is_refit.values())))
                    for metric, value in values.items()
                ]
        table = pd.DataFrame(rows, columns=[*COLUMNS, "refit"])
        return table if table.refit.any() else table[COLUMNS]

    def summary(self) -> pd.DataFrame:
        """A DataFrame of each metric's `mean`, `stderr` and `n` over seeds, for each run and set.

        The set `ood_mean` is the mean over the OOD sets. One seed has no standard error.
        """
        table, keys = self.table, [name for name in COLUMNS[:-1] if name != "seed"]
        parts, marks = [table], {"refit": ("refit", "any")} if "refit" in table else {}
        for dataset in self.datasets:
            rows = table[(table.dataset == dataset) & table.eval_set.isin(self.ood_sets(dataset))]
            rows = rows[rows.metric != "predict_seconds"].assign(eval_set=OOD_MEAN)
            by_seed = rows.groupby(COLUMNS[:-1], sort=False, as_index=False)
            means = by_seed.agg(value=("value", "mean"), sets=("value", "count"), **marks)
            parts.append(means[means.sets == len(self.ood_sets(dataset))].drop(columns="sets"))
        columns = {"mean": ("value", "mean"), "stderr": ("value", "sem"), "n": ("value", "count")}
        return pd.concat(parts).groupby(keys, sort=False).agg(**columns, **marks).reset_index()


def mean_over_sets(results: Iterable[Result], metric: str, sets: list[str]) -> dict[int, float]:
    """A metric's unweighted mean over the sets, by seed, for each result that has every set."""
    by_seed = {}
    for result in results:
        known = {"validation": result.record.validation} if "validation" in sets else {}
        scores = [result.scores.get(name) or known.get(name, {}) for name in sets]
        values = [each.get("metrics", {}).get(metric, each.get(metric)) for each in scores]
        if values and None not in values:
            by_seed[result.seed] = statistics.fmean(values)
    return by_seed


def _check_run_name(run: str, present: list[str]) -> None:
    """Refuse a run's name that no profile has. A profile may leave out a built-in run."""
    if run not in REGISTRY and run not in built_in_runs():
        raise unknown("run", run, present or REGISTRY)


def _check_same_data(first: Result, other: Result) -> None:
    def identity(data: DataSpec) -> tuple[object, ...]:
        return data.fit_identity, data.test.identity, data.ood_rows

    if identity(first.spec.data) != identity(other.spec.data):
        raise InputError(
            f"Rows from different data never share a table: {first.label} ran on "
            f"{first.spec.data.title} ({first.profile}), and {other.label} on "
            f"{other.spec.data.title} ({other.profile}). Use one profile for both."
        )


def _check_same_row(first: Result, other: Result) -> None:
    """Refuse two runs of one row that differ in more than their seed, or share a member."""
    if first.spec.users_code != other.spec.users_code or _read_other_files(first, other):
        raise InputError(
            f"Two runs called {other.label} come from different code: the method or the network "
            "was changed between them. Run all seeds again, or give the new one another name."
        )
    if first.spec.key == other.spec.key:
        return
    if first.seed == other.seed or first.recipe != other.recipe:
        raise InputError(
            f"Two different runs are both called {other.label}. Pass the setting that "
            "differs to `run` itself, so that it shows in the variant's name."
        )
    if first.spec.settings.get("member_seeds") and first.spec.networks & other.spec.networks:
        raise InputError(
            f"Two ensembles called {other.label} share a network, which would count twice. "
            "Ask one study for all the seeds."
        )


def _read_other_files(first: Result, other: Result) -> bool:
    """Whether a file that both runs' projects read as they ran was edited between the two."""
    return any(
        theirs.read_later.get(name, seen) != seen
        for ours, theirs in zip(first.spec.projects, other.spec.projects, strict=False)
        for name, seen in ours.read_later.items()
    )
