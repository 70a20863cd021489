"""The networks on which the leverage temperature is explored and tested, and their runs' names."""

from __future__ import annotations

import dataclasses
import math
import statistics

from repro.claims.intervals import Interval, difference
from repro.report.facts import Facts, Number
from repro.runs.results import Results, mean_over_sets
from repro.runs.vocabulary import decimals, default_set, in_units

PILOT_SEED = 6  # the WRN-16-4 that the formula was chosen on
# The ResNets have a normalisation of their own, so OOD images are prepared like training images.
RESNET_SETS = ["svhn_test_recrop_trainnorm", "cifar100_trainnorm"]
_ON_A_RESNET = {
    "map": "map/{}",
    "distances": "distances/{}",
    "la": "la/{}-probit",
    "la_star": "la_star/{}-probit",
    "temperature": "temperature/{}-nll",
    "temperature/fixed-2": "temperature/{}-2",
    "temperature/matched": "temperature/{}-la_star",
    "leverage": "leverage/{}-nll",
    "leverage/fixed-2": "leverage/{}-2",
    "leverage/matched": "leverage/{}-la_star",
    "leverage/length_matched": "leverage/{}-length-la_star",
}


@dataclasses.dataclass(frozen=True)
class Network:
    """One architecture on one data set. Runs go by the names that they have on LeNet."""

    label: str
    results: Results
    was_explored: bool
    resnet: str = ""

    def name(self, run: str) -> str:
        if not self.resnet:
            return run
        return _ON_A_RESNET.get(run, run + "-{}").format(self.resnet)

    def has(self, *runs: str) -> bool:
        return all(self.name(run) in self.results.runs for run in runs)

    def rows(self, *runs: str) -> Results:
        return self.results.select(*(self.name(run) for run in runs if self.has(run)))

    def sets(self, metric: str, eval_set: str = "") -> list[str]:
        if (eval_set := eval_set or default_set(metric)) != "ood_mean":
            return [eval_set]
        return RESNET_SETS if self.resnet else list(self.results.first.spec.data.ood)

    def mean(self, run: str, metric: str = "auroc", eval_set: str = "") -> Number:
        """A run's mean over seeds, in the tables' units. It is NaN without records."""
        rows = self.rows(run) if self.has(run) else Results()
        values = mean_over_sets(rows, metric, self.sets(metric, eval_set)) if rows else {}
        mean = statistics.fmean(values.values()) if values else math.nan
        return Number(in_units(mean, metric), decimals(metric))

    def interval(self, a: str, b: str, metric: str, eval_set: str = "") -> Interval | None:
        """The interval of a − b, in the tables' units."""
        if not self.has(a, b):
            return None
        names, sets = (self.name(a), self.name(b)), self.sets(metric, eval_set)
        found = difference(self.results.select(*names), *names, metric, sets)
        return found and found.scaled(in_units(1, metric))

    def gap(self, a: str, b: str, metric: str = "auroc", eval_set: str = "") -> Number:
        found = self.interval(a, b, metric, eval_set)
        return Number(found.estimate if found else math.nan, decimals(metric), found)


def networks_of(facts: Facts) -> dict[str, Network]:
    """The networks that have the leverage temperature on record, the explored ones first."""
    cifar = facts.on("cifar10", "leverage/fixed-2").results
    resnets = facts.on("cifar10", "leverage/resnet20-2").results
    pilot, new = (Results(r for r in cifar if (r.seed == PILOT_SEED) == seen) for seen in (1, 0))
    found = {
        "lenet": Network("LeNet on MNIST", facts.on("mnist", "leverage").results, True),
        "wide": Network("The first WRN-16-4 on CIFAR-10", pilot, True),
        "fashion": Network("LeNet on Fashion-MNIST", facts.on("fmnist").results, False),
        "resnet20": Network("ResNet-20 on CIFAR-10", resnets, False, "resnet20"),
        "resnet56": Network("ResNet-56 on CIFAR-10", resnets, False, "resnet56"),
        "frozen": Network("Frozen ResNet-18 on CIFAR-10", facts.on("cifar10_few").results, False),
        "new_wide": Network("The other WRN-16-4s on CIFAR-10", new, False),
    }
    return {name: each for name, each in found.items() if each.has("leverage/fixed-2")}
