"""Every claim on every data set, with the verdict that the runs on record give it."""

from __future__ import annotations

import functools
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from repro.benchmarks import published_costs
from repro.benchmarks.timing import spec_of
from repro.claims.checks import COST_QUANTITIES, Check, Outcome, Records
from repro.claims.intervals import holm
from repro.claims.own import advice, read_claims, requests_behind
from repro.claims.reference import Published, compare, published_numbers, run_of_source, set_caveat
from repro.claims.rules import RULES, checks_of
from repro.claims.verdicts import WORST_FIRST, Verdict, answer, combined, limited
from repro.core.errors import InputError
from repro.data.catalog import DATASETS
from repro.runs.evidence import Evidence
from repro.runs.profiles import load_profile
from repro.runs.profiles.protocol import Standing, weakest
from repro.runs.results import OOD_MEAN, Results
from repro.runs.study import Study
from repro.runs.vocabulary import metric_name, narrowed_mean, network_name, run_label

OURS = "our question"
SOURCES = {"P": "the paper", "B": "the blog", "M": "MC Dropout", "O": OURS}
_REPRODUCED_SOURCES = ("the paper", "the blog", "MC Dropout")  # the rest get yes or no
_FIELDS = ("statement", "chapter", "section", "source", "remark", "profile")


class Finding(NamedTuple):
    id: str
    source: str
    statement: str
    chapter: str
    dataset: str
    verdict: Verdict
    evidence: list[Outcome]
    caveat: str  # what limits the verdict, and the command that would test the claim
    network: str = ""  # the network's name, where the data set has more than one
    section: str = ""  # the anchor of the chapter's section that shows the evidence

    @property
    def is_table_cell(self) -> bool:
        return self.id[:2] in ("P-", "B-")

    @property
    def measured(self) -> list[Outcome]:
        return [each for each in self.evidence if each.seen is not Verdict.NOT_TESTED]

    @property
    def standing(self) -> Standing | None:
        return weakest(*(each.standing for each in self.measured)) if self.measured else None


@functools.cache
def claims() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("claims.toml").read_text(encoding="utf-8"))


def _as_tables(tables: Any) -> list[Any]:
    return tables if isinstance(tables, list) and tables else [tables]


def checks(claim: dict[str, Any]) -> list[tuple[str, Check]]:
    """Each check of a claim, with the name of its rule."""
    found = [
        (kind, check)
        for kind, tables in claim.items()
        if kind not in _FIELDS
        for table in (_as_tables(tables) if kind in RULES else [{}])
        for check in checks_of(kind, table)
    ]
    if not found:
        raise InputError(f"A claim needs a check, or it could not fail: {claim['statement']}")
    return found


def judge(name: str, claim: dict[str, Any], records: Records, only: str = "") -> list[Finding]:
    """Judge a claim, giving one finding for each data set that it speaks of, or for `only` one."""
    source, findings = claim.get("source") or SOURCES[name[0]], []
    evidence = [
        RULES[kind](check, records) for kind, check in checks(claim) if only in ("", check.on)
    ]
    for dataset in dict.fromkeys(each.dataset for each in evidence):
        cases: dict[str, list[Outcome]] = {}
        for each in (each for each in evidence if each.dataset == dataset):
            cases.setdefault(each.check.case, []).append(each)
        decided = [_decided(case, source) for case in cases.values()]
        verdicts = [combined(each.verdict for each in case) for case in decided]
        verdict = max(verdicts, key=WORST_FIRST.index)  # any one case is enough
        own = [each for case in decided for each in case]
        texts = name, source, claim["statement"], claim["chapter"], dataset
        caveat = (_caveat if claim["chapter"] else _own_caveat)(own, records, claim)
        findings.append(Finding(*texts, verdict, own, caveat, section=claim.get("section", "")))
    return findings


def _decided(evidence: list[Outcome], source: str) -> list[Outcome]:
    """The checks' outcomes with their verdicts, after Holm's correction of the failures.

    Any failure sinks the claim, so each must survive the correction. Passes need none.
    """
    measured = [index for index, each in enumerate(evidence) if each.seen is not Verdict.NOT_TESTED]
    failures = dict(zip(measured, holm([evidence[i].p_value for i in measured]), strict=True))
    decided = []
    for index, each in enumerate(evidence):
        is_chance = each.seen is Verdict.NOT_REPRODUCED and not failures[index]
        seen = Verdict.INCONCLUSIVE if is_chance else each.seen
        standing = Standing.OTHER if each.check.stand_in else each.standing
        verdict = limited(seen, standing) if source in _REPRODUCED_SOURCES else answer(seen)
        decided.append(each._replace(seen=seen, standing=standing, verdict=verdict))
    return decided


def _a_profile_can_test(check: Check) -> bool:
    """Whether a check has no stand-in, or has one only for a run that the profile `paper` has."""
    if not check.stand_in:
        return True
    method, _, variant = run_of_source(check.source, check.on, check.a)[0].partition("/")
    return bool(check.source and variant in load_profile("paper").variants(check.on, method))


