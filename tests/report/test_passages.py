"""A passage is shown while its grounds hold, and names those that broke."""

import ast
import dataclasses
import statistics

import pytest

import repro
from repro import report
from repro.book.chapter import FINDING
from repro.book.sources import read_notebook, template
from repro.core.errors import InputError
from repro.report.findings import finding
from repro.report.passages import WITHHELD, Passage
from repro.runs.results import Results

NOTEBOOKS = sorted((template() / "notebooks").glob("*.ipynb"))
FRONT_PAGE = template() / "notebooks/overview.ipynb"
# These findings are for other profiles, for other outcomes, or for runs that take hours.
MAY_BE_LEFT_OUT = {"swag": 2, "variational": 2}
WITH_PASSAGES = [path for path in NOTEBOOKS if "%%finding" in path.read_text("utf-8")]


def passages_of(path, **parameters):
    """Runs a notebook, less its exercises and the lines that only show a table or a figure."""
    names, found = {"__name__": "__main__"}, []
    for cell in read_notebook(path).cells:
        tags = set(cell.metadata.get("tags", []))
        if cell.cell_type != "code" or tags & {"exercise", "solution"}:
            continue
        if cell.source.startswith(FINDING):
            found.append(finding(cell.source.removeprefix(FINDING), names))
            continue
        for statement in ast.parse(cell.source.replace("%load_ext", "#")).body:
            if not (isinstance(statement, ast.Expr) and "remove-input" in tags):
                exec(ast.unparse(statement), names)
        names |= parameters if "parameters" in tags else {}
    return [each for each in found if isinstance(each, Passage)]


@pytest.mark.slow
@pytest.mark.parametrize("path", WITH_PASSAGES, ids=lambda path: path.stem)
def test_the_published_book_withholds_no_passage(path):
    passages = passages_of(path)
    left_out = path.read_text("utf-8").count("%%finding") - len(passages)
    assert left_out <= MAY_BE_LEFT_OUT.get(path.stem, 0)
    assert [repr(each) for each in passages if each.broken] == []


def about_la(facts):
    return report.passage(
        f"LA* and LA are unsure: LA falls from {facts.mean('map')} to {facts.mean('la')}.",
        facts.claim("P1"),
        facts.below("la", "map"),
    )


def with_names_swapped(results, a, b):
    """Each of the two runs gets the other's scores."""
    scores = {(result.run, result.seed): result.evaluations for result in results}
    other = {a: b, b: a}
    return Results(
        dataclasses.replace(r, evaluations=scores[other.get(r.run, r.run), r.seed]) for r in results
    )


def test_a_passage_quotes_the_records_until_they_break_it(monkeypatch):
    study = repro.Study("published", datasets="mnist")
    results = study.experiment("table1")
    mean = 100 * statistics.fmean(results.values("la", "confidence").values())
    (shown,) = about_la(report.Facts(study))._repr_mimebundle_().values()
    assert r"LA\* and LA are unsure" in shown and f"to {mean:.1f}." in shown
    assert "ledger.html#claim-P1" in shown

    monkeypatch.setattr(study, "on_record", lambda *_: with_names_swapped(results, "map", "la"))
    broken = about_la(report.Facts(study))
    for text in (repr(broken), *broken._repr_mimebundle_().values()):
        assert WITHHELD in text and "unsure" not in text
        assert "P1 on MNIST comes out “reproduced” (found: not reproduced)" in text
        assert "found: a difference of 6." in text


def test_the_front_page_withholds_the_finding_that_the_records_break(monkeypatch):
    on_record, swapped = repro.Study.on_record, ("leverage/length_matched", "leverage/raw")

    def with_two_runs_swapped(study, dataset):
        results = on_record(study, dataset)
        return with_names_swapped(results, *swapped) if dataset == "mnist" else results

    monkeypatch.setattr(repro.Study, "on_record", with_two_runs_swapped)
    (withheld,) = (each for each in passages_of(FRONT_PAGE) if each.broken)
    assert "doubts the wrong images" in withheld.text and "doubts" not in repr(withheld)
    assert repr(withheld).startswith("Does the length of the features explain")


@pytest.mark.slow
def test_a_reduced_study_states_none_of_the_reports_headlines(tiny):
    for name in ("table1", "shift", "discussion", "overview"):
        headline, *_ = passages_of(FRONT_PAGE.with_stem(name), profile=str(tiny), seeds=[7, 8])
        assert headline.broken and "reproduce" not in repr(headline).partition("?")[2]


def test_absent_runs_and_other_settings_withhold_a_passage(study):
    assert "found: no records" in repr(about_la(report.Facts(study)))
    study.run("la") + study.run("map")
    facts = report.Facts(study)
    assert "found: not tested" in repr(about_la(facts))
    assert not facts.standing() and facts.standing(of="other setting")
    assert not facts.below("la", "map")  # one seed has no interval
    always = report.holds("nothing", True)
    assert not report.passage(f"{facts.mean('la') - facts.mean('map'):.1f}", always).broken
    for absent in (f"{facts.mean('vb') / 2:.1f}", facts.gap("vb", "map").interval):
        assert "is on record" in repr(report.passage(f"It is {absent}.", always))


def test_grounds_hold_on_one_side_of_their_margin_only():
    facts = report.Facts(repro.Study("published", datasets="mnist"))
    bounds = facts.gap("map", "la").bounds
    assert facts.below("la", "map", by=bounds.low - 0.01)
    assert not facts.below("la", "map", by=bounds.low + 0.01)
    assert facts.close("la", "map", within=bounds.high + 0.01) and not facts.close("la", "map")
    assert facts.below("la", ["map", "swag"]) and not facts.below("la", ["map", "la_star"])


def test_a_passage_that_could_not_be_checked_is_refused(study):
    facts = report.Facts(study)
    for mistake, words in (
        (lambda: report.passage("Trust us."), "needs grounds"),
        (lambda: report.passage("Trust us.", True), "needs grounds"),
        (lambda: facts.mean("mapp"), "map"),
        (lambda: facts.mean("map", "acuracy"), "accuracy"),
        (lambda: facts.claim("P999"), "no claim P999"),
        (lambda: facts.claim("P1", "reproducd"), "reproduced"),
    ):
        with pytest.raises(InputError, match=words):
            mistake()
