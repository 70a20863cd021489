"""Every claim, with the verdict that the runs on record give it."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from repro.benchmarks import published_benchmark
from repro.claims.intervals import Verdict
from repro.claims.reference import compare, published_numbers
from repro.claims.rules import RULES, Evidence, Records, expand
from repro.data.catalog import DATASETS, EMNIST_LETTERS
from repro.results import OOD_MEAN, Results
from repro.study import Study
from repro.vocabulary import metric_name, run_label

SOURCES = {"P": "the paper", "B": "the blog", "M": "MC Dropout", "O": "our question"}
OTHER_OOD_SETS = "the paper's average has EMNIST digits where ours has letters"


class Finding(NamedTuple):
    id: str
    source: str
    statement: str
    chapter: str
    verdict: Verdict
    evidence: list[Evidence]
    caveat: str  # a reduced protocol, or the command that would test the claim

    @property
    def is_table_cell(self) -> bool:
        return "-" in self.id


def claims() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("claims.toml").read_text(encoding="utf-8"))


def combined(verdicts: Iterable[Verdict]) -> Verdict:
    """One failed check refutes a claim, and it takes every check to confirm one."""
    found = set(verdicts)
    if Verdict.NOT_REPRODUCED in found:
        return Verdict.NOT_REPRODUCED
    return found.pop() if len(found) == 1 else Verdict.INCONCLUSIVE


def _caveat(evidence: list[Evidence], records: Records) -> str:
    tested = {each.dataset for each in evidence if each.verdict is not Verdict.NOT_TESTED}
    untested = {each.dataset for each in evidence if each.verdict is Verdict.NOT_TESTED}
    reduced = [
        title
        for name, title in DATASETS.items()
        if name in tested
        and (records.on(name).first.reduced if records.on(name) else name != "mnist")
    ]
    notes = [f"reduced protocol on {' and '.join(reduced)}"] if reduced else []
    if untested:
        command = f"repro study --profile paper --dataset {','.join(sorted(untested))}"
        notes.append(f"{'to test the rest' if tested else 'to test it'}: {command}")
    return "; ".join(notes)


def judge(name: str, claim: dict[str, Any], records: Records) -> Finding:
    evidence = [
        rule(check, records)
        for kind, rule in RULES.items()
        for table in claim.get(kind, [])
        for check in expand(table)
    ]
    if claim.get("full_protocol"):
        evidence = [
            each._replace(verdict=Verdict.NOT_TESTED)
            if any(result.reduced for result in records.on(each.dataset))
            else each
            for each in evidence
        ]
    verdict, caveat = combined(each.verdict for each in evidence), _caveat(evidence, records)
    return Finding(
        name, SOURCES[name[0]], claim["statement"], claim["chapter"], verdict, evidence, caveat
    )


def _table_cells(records: Records) -> list[Finding]:
    findings = []
    for number in published_numbers():
        if number.eval_set == OOD_MEAN and not number.variant:
            evidence = compare(number, records.on(number.dataset))
            caveat = _caveat([evidence], records)
            findings.append(
                Finding(
                    f"{number.source[0].upper()}-{number.dataset}-{number.method}-{number.metric}",
                    f"the {number.source}",
                    f"{run_label(number.method)} on {DATASETS[number.dataset]} has a mean "
                    f"{metric_name(number.metric, OOD_MEAN)} of {number.mean}",
                    "table1",
                    evidence.verdict,
                    [evidence],
                    caveat
                    or (_set_caveat(records.on(number.dataset)) * (number.source == "paper")),
                )
            )
    return findings


def _set_caveat(results: Results) -> str:
    return OTHER_OOD_SETS if EMNIST_LETTERS in results.first.spec.data.ood else ""


def ledger(study: Study) -> list[Finding]:
    """It computes nothing: a claim whose runs are not on record is not tested."""
    results = study.on_record()
    costs = published_benchmark("costs").get("rows", {})
    records = Records({part.first.dataset: part for part in results.by_dataset()}, costs)
    return [judge(name, claim, records) for name, claim in claims().items()] + _table_cells(records)
