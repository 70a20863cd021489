"""The front page's table follows the ledger."""

from types import SimpleNamespace

import pytest

import repro
from repro import report
from repro.chapters.overview import coverage_table
from repro.claims.verdicts import Verdict


@pytest.fixture(scope="module")
def ledger():
    return report.Facts(repro.Study(datasets="mnist")).ledger


def rows_of(ledger):
    table = coverage_table(SimpleNamespace(ledger=ledger))
    found, name = {}, ""
    for start, claim, verdict in table.rows:
        name = start or name
        found[name] = f"{found.get(name, '')} {verdict} {claim}".strip()
    return found


def test_a_part_is_tested_exactly_when_the_ledger_tests_it(ledger):
    assert "Only SWAG clearly differs." in rows_of(ledger)["Figure 4: rotated digits"]
    untested = [each._replace(verdict=Verdict.NOT_TESTED, evidence=[]) for each in ledger]
    assert all(result.startswith("not tested") for result in rows_of(untested).values())


def test_only_the_other_wilds_sets_are_left_out():
    rows = rows_of(report.Facts(repro.Study()).ledger)
    left_out = [name for name, result in rows.items() if "left out" in result.lower()]
    assert left_out == ["Figure 6: the other four WILDS data sets"]


def test_a_new_claim_of_the_paper_gets_a_row(ledger):
    new = ledger[0]._replace(id="P99", statement="something new")
    assert not any(name.startswith("Elsewhere") for name in rows_of(ledger))
    assert rows_of([*ledger, new])["Elsewhere: MNIST"] == "reproduced Something new."
