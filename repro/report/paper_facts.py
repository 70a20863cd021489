"""Numbers and grounds that set our MNIST results against the paper's, for several pages."""

from __future__ import annotations

from functools import cached_property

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
ALL_LAYERS, LAST_LAYER = "la/all-kron-ggn-probit", "la/last-kron-ggn-probit"
_PLACES = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh")


class PaperFacts(Facts):
    """`Facts` that also know the paper's seven methods."""

    methods = tuple(IN_THE_PAPER)

    def but(self, *runs: str) -> list[str]:
        """The paper's other methods."""
        return [run for run in self.methods if run not in runs]

    @property
    def cell_counts(self) -> str:
        """Table 1's verdicts, such as `8 reproduced and 6 consistent`."""
        return tally(self.cells())

    def ratio(self, run: str, eval_set: str) -> Number:
        """Our NLL over that of Figure 4."""
        ours, theirs = self.mean(run, "nll", eval_set), self.theirs("paper", run, "nll", eval_set)
        return Number(ours / theirs, 1)

    def largest_miss(self, metric: str, *without: str) -> Number:
        """The furthest that a mean of ours lies from the paper's."""
        misses = [
            self.mean(r, metric) - self.theirs("paper", r, metric) for r in self.but(*without)
        ]
        return Number(np.abs(misses).max(), min(1, decimals(metric)))

    def place(self, run: str, metric: str) -> str:
        """Among the seven, from the lowest mean: `first`, `second` and so on."""
        means = {each: self.mean(each, metric) for each in self.methods}
        if np.isnan(list(means.values())).any():
            return "nan"
        return _PLACES[sum(mean < means[run] for mean in means.values())]

    def near_paper(self, metric: str, within: float, *without: str) -> Ground:
        """Every method has the paper's protocol, and a mean `within` so many points of its."""
        miss, standing = self.largest_miss(metric, *without), self.standing(*self.methods)
        others = f" but {listed(map(run_label, without))}" * bool(without)
        needs = (
            f"at the paper's protocol, the mean {metric_name(metric, default_set(metric))} of "
            f"each of its methods{others} is within {within:g} of its own"
        )
        found = f"{miss:.2f} at most" if standing else standing.found
        return Ground(needs, bool(standing) and miss <= within, found)

    def table_1_agrees(self) -> list[Ground]:
        """Our OOD sets differ, so no cell can be “not reproduced”; these can fail."""
        confirmed = sum(cell.verdict is Verdict.REPRODUCED for cell in self.cells())
        most = "most of Table 1's cells come out “reproduced”", confirmed > len(self.cells()) / 2
        return [
            self.near_paper("confidence", 2),
            self.near_paper("auroc", 1),
            Ground(*most, self.cell_counts),
        ]

    def figure_4_agrees(self) -> Ground:
        """But for SWAG."""
        finding = self.finding("P9")
        failing = failing_methods(finding) * (finding.verdict is Verdict.NOT_REPRODUCED)
        others = [each for each in finding.evidence if each.check.a != "swag"]
        passed = sum(each.verdict is Verdict.REPRODUCED for each in others)
        return Ground(
            "of P9's checks, only SWAG's fail, and nine in ten of the others pass",
            failing == run_label("swag") and passed >= 0.9 * len(others),
            f"{passed} of {len(others)} pass" + f"; {failing} failed" * bool(failing),
            "ledger.html#claim-P9",
        )

    def ece_reorders(self) -> list[Ground]:
        """The released metric gives the paper's bars, and another order than the textbook's."""
        place = self.place("la", "ece_as_released")
        return [
            self.near_paper("ece_as_released", 0.5, "swag"),
            Ground("LA has the lowest mean ECE as released", place == "first"),
            self.below("map", "la", "ece"),
            Ground("LA's ECE is below 1%", self.mean("la", "ece") < 1),
            self.claim("O9", "no"),
        ]

    def temperature_wins(self) -> list[Ground]:
        """MAP at the temperature that matches LA*'s confidence, on both metrics of Table 1."""
        matched = "temperature/matched"
        return [
            self.standing("la_star", matched),
            self.below(matched, "la_star"),
            self.below("la_star", matched, "auroc"),
            self.close(matched, "la_star", "confidence", "test", within=0.5),
        ]

    def only_ensembles_beat_temperatures(self) -> Ground:
        """Among the paper's methods, in OOD confidence."""
        checks = [each for each in self.finding("O5").evidence if each.check.a in self.methods]
        winners = [each.check.a for each in checks if each.verdict is Verdict.YES]
        return Ground(
            "of the paper's methods, all are measured and DE alone passes O5",
            winners == ["de"] and all(each.interval for each in checks),
            f"{listed(map(run_label, winners)) or 'none'} passes",
            "ledger.html#claim-O5",
        )

    def levels_off_far_away(self) -> list[Ground]:
        """LA* does, on scaled noise, where its matched temperature becomes certain."""
        far = "confidence", "uniform_1000"
        return [
            self.standing("la_star"),
            self.below("la_star", "temperature/matched", *far, by=20),
            Ground(
                "that temperature passes 99% there", self.mean("temperature/matched", *far) > 99
            ),
            Ground(
                "from a factor of 100 to 1,000, LA*'s confidence moves by under 0.5 points",
                abs(self.mean("la_star", *far) - self.mean("la_star", far[0], "uniform_100")) < 0.5,
            ),
        ]

    @cached_property
    def kinds(self) -> Facts:
        """Of the experiment that compares the kinds of Laplace, as far as it is on record."""
        costly = self.study.or_evidence("which_laplace")
        return Facts(self.study, results=costly.recorded(costly.requests("which_laplace")))

    def all_layers(self, metric: str) -> Number:
        return self.kinds.mean(ALL_LAYERS, metric)

    def all_layers_detect(self) -> list[Ground]:
        """About as well as an ensemble, and at a higher loss on clean digits than LA's."""
        return [
            self.kinds.standing(ALL_LAYERS),
            self.kinds.below(LAST_LAYER, ALL_LAYERS, "auroc", by=0.5),
            self.kinds.below(LAST_LAYER, ALL_LAYERS, "nll"),
            Ground(
                "all-layer Laplace's mean AUROC is within 0.5 of DE's",
                abs(self.all_layers("auroc") - self.mean("de", "auroc")) < 0.5,
            ),
            self.claim("P13", "not reproduced"),
            self.claim("O12"),
        ]

    def aside_on_all_layers(self, words: str) -> tuple[str, list[Ground]]:
        """The words and their grounds, or neither if the study leaves that comparison out."""
        return ("", []) if self.claim("P13", "not tested") else (words, self.all_layers_detect())

    def aside_on_cifar_10(self, words: str) -> tuple[str, list[Ground]]:
        """Likewise, for words that say that P1 and P3 hold at the paper's protocol there."""
        cifar, passes = self.on("cifar10"), (Verdict.HOLDS_ONCE, Verdict.REPRODUCED)
        if cifar.claim("P1", "not tested"):
            return "", []
        return words, [cifar.claim(claim, *passes) for claim in ("P1", "P3")]
