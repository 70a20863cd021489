"""A finding in Markdown is the passage that the same words and grounds give in Python."""

from types import SimpleNamespace

import pandas as pd
import pytest
from matplotlib import pyplot

import repro
from repro import report
from repro.core.errors import InputError
from repro.report.facts import Number
from repro.report.findings import finding
from repro.report.quantities import Quantity
from repro.report.reruns import OPPOSITE, SAME, SMALL, rows_of

TEXT = """
LA* falls to {{ facts.mean("la_star") }}%, by {{facts.gap("map",
"la_star"):.0f}} points {cite:p}`blog`.

- A list in the prose stays prose.

Grounds:
- `facts.below(run, "map") for run in ("la", "la_star")`
- its confidence is: under {{ limit }}%:
  `facts.mean("la_star")
  < limit`
"""


@pytest.fixture(scope="module")
def facts():
    return report.Facts(repro.Study(datasets="mnist"))


@pytest.mark.parametrize("limit", [60, 50])
def test_a_finding_is_a_passage(facts, limit):
    expected = report.passage(
        f"LA* falls to {facts.mean('la_star')}%, by {facts.gap('map', 'la_star'):.0f} points "
        "{cite:p}`blog`.\n\n- A list in the prose stays prose.",
        facts.below("la", "map"),
        facts.below("la_star", "map"),
        report.holds(f"its confidence is: under {limit}%", limit == 60),
    )
    found = finding(TEXT, {"facts": facts, "limit": limit})
    assert found == expected and bool(found.broken) == (limit == 50)


def test_a_finding_is_left_out_while_its_condition_fails():
    text = "Shown if: `count`\n\nIt is {{ 1 / count }}.\n\nGrounds:\n- it is small: `count > 1`"
    assert finding(text, {"count": 0}) is None
    assert repr(finding(text, {"count": 2})) == "It is 0.5."


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Trust us.", "Grounds:"),
        ("Trust us.\n\nGrounds:\n", "Grounds:"),
        ("Trust us.\n\nGrounds:\nsee above\n- true: `1`", "Grounds:"),
        ("Trust us.\n\nGrounds:\n- `1 < 2`", "words, a colon"),
        ("Trust us.\n\nGrounds:\n- it is so", "words, a colon"),
        ("Trust us.\n\nGrounds:\n- it is so: `1`\n\nMore prose.", "words, a colon"),
        ("Trust us.\n\nGrounds:\n- all are small: `x < 1 for x in (2, 3)`", "one truth value"),
        ("It is {{ mena }}.\n\nGrounds:\n- true: `1`", "`mena` failed. NameError"),
        ("It is {{ 1 }.\n\nGrounds:\n- true: `1`", "not closed"),
    ],
)
def test_a_slip_in_a_finding_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        finding(text, {})


def test_a_figure_and_a_table_of_ones_own_get_a_number_and_a_caption():
    _, axes = pyplot.subplots()
    axes.plot([1, 2])
    frame = pd.DataFrame({"run": ["la", "map"], "x": [1.5, 2]}).set_index("run")
    for shown, kind in (
        (report.figure(axes, "A <line>."), "Figure"),
        (report.table(frame, "A <line>."), "Table"),
    ):
        assert f'<span data-numbered="{kind}"></span>A &lt;line&gt;.' in shown._repr_html_()
    assert not pyplot.get_fignums()
    assert report.table(frame, "").to_csv() == "run,x\nla,1.5\nmap,2.0\n"


@pytest.mark.parametrize(
    ("published", "yours", "margin", "direction"),
    [
        (-6.9, -0.4, 0, SAME),
        (-6.9, 0.4, 0, OPPOSITE),
        (-6.9, 0.0, 0, SMALL),
        (0.1, -0.3, 0.5, SAME),
        (Number(0.04, 1), -2.5, 0, "level in the book, and not for you"),
        (0.1, 3.0, 0.5, "level in the book, and not for you"),
    ],
)
def test_a_reruns_direction_follows_the_signs_and_the_margin(published, yours, margin, direction):
    facts = SimpleNamespace(as_published=lambda: None)
    (row,) = rows_of([Quantity("LA minus MAP: NLL", yours, facts, lambda _: published, margin)])
    assert row[1:] == (f"{published}", f"{yours}", direction)


def test_a_rerun_that_breaks_a_finding_gets_its_question_and_both_numbers(study, facts):
    study.run("la") + study.run("map")
    mine = report.Facts(study)
    text = 'Question: Is LA less sure?\n\nIt is.\n\nGrounds:\n- `facts.below("la", "map")`'
    shown = repr(finding(text, {"facts": mine}))
    assert shown.startswith("Is LA less sure? Your runs") and "It is." not in shown
    assert f"| {facts.gap('la', 'map')} | {mine.gap('la', 'map')} |" in shown
    assert repr(finding(text, {"facts": facts})) == "It is."


def test_the_results_parameter_writes_what_a_page_asked_for(tiny, tmp_path):
    path = tmp_path / "mön.csv"
    study = repro.Study.from_parameters({"profile": str(tiny), "results": str(path)})
    results = study.run("map") + study.run("la") + study.run("la")
    written = pd.read_csv(path)
    assert len(written) == len(results.table)
    chosen = written.query("method == 'la' and metric == 'nll' and eval_set == 'test'")
    assert list(chosen.value) == pytest.approx(list(results.values("la", "nll").values()))
    with pytest.raises(InputError, match="CSV file"):
        repro.Study.from_parameters({"profile": str(tiny), "results": "results.xlsx"})
