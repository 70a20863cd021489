"""Numbers and grounds that set our MNIST results against the paper's, for several pages."""

from __future__ import annotations

from repro.claims.verdicts import Verdict
from repro.core.lazy import np
from repro.report.facts import Facts, Number
from repro.report.passages import Ground
from repro.report.prose import listed
from repro.report.verdicts import failing_methods, tally
from repro.runs.vocabulary import decimals, default_set, metric_name, run_label

IN_THE_PAPER = {
    "map": "Plain network",
    "de": "Deep ensemble",
    "vb": "Variational Bayes",
    "csghmc": "CSGHMC",
    "swag": "SWAG",
    "la": "Laplace (LA)",
    "la_star": "Laplace (LA*)",
}
_PLACES = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh")


class PaperFacts(Facts):
    """`Facts` that also know the paper's seven methods."""

    methods = tuple(IN_THE_PAPER)

    def but(self, *runs: str) -> list[str]:
        """The paper's methods other than `runs`."""
        return [run for run in self.methods if run not in runs]

    @property
    def cell_counts(self) -> str:
        """The counts of the verdicts on Table 1, such as `8 reproduced and 6 consistent`."""
        return tally(self.cells())

    def ratio(self, run: str, eval_set: str) -> Number:
        """A run's mean NLL on a set, divided by the NLL in the paper's Figure 4."""
        ours, theirs = self.mean(run, "nll", eval_set), self.theirs("paper", run, "nll", eval_set)
        return Number(ours / theirs, 1)

    def largest_miss(self, metric: str, *without: str, eval_set: str = "") -> Number:
        """The largest gap between a method's mean and the paper's, leaving out `without`."""
        misses = [
            self.mean(run, metric, eval_set) - self.theirs("paper", run, metric, eval_set)
            for run in self.but(*without)
        ]
        return Number(np.abs(misses).max(), min(1, decimals(metric)))

    def place(self, run: str, metric: str) -> str:
        """A run's rank among the seven methods, from the lowest mean: `first`, `second`, ..."""
        means = {each: self.mean(each, metric) for each in self.methods}
        if np.isnan(list(means.values())).any():
            return "nan"
        return _PLACES[sum(mean < means[run] for mean in means.values())]

    def near_paper(self, metric: str, within: float, *without: str) -> Ground:
        """The ground that each method, at the paper's protocol, is `within` a gap of its mean."""
        miss, standing = self.largest_miss(metric, *without), self.standing(*self.methods)
        others = f" but {listed(map(run_label, without))}" if without else ""
        needs = (
            f"at the paper's protocol, the mean {metric_name(metric, default_set(metric))} of "
            f"each of its methods{others} is within {within:g} of its own"
        )
        found = f"{miss:.2f} at most" if standing else standing.found
        return Ground(needs, bool(standing) and miss <= within, found)

    def confirms_most_cells(self) -> Ground:
        """The ground that over half of Table 1's cells are reproduced."""
        confirmed = sum(cell.verdict is Verdict.REPRODUCED for cell in self.cells())
        most = "most of Table 1's cells come out “reproduced”", confirmed > len(self.cells()) / 2
        return Ground(*most, self.cell_counts)

    def figure_4_agrees(self) -> Ground:
        """The ground that every curve of Figure 4 but SWAG's follows the paper's."""
        finding = self.finding("P9")
        failing = failing_methods(finding) if finding.verdict is Verdict.NOT_REPRODUCED else ""
        others = [each for each in finding.evidence if each.check.a != "swag"]
        passed = sum(each.verdict is Verdict.REPRODUCED for each in others)
        return Ground(
            "of P9's checks, only SWAG's fail, and nine in ten of the others pass",
            failing == run_label("swag") and passed >= 0.9 * len(others),
            f"{passed} of {len(others)} pass" + (f"; {failing} failed" if failing else ""),
            "ledger.html#claim-P9",
        )
