"""A number, its verdict and the explorer come from the same records."""

import json
import statistics

import pytest

import repro
from repro import report
from repro.chapters.explorer import explore_results, table1_on_each_network
from repro.core.files import PUBLISHED

METHODS = {"MAP": "map", "LA": "la", "LA*": "la_star"}


def from_the_files(profile, run):
    """Mean confidence on CIFAR-100 for each seed on record, read without the package's help."""
    study = repro.Study(profile)
    data = study.data("cifar10")
    name = data.evaluation_id(data.eval_set("cifar100"))
    keys = (r.spec.key for r in study.requests("table1", dataset="cifar10") if r.run == run)
    paths = (PUBLISHED / "runs" / key / "record.json" for key in keys)
    return [
        100 * json.loads(path.read_bytes())["evaluations"][name]["metrics"]["confidence"]
        for path in paths
        if path.exists()
    ]


@pytest.mark.parametrize(
    ("view", "profile", "network"),
    [("on", "evidence", "WRN-16-4"), ("own", "published", "WRN-16-1")],
)
def test_cifar_10s_numbers_verdicts_tables_and_explorer_agree(view, profile, network):
    page = report.Facts(repro.Study())
    facts = getattr(page, view)("cifar10")
    charted = explore_results(*table1_on_each_network(page)).chart.to_dict()
    rows = charted["vconcat"][0]["data"]["values"]
    explored = {
        row["method"]: row["numbers"][1]
        for row in rows
        if row["pair"] == f"CIFAR-10 ({network}): CIFAR-100"
    }
    for label, run in METHODS.items():
        expected = statistics.fmean(from_the_files(profile, run))
        assert facts.mean(run, eval_set="cifar100") == pytest.approx(expected)
        assert f": {expected:.1f}" in explored[label]
        table = report.metrics_table(facts.results.select(run), ("confidence", "cifar100"))
        assert table.rows[0][-1].mean == pytest.approx(expected) and network in table.caption

    finding = facts.finding("P1")
    assert finding.network == network and network in facts.claim("P1").needs
    assert finding.evidence[0].interval.estimate == pytest.approx(facts.gap("la", "map"))
    assert (finding.verdict == "not tested") == (view == "own")


def test_the_ledger_judges_cifar_10_on_the_records_that_a_page_quotes():
    page = report.Facts(repro.Study())
    networks = {"WRN-16-4": page.on("cifar10"), "WRN-16-1": page.own("cifar10")}
    findings = [each for each in page.ledger if each.dataset == "cifar10" and each.measured]
    assert {each.network for each in findings} >= networks.keys()
    for each in findings:
        same = networks.get(each.network) or page.on("cifar10", *each.measured[0].check.runs)
        assert repr(same.finding(each.id).evidence) == repr(each.evidence)


def test_a_row_names_its_network():
    table = report.metrics_table(repro.Study().experiment("map"))
    assert {row[0] for row in table.rows} == {"MNIST", "CIFAR-10 (WRN-16-1)"}


def test_shipped_records_step_in_only_for_what_a_page_lists():
    study = repro.Study("quick")
    assert not report.Facts(study).experiment("resnets")
    assert report.Facts(study).on("cifar10").claim("O8", "not tested")
    facts = report.Facts(study, shipped=["resnets", "continual"])
    assert {result.profile for result in facts.experiment("resnets")} == {"evidence"}
    assert facts.on("cifar10", "map/resnet20").claim("O8") and not facts.on("cifar10").results
    assert facts.study_for("continual") is study  # which has a small form of it


def test_records_of_other_seeds_or_settings_never_pass_for_the_users():
    def shown(name, **parameters):
        return report.Facts(repro.Study("quick", **parameters), shipped=[name]).experiment(name)

    assert not shown("figure6", seeds=11) and not shown("overconfidence", seeds=11)
    assert not shown("overconfidence", overrides="map.epochs=3").select("la/epoch-2-full")
    assert {result.seed for result in shown("laplace_variants", seeds="12,11")} == {12}
    changed = report.Facts(repro.Study(overrides="la.link=mc"))
    assert changed.on("cifar10").label == "CIFAR-10 (WRN-16-1)"
