"""The numbers that a passage quotes, and the grounds that it rests on."""

from __future__ import annotations

import copy
import functools
import math
import operator
import statistics
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Self

from repro.benchmarks import published_costs
from repro.claims.checks import COST_QUANTITIES, EQUAL_WITHIN
from repro.claims.intervals import Interval, contrast, difference
from repro.claims.ledger import Finding, Ledger, table_cells
from repro.claims.reference import find_published
from repro.claims.verdicts import Verdict
from repro.core.errors import InputError, unknown
from repro.core.lazy import np
from repro.data.catalog import DATASETS
from repro.data.dataset import dataset_named
from repro.report.export import number
from repro.report.passages import Ground
from repro.report.prose import interval_text, listed
from repro.report.quantities import Quantity, note
from repro.runs.evidence import COSTLY_PROFILE, as_published, on_record_in
from repro.runs.profiles.protocol import Standing
from repro.runs.results import Results, mean_over_sets
from repro.runs.study import Study
from repro.runs.vocabulary import (
    decimals,
    default_set,
    difference_decimals,
    in_units,
    metric_name,
    run_label,
)

_COUNTS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_STRONGER = {Verdict.HOLDS_ONCE: Verdict.REPRODUCED, Verdict.FAILS_ONCE: Verdict.NOT_REPRODUCED}
NO_RECORDS = "no records"


class Number(float):
    """A result in the tables' units, which prints with their decimals. Without records, NaN."""

    places: int
    bounds: Interval | None
    quantity: Quantity | None = None  # what the number is, if `Facts` have read it

    def __new__(cls, value: float, places: int = 1, bounds: Interval | None = None) -> Self:
        self = super().__new__(cls, value)
        self.places, self.bounds = places, bounds
        return self

    def __format__(self, spec: str) -> str:
        note(self.quantity)
        return super().__format__(spec) if spec else number(self, self.places)

    @property
    def interval(self) -> str:
        """The interval in words, such as `90% interval 6.5 to 7.4`, with what it leaves out."""
        return interval_text(self.bounds, self.places) if self.bounds else "nan"