def _caveat(evidence: list[Outcome], records: Records, claim: dict[str, Any]) -> str:
    dataset = evidence[0].dataset
    notes = [claim.get("remark"), *(each.check.stand_in for each in evidence)]
    notes.append(_narrowed(evidence, records))
    is_on_protocol = not all(result.departures for result in records.on(dataset))
    if is_on_protocol and any(e.check.eval_set == OOD_MEAN and e.interval for e in evidence):
        notes.append(set_caveat(records.on(dataset), evidence[0].check.source))
    is_short = any(
        _a_profile_can_test(each.check)
        and (each.verdict is Verdict.NOT_TESTED or each.standing is not Standing.FULL)
        for each in evidence
    )
    is_complete = claim.get("profile") == "evidence" and all(  # its own setting is not the paper's
        each.seen is not Verdict.NOT_TESTED and each.standing is Standing.OTHER for each in evidence
    )
    if (
        is_short
        and not is_complete
        and any(each.check.metric not in COST_QUANTITIES for each in evidence)
    ):
        needs_its_sets = evidence[0].check.source == "paper"  # which `evidence` lacks
        usual = "evidence" if dataset == "cifar10" and not needs_its_sets else "paper"
        profile = claim.get("profile", usual)
        is_partial = (profile, dataset) == ("evidence", "cifar10")
        purpose = "add any runs and seeds that we lack" if is_partial else "test it in full"
        notes.append(f"to {purpose}: repro study --profile {profile} --dataset {dataset}")
    return "; ".join(dict.fromkeys(filter(None, notes)))


def _own_caveat(evidence: list[Outcome], records: Records, claim: dict[str, Any]) -> str:
    absent = [each.check for each in evidence if each.seen is Verdict.NOT_TESTED]
    notes = claim.get("remark"), _narrowed(evidence, records), advice(absent)
    return "; ".join(filter(None, notes))


def _narrowed(evidence: list[Outcome], records: Records) -> str:
    """A remark on which runs keep a set out of the OOD mean that the claim is about."""
    if not any(each.check.eval_set == OOD_MEAN and each.interval for each in evidence):
        return ""
    return narrowed_mean(records.on(evidence[0].dataset)).removesuffix(".")


@functools.cache
def table_cells() -> dict[str, Published]:
    """The numbers of the paper's and the blog's Table 1, by id."""
    return {
        f"{number.source[0].upper()}-{number.dataset}-{number.method}-{number.metric}": number
        for number in published_numbers()
        if number.eval_set == OOD_MEAN and not number.variant
    }


def table_cell(name: str, records: Records) -> Finding:
    number = table_cells()[name]
    evidence = compare(number, records.on(number.dataset))
    statement = (
        f"{run_label(number.method)} on {DATASETS[number.dataset]} has a mean "
        f"{metric_name(number.metric, OOD_MEAN)} of {number.mean}"
    )
    texts = name, f"the {number.source}", statement, "table1", number.dataset
    caveat = _caveat([evidence], records, {})
    section = "cifar-10" if number.dataset == "cifar10" else "beside-the-paper-and-the-blog"
    return Finding(*texts, evidence.verdict, [evidence], caveat, section=section)


def _network(finding: Finding, records: Records) -> str:
    measured = [each.check for each in finding.measured]
    if any(check.metric in ("size", *COST_QUANTITIES) for check in measured):
        return network_name([spec_of(finding.dataset, "map", "paper")])  # as the benchmarks have it
    runs = {run for check in measured for run in check.runs}
    results = records.on(finding.dataset) if runs else ()
    return network_name(result.spec for result in results if result.run in runs)


class Ledger:
    """A study's findings. Each claim is judged once, on the records that `runs.evidence` picks."""

    def __init__(self, study: Study, shipped: Iterable[str] = ()) -> None:
        users = read_claims(study.profile.claim_files, set(claims()))
        self.claims = claims() | users
        listed = [pair for claim in users.values() for pair in checks(claim)]
        further = [request for pair in listed for request in requests_behind(*pair, study)]
        self.evidence = Evidence(study, shipped, further)
        self.judged_on = functools.cache(self._judged_on)

    def _judged_on(self, name: str, dataset: str, results: Results) -> Finding:
        """A claim's finding from these results. Other data sets use their first network's."""

        def read(wanted: str) -> Results:
            return results if wanted == dataset else self.evidence.first(wanted, bool)

        records = Records(read, published_costs())
        if name in self.claims:
            finding = judge(name, self.claims[name], records, dataset)[0]
        else:
            finding = table_cell(name, records)
        return finding._replace(network=_network(finding, records))

    def finding(self, name: str, dataset: str) -> Finding:
        """A claim's finding on the first network on which any of its checks can be measured."""
        judged = functools.partial(self.judged_on, name, dataset)
        return judged(self.evidence.first(dataset, lambda results: judged(results).measured))

    def datasets_of(self, name: str) -> list[str]:
        if name in self.claims:
            return list(dict.fromkeys(check.on for _, check in checks(self.claims[name])))
        return [table_cells()[name].dataset] if name in table_cells() else []

    def findings(self, *ids: str, dataset: str | None = None) -> list[Finding]:
        """The findings on the claims with these ids, or on all claims, in the ledger's order."""
        return [
            self.finding(name, each)
            for name in (*self.claims, *table_cells())
            if name in ids or not ids
            for each in self.datasets_of(name)
            if dataset in (None, each)
        ]


def ledger(study: Study, *ids: str) -> list[Finding]:
    """The findings with these ids, or all. No run is computed, and absent runs test nothing."""
    return Ledger(study).findings(*ids)
