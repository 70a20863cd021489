"""The ledger of claims, as tables and as text."""

from __future__ import annotations

import math
import textwrap
from collections import Counter

from repro.claims.intervals import Verdict
from repro.claims.ledger import Finding, combined, ledger
from repro.claims.rules import Evidence
from repro.data.catalog import DATASETS
from repro.errors import unknown
from repro.progress import counted
from repro.report.export import Blocks, Folded, Marked, Table, Text
from repro.report.prose import listed
from repro.study import Study


def badge(verdict: Verdict) -> Marked:
    return Marked(verdict, f"repro-verdict repro-{verdict.replace(' ', '-')}")


def _found(evidence: Evidence) -> str:
    if evidence.interval is None or math.isnan(evidence.interval.estimate):
        return ""
    estimate, low, high, basis = evidence.interval
    ends = f" [{low:.3g}, {high:.3g}]" if math.isfinite(low) else ""
    return f"{estimate:.3g}{ends}".replace("-", "−") + f" ({basis})"


def tally(findings: list[Finding]) -> str:
    counts = Counter(finding.verdict for finding in findings)
    return listed(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])


def ledger_table(findings: list[Finding], linked: bool = False) -> Table:
    rows = [
        [
            Marked(finding.id, link=f"{finding.chapter}.html" if linked else ""),
            finding.statement,
            badge(finding.verdict),
            finding.caveat,
        ]
        for finding in findings
    ]
    return Table(["Id", "Claim", "Verdict", "Caveat"], rows, style="repro-ledger")


def evidence_table(findings: list[Finding]) -> Table:
    rows = [
        [
            finding.id,
            DATASETS[each.dataset],
            each.subject,
            _found(each),
            each.needs,
            badge(each.verdict),
        ]
        for finding in findings
        for each in finding.evidence
    ]
    note = "Differences are in points (NLL in nats), with 90% intervals."
    return Table(["Id", "Data", "Check", "Found", "Needs", "Verdict"], rows, note)


def ledger_text(findings: list[Finding], details: bool = False) -> str:
    lines = []
    for finding in findings:
        caveat = f" [{finding.caveat}]" if finding.caveat else ""
        lines.append(f"{finding.id:<5} {finding.verdict.upper():<15}{finding.statement}{caveat}")
        for each in finding.evidence if details else []:
            parts = [DATASETS[each.dataset], each.subject, _found(each), f"needs {each.needs}"]
            lines.append(
                textwrap.indent(f"{each.verdict}: {'; '.join(filter(None, parts))}", " " * 8)
            )
    return "\n".join([*lines, f"In all: {tally(findings)}.", ""])


def _with_evidence(findings: list[Finding], linked: bool) -> Blocks:
    checks = counted(sum(len(finding.evidence) for finding in findings), "check")
    details = Folded(f"The {checks} behind these verdicts", evidence_table(findings))
    return Blocks([ledger_table(findings, linked), details])


def judge(study: Study, *ids: str) -> Blocks:
    """The verdicts on some claims, from the study's runs on record, with the evidence folded."""
    findings = {finding.id: finding for finding in ledger(study)}
    for name in set(ids) - set(findings):
        raise unknown("claim", name, findings)
    return _with_evidence([findings[name] for name in ids], linked=False)


def scoreboard(study: Study) -> Blocks:
    """The whole ledger in a few lines."""
    findings = ledger(study)
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        title = {"our question": "Our own questions", "MC Dropout": "Claims about MC Dropout"}.get(
            finding.source, f"{finding.source.capitalize()}'s claims"
        )
        if finding.is_table_cell:
            dataset = DATASETS[finding.evidence[0].dataset]
            title = f"{finding.source.capitalize()}'s Table 1 cells, {dataset}"
        groups.setdefault(title, []).append(finding)
    rows = [
        [title, *(sum(f.verdict is verdict for f in group) or "" for verdict in Verdict)]
        for title, group in groups.items()
    ]
    reduced = [DATASETS[name] for name in study.datasets if study.reduction(name)]
    origin = (
        f"Profile {study.profile.name}, on {listed(DATASETS[name] for name in study.datasets)}, "
        f"with seeds {listed(study.seeds)}."
        + (f" The protocol is reduced on {listed(reduced)}." if reduced else "")
    )
    return Blocks([Table(["", *Verdict], rows, origin, "repro-scoreboard")])


def claims_of(study: Study, source: str) -> Blocks:
    """The claims of `the paper`, `the blog`, `MC Dropout` or `our question`, with their cells."""
    findings = [finding for finding in ledger(study) if finding.source == source]
    cells = [finding for finding in findings if finding.is_table_cell]
    blocks = _with_evidence([finding for finding in findings if finding not in cells], linked=True)
    if cells:
        blocks.append(Folded(f"Its Table 1, cell by cell: {tally(cells)}", ledger_table(cells)))
    return blocks


def _as_sentences(finding: Finding) -> str:
    label = "; ".join(filter(None, [finding.id, finding.caveat]))
    text = f"{finding.verdict.capitalize()}: {finding.statement} ({label})."
    by_dataset = {
        title: combined(verdicts)
        for name, title in DATASETS.items()
        if (verdicts := [each.verdict for each in finding.evidence if each.dataset == name])
    }
    if len(set(by_dataset.values())) > 1:
        parts = (f"{verdict} on {title}" for title, verdict in by_dataset.items())
        text += f" Taken apart, it is {listed(parts)}."
    return text


def headline(study: Study, *ids: str) -> Text:
    """Some claims as sentences that open with their verdict, and name its limits."""
    return Text([_as_sentences(finding) for finding in ledger(study) if finding.id in ids])