class Facts:
    """The numbers and verdicts of one network on one data set, both from the same records.

    The records are read when they are first needed, so compute a page's runs before that.

    Parameters
    ----------
    study
        The user's study.
    dataset
        Where it has records on several networks, the first that has MAP is taken.
    results
        The runs to take the numbers and verdicts from, in place of the study's.
    shipped
        Experiments that are shown from the shipped records if the study lacks them.
    """

    def __init__(
        self,
        study: Study,
        dataset: str = "mnist",
        results: Results | None = None,
        shipped: Iterable[str] = (),
    ) -> None:
        self.study, self.dataset, self._given = study, dataset_named(dataset).name, results
        self.judged, self._runs, self._is_own = Ledger(study, shipped), ["map"], False
        self._is_paired = False

    def on(self, dataset: str, *runs: str) -> Self:
        """The facts of another data set, or of another network.

        Parameters
        ----------
        dataset
            Such as `cifar10`.
        runs
            The first network that has all of these runs is taken. By default, MAP.
        """
        other = copy.copy(self)
        vars(other).pop("results", None)
        other.dataset, other._runs = dataset_named(dataset).name, list(runs or ["map"])
        other._is_own = other._is_paired = False
        return other

    def paired(self, dataset: str, *runs: str) -> Self:
        """The facts of `on`, for only those seeds that all of the runs have.

        An ablation often has fewer seeds than its baseline, and their means would then differ by
        the luck of the seeds too.

        Parameters
        ----------
        dataset, runs
            As for `on`.
        """
        other = self.on(dataset, *runs)
        seeds = [{result.seed for result in other.results.select(run)} for run in other._runs]
        other.results = Results(r for r in other.results if all(r.seed in each for each in seeds))
        other._is_paired = True
        return other

    def strongest(self, results: Results, paired: bool = False) -> Results:
        """The same runs, from the network that `on` would choose for each of their data sets.

        Parameters
        ----------
        results
            Such as those of `study.experiment`.
        paired
            Whether the runs of another network are cut to the seeds that all of them have.
        """

        def best(part: Results) -> Results:
            chosen = (self.paired if paired else self.on)(part.first.dataset, *part.runs).results
            is_another = chosen and chosen.first.spec.data != part.first.spec.data
            return chosen.select(*part.runs) if is_another else part

        return Results(result for part in results.by_dataset() for result in best(part))

    def own(self, dataset: str) -> Self:
        """The facts of the network that the study itself trains, even if another is stronger.

        Parameters
        ----------
        dataset
            Under the default profile, `cifar10` gives the small WRN-16-1.
        """
        other = self.on(dataset)
        other.results, other._is_own = self.judged.evidence.networks(dataset)[1], True
        return other

    def costly(self, dataset: str) -> Facts:
        """The facts of the runs in the profile `evidence`, for the study's seeds and overrides.

        Parameters
        ----------
        dataset
            On `civilcomments`, these are of the DistilBERT that trained for five epochs.
        """
        return Facts(on_record_in(COSTLY_PROFILE, self.study), dataset)

    def as_published(self) -> Facts:
        """The book's own facts on the same data set, and on the network that has the same runs."""
        book = _published_facts()
        if self._is_own:
            return book.own(self.dataset)
        return (book.paired if self._is_paired else book.on)(self.dataset, *self._runs)

    def _named(
        self, found: Number, label: str, read: Callable[[Facts], float], margin: float | None = None
    ) -> Number:
        """Say what a number is, and how a re-run's page reads it from the published facts."""

        def read_if_known(facts: Facts) -> float:
            try:
                return read(facts)
            except InputError:  # the user's own runs and sets are unknown to the book
                return math.nan

        where = "" if self.dataset == "mnist" else f", on {DATASETS[self.dataset]}"
        plain = Number(found, found.places)
        found.quantity = Quantity(label + where, plain, self, read_if_known, margin)
        note(found.quantity)
        return found

    def experiment(self, name: str) -> Results:
        """An experiment's results: the study's own, or the shipped ones if `shipped` names it.

        Parameters
        ----------
        name
            Such as `continual`.
        """
        return self.study_for(name).experiment(name)

    def study_for(self, experiment: str) -> Study:
        """The study that an experiment's results come from."""
        return self.judged.evidence.study_for(experiment)

    @cached_property
    def results(self) -> Results:
        """The records behind every number and verdict of these facts."""
        if self._given is not None:
            return self._given.select(dataset=self.dataset)
        return self.judged.evidence.first(self.dataset, lambda r: all(map(r.select, self._runs)))

    @property
    def ledger(self) -> list[Finding]:
        """The finding of every claim, on every data set."""
        return self.judged.findings()

    @property
    def title(self) -> str:
        return self.results.first.spec.data.title if self.results else str(DATASETS[self.dataset])

    @property
    def label(self) -> str:
        """The data set's title with the name of MAP's network, to tell several networks apart."""
        plain = self.results.select("map")
        return f"{self.title} ({plain.first.spec.model.name.upper()})" if plain else self.title

    def _sets(self, metric: str, eval_set: str) -> list[str]:
        self.results.check_names(metric, eval_set := eval_set or default_set(metric))
        return self.results.sets_behind(eval_set, self.dataset) if self.results else []

    def mean(self, run: str, metric: str = "confidence", eval_set: str = "") -> Number:
        """A run's mean over seeds, in the tables' units. It is NaN without records.

        Parameters
        ----------
        run
            Such as `la` or `la/diag`.
        metric
            Such as `confidence`, `auroc` or `nll`.
        eval_set
            By default, the OOD mean for confidence and AUROC, and the test set for the others.
        """
        values = mean_over_sets(self.results.select(run), metric, self._sets(metric, eval_set))
        mean = statistics.fmean(values.values()) if values else math.nan
        return self._named(
            Number(in_units(mean, metric), decimals(metric)),
            f"{run_label(run)}: {metric_name(metric, eval_set or default_set(metric), unit=True)}",
            lambda facts: facts.mean(run, metric, eval_set),
        )

    def gap(self, a: str, b: str, metric: str = "confidence", eval_set: str = "") -> Number:
        """The difference a − b. Its `interval` is paired where the runs share networks.

        Parameters
        ----------
        a, b
            Two runs.
        metric, eval_set
            As for `mean`.
        """
        return self._gap(a, b, metric, eval_set, 0.0)

    def _gap(self, a: str, b: str, metric: str, eval_set: str, margin: float) -> Number:
        found = difference(self.results.select(a, b), a, b, metric, self._sets(metric, eval_set))
        name = metric_name(metric, eval_set or default_set(metric))
        return self._named(
            _with_interval(found, in_units(1, metric), decimals(metric)),
            f"{run_label(a)} minus {run_label(b)}: {name}",
            lambda facts: facts.gap(a, b, metric, eval_set),
            margin,
        )

    def share(self, a: str, b: str, base: str = "map", metric: str = "confidence") -> Number:
        """Run a's change from `base`, as a percentage of run b's change from `base`."""
        with np.errstate(all="ignore"):
            found = contrast(
                self.results.select(a, b, base),
                (a, b, base),
                metric,
                self._sets(metric, ""),
                lambda a, b, base: np.divide(a - base, b - base),
            )
        return self._named(
            _with_interval(found, 100, 0),
            f"{run_label(a)}: share of the change that {run_label(b)} makes (%)",
            lambda facts: facts.share(a, b, base, metric),
        )

    def theirs(
        self,
        source: str,
        method: str,
        metric: str = "confidence",
        eval_set: str = "",
        variant: str = "",
    ) -> Number:
        """A number that the `paper` or the `blog` published."""
        eval_set = eval_set or default_set(metric)
        found = find_published(source, self.dataset, method, eval_set, metric, variant)
        if found is None:
            raise InputError(f"The {source} has no {metric_name(metric, eval_set)} for {method}.")
        return Number(found.mean, decimals(metric))

    def note(self, run: str, name: str) -> Number:
        """The median over seeds of what a fit noted, such as its `prior_precision`."""
        notes = [result.record.notes for result in self.results.select(run)]
        values = [each[name] for each in notes if name in each]
        return self._named(
            Number(statistics.median(values) if values else math.nan, 2),
            f"{run_label(run)}: median {name.replace('_', ' ')}",
            lambda facts: facts.note(run, name),
        )

    def cost(self, run: str, quantity: str = "training", over: str = "map") -> Number:
        """A run's benchmarked `training`, `own_fit` or `prediction` time, divided by `over`'s."""
        costs = published_costs().get(self.dataset, {})
        a, b = (costs.get(each, {}).get(quantity, [math.nan]) for each in (run, over))
        return Number(statistics.median(map(operator.truediv, a, b)), 1)  # as the ledger does

    def seeds(self, run: str = "map") -> int:
        return len(self.results.select(run))

    def networks(self, run: str = "map") -> str:
        """How many networks a run has, in words, such as `one network` or `five networks`.

        Parameters
        ----------
        run
            Such as `map` or `la/diag`.
        """
        count = self.seeds(run)
        words = _COUNTS[count] if count < len(_COUNTS) else count
        return f"{words} network{'' if count == 1 else 's'}"

    def finding(self, claim: str) -> Finding:
        if self.dataset not in self.judged.datasets_of(claim):
            raise InputError(f"The ledger has no claim {claim} about {DATASETS[self.dataset]}.")
        return self.judged.judged_on(claim, self.dataset, self.results)

    def cells(self, source: str = "the paper") -> list[Finding]:
        """The findings on the cells of a source's Table 1."""
        cells = (
            self.finding(n) for n, cell in table_cells().items() if cell.dataset == self.dataset
        )
        return [cell for cell in cells if cell.source == source]

    def claim(self, claim: str, *verdicts: str) -> Ground:
        """The ground that these records give a claim a certain verdict.

        Parameters
        ----------
        claim
            An id, such as `P1`.
        verdicts
            The verdicts that will do. By default `reproduced`, or `yes` for a question. A verdict
            on one network is also met by the same verdict on several.
        """
        for verdict in set(verdicts) - set(Verdict):
            raise unknown("verdict", verdict, list(Verdict))
        finding = self.finding(claim)
        is_question = finding.statement.endswith("?")
        verdicts = verdicts or (Verdict.YES if is_question else Verdict.REPRODUCED,)
        is_met = finding.verdict in (*verdicts, *(_STRONGER.get(Verdict(v)) for v in verdicts))
        self._note_checks(claim)
        where = f"{self.title} ({finding.network})" if finding.network else self.title
        needs = f"{claim} on {where} comes out {' or '.join(f'“{v}”' for v in verdicts)}"
        return Ground(
            needs, is_met, "" if is_met else finding.verdict, f"ledger.html#claim-{claim}"
        )

    def _note_checks(self, claim: str) -> None:
        def value(facts: Facts, index: int) -> Number:
            found = facts.finding(claim).evidence[index]
            return _with_interval(found.interval, 1, difference_decimals(found.check.metric) - 1)

        for index, each in enumerate(self.finding(claim).evidence[:3]):
            check = each.check
            if each.interval and check.metric not in COST_QUANTITIES:
                is_difference = bool(check.b) and not check.base and "/" not in each.subject
                margin = (check.within or 0.0) if is_difference else None
                name = metric_name(check.metric, check.eval_set)
                label = f"{run_label(check.a)} minus {run_label(check.b)}: {name}"
                read = functools.partial(value, index=index)
                self._named(
                    value(self, index), label if is_difference else each.subject, read, margin
                )

    def below(
        self,
        a: str,
        b: str | Iterable[str],
        metric: str = "confidence",
        eval_set: str = "",
        by: float = 0.0,
    ) -> Ground:
        """The ground that the whole interval of a − b lies below zero.

        Parameters
        ----------
        a, b
            Two runs. `b` may be a list, and then the ground must hold for each.
        metric, eval_set
            As for `mean`.
        by
            How far below zero it must lie.
        """
        relation = f"more than {by:g} below" if by else "below"
        return self._ranged(a, _names(b), metric, eval_set, relation, -math.inf, -by)

    def close(
        self,
        a: str,
        b: str | Iterable[str],
        metric: str = "confidence",
        eval_set: str = "",
        within: float | None = None,
    ) -> Ground:
        """The ground that the whole interval of a − b lies within a margin of zero.

        Parameters
        ----------
        a, b
            Two runs. `b` may be a list, and then the ground must hold for each.
        metric, eval_set
            As for `mean`.
        within
            The margin. By default, the ledger's margin for the metric.
        """
        if (within := EQUAL_WITHIN.get(metric) if within is None else within) is None:
            raise InputError(f"The ledger has no margin for {metric}. Give one in `within`.")
        return self._ranged(
            a, _names(b), metric, eval_set, f"within {within:g} of", -within, within
        )

    def _ranged(
        self, a: str, others: list[str], metric: str, on: str, relation: str, *bounds: float
    ) -> Ground:
        margin = bounds[1] if bounds[0] == -bounds[1] else 0.0
        gaps = {b: self._gap(a, b, metric, on, margin) for b in others}
        failing = [
            b
            for b, gap in gaps.items()
            if not gap.bounds or gap.bounds.verdict(*bounds) is not Verdict.REPRODUCED
        ]
        shown = (failing or others)[0]
        found = NO_RECORDS
        if gaps[shown].bounds:
            against = f" from {run_label(shown)}" if len(others) > 1 else ""
            found = f"a difference of {gaps[shown]}{against}, {gaps[shown].interval}"
        name = metric_name(metric, on or default_set(metric))
        needs = f"the {name} of {run_label(a)} is {relation} that of"
        needs += f" {listed(map(run_label, others))} on {self.title}"
        return Ground(needs, not failing, found if failing or len(others) == 1 else "")

    def standing(self, *runs: str, of: str = Standing.FULL) -> Ground:
        """The ground that these runs, or else MAP, have the standing `of`, or more networks."""
        if of not in set(Standing):
            raise unknown("standing", of, list(Standing))
        runs = runs or ("map",)
        found = {
            self.results.standing_of(run) if self.results.select(run) else NO_RECORDS
            for run in runs
        }
        needs = f"the standing of {listed(map(run_label, runs))} on {self.title} is “{of}”"
        lacking = found - {of, Standing.FULL if of == Standing.ONE_NETWORK else of}
        return Ground(needs, not lacking, listed(sorted(lacking)))


@functools.cache
def _published_facts() -> Facts:
    return Facts(as_published())


def _names(runs: str | Iterable[str]) -> list[str]:
    return [runs] if isinstance(runs, str) else list(runs)


def _with_interval(found: Interval | None, scale: float, places: int) -> Number:
    found = found.scaled(scale) if found else None
    return Number(found.estimate if found else math.nan, places, found)
