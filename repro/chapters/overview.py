"""The tables that sum up the report: the verdict on each part of the paper, and the headlines."""

from __future__ import annotations

import re
from string import ascii_lowercase
from typing import NamedTuple

from repro.claims.ledger import Finding
from repro.claims.verdicts import Verdict
from repro.data.catalog import DATASETS
from repro.report.export import Lines, Marked, Table
from repro.report.facts import Facts
from repro.report.paper_facts import IN_THE_PAPER
from repro.report.tables import estimate
from repro.report.verdicts import badge, failing_methods, page_of, tally
from repro.runs.profiles.protocol import Standing
from repro.runs.results import OOD_MEAN

CELLS = "cells"


class Part(NamedTuple):
    """A table or figure of the paper, with the ids of the claims that test it.

    An id covers its lettered relatives too. Without a data set, findings on any data set count.
    Where we ran a different experiment, `instead` describes it, and links to its chapter.
    """

    where: str
    subject: str
    claims: tuple[str, ...] = ()
    dataset: str = ""
    instead: Marked | None = None

    def findings(self, ledger: list[Finding]) -> list[Finding]:
        return [
            each
            for each in ledger
            if each.source == "the paper"
            and self.dataset in ("", each.dataset)
            and (CELLS if each.is_table_cell else each.id.rstrip(ascii_lowercase)) in self.claims
        ]


_TABLE_1 = (CELLS, "P1", "P2", "P3", "P4", "P5")
_NO_LSUN = Marked("We lack some of the OOD sets.", link="table1.html#cifar-10")
_ON_LENET = Marked("We use a smaller network, on Fashion-MNIST.", link="marginal_likelihood.html")
_REBUILT = Marked("We use our own version of the corruptions.", link="corruptions.html")
_SUBSET = Marked("We use at most a twentieth of the comments.", link="civilcomments.html")
PARTS = (
    Part("Table 1", "unfamiliar images, MNIST", _TABLE_1, "mnist"),
    Part("Table 1", "unfamiliar images, CIFAR-10", _TABLE_1, "cifar10", _NO_LSUN),
    Part("Figure 3 and Table B.1", "tuning the prior during training", instead=_ON_LENET),
    Part("Figure 4", "rotated digits", ("P9", "P10"), "mnist"),
    Part("Figure 4", "corrupted photographs", ("P16",), instead=_REBUILT),
    Part("Figure 5", "time to train and to predict, MNIST", ("P6",), "mnist"),
    Part("Figure 5", "the same times, CIFAR-10", ("P6",), "cifar10"),
    Part("Figure 6", "toxic comments", ("P7", "P8"), "civilcomments", _SUBSET),
    Part("Figure 6", "the other four WILDS data sets"),
    Part("Figure 7", "learning tasks in turn", ("P12",)),
    Part(
        "In the text",
        "the best variant of Laplace",
        ("P13", "P14"),
    ),
    Part("Its table of sizes", "the storage for each method", ("P15",)),
    Part("Table B.2", "each OOD set, MNIST", ("P11",), "mnist"),
    Part("Table B.3", "each OOD set, CIFAR-10", ("P11",), "cifar10"),
)


def _judged(finding: Finding) -> list[object]:
    statement = re.sub(r"^(Figure|Table) [\d.]+: ", "", finding.statement)
    failing = failing_methods(finding) if finding.verdict is Verdict.NOT_REPRODUCED else ""
    verdict: list[list[object]] = [[badge(finding.verdict)]]
    if failing:
        verdict.append([f"Only {failing} clearly differs."])
    elif finding.verdict is Verdict.INCONCLUSIVE and len(finding.measured) < len(finding.evidence):
        verdict.append(["We lack some of the runs or image sets."])
    elif finding.verdict is Verdict.INCONCLUSIVE and finding.standing is Standing.ONE_NETWORK:
        verdict.append(["Some of the methods have only one seed."])
    claim = Marked(statement[0].upper() + statement[1:] + ".", link=page_of(finding))
    return [claim, Lines(verdict)]


def _claims_and_verdicts(part: Part, ledger: list[Finding]) -> list[list[object]]:
    findings = part.findings(ledger)
    tested = [each for each in findings if each.verdict is not Verdict.NOT_TESTED]
    rows = [_judged(each) for each in tested if not each.is_table_cell]
    cells = [each for each in findings if each.is_table_cell]
    if any(each in tested for each in cells):
        return [[f"The table's {len(cells)} numbers.", tally(cells)], *rows]
    if rows and not part.instead:
        return rows
    reason = part.instead or ("We have no runs at its settings." if findings else "Left out.")
    claim = f"The table's {len(cells)} numbers." if cells else "All its results."
    return [*rows, [claim, Lines([[badge(Verdict.NOT_TESTED)], [reason]])]]


def _parts(ledger: list[Finding]) -> list[Part]:
    """`PARTS`, plus a part for each tested claim of the paper that would otherwise go unlisted."""
    named = {(each.id, each.dataset) for part in PARTS for each in part.findings(ledger)}
    others = dict.fromkeys(
        Part(
            "Elsewhere",
            str(DATASETS[each.dataset]),
            (each.id.rstrip(ascii_lowercase),),
            each.dataset,
        )
        for each in ledger
        if each.source == "the paper"
        and each.verdict is not Verdict.NOT_TESTED
        and (each.id, each.dataset) not in named
    )
    return [*PARTS, *others]


def coverage_table(facts: Facts) -> Table:
    """A table of the verdicts on each part of the paper, which link to their evidence."""
    note = (
        "Our verdict on each of the paper's results. “Consistent” means that our number agrees, "
        "but the paper's error bar is too wide to confirm it. “Inconclusive” means that our runs "
        "do not decide the claim. “Holds on one network” means that we have only one seed. “Not "
        "tested” means that our experiment is too different from the paper's to judge the claim."
    )
    ledger = facts.ledger
    rows = [
        ["" if place else f"{part.where}: {part.subject}", *cells]
        for part in _parts(ledger)
        for place, cells in enumerate(_claims_and_verdicts(part, ledger))
    ]
    return Table(["In the paper", "The paper's claim", "Our verdict"], rows, note)


HEADLINE_RUNS = {
    "map": "Plain network (MAP)",
    "de": "Ensemble of five networks",
    "la": "Laplace (LA)",
    "la_star": "Laplace (LA*)",
    "temperature/matched": "Constant temperature, matched to LA*",
    "leverage/matched": "Leverage temperature, matched to LA*",
}


def headline_table(facts: Facts) -> Table:
    """The README's table: OOD confidence and AUROC on MNIST, beside the paper's values."""

    def cells(run: str, metric: str) -> list[object]:
        theirs = f"{facts.theirs('paper', run, metric)}" if run in IN_THE_PAPER else ""
        return [estimate(facts.results, run, metric, OOD_MEAN), theirs]

    rows = [
        [label, *cells(run, "confidence"), *cells(run, "auroc")]
        for run, label in HEADLINE_RUNS.items()
    ]
    columns = ["Method", "OOD confidence (%)", "In the paper", "AUROC (%)", "In the paper"]
    return Table(columns, rows)
