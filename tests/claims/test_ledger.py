"""The claims themselves: each can fail, and the published verdicts stay within their evidence."""

import dataclasses
import math
from pathlib import Path

import pytest

import repro
from repro import report
from repro.claims import reference
from repro.claims.checks import Records
from repro.claims.ledger import OURS, checks, claims, judge, ledger
from repro.claims.verdicts import Verdict
from repro.cli import main
from repro.core.errors import InputError
from repro.report.verdicts import reading
from repro.runs.evidence import as_published
from repro.runs.profiles.protocol import Standing
from repro.runs.results import Results

REFUTED = {Verdict.NOT_REPRODUCED, Verdict.NO, Verdict.NO_EFFECT, Verdict.FAILS_ONCE}
WOBBLE = (0, 1e-4, -1e-4)


@pytest.fixture(scope="module")
def published():
    return ledger(as_published())


def outside(check):
    above, below = check.bounds
    return below + 5 if math.isfinite(below) else above - 5


def records_against(kind, check, made_up):
    """Records on which this one check is false, with three seeds at the paper's protocol."""
    paper = repro.Study("paper").data(check.on)
    sets = [check.eval_set] if check.eval_set != "ood_mean" else list(paper.ood)
    sets += [name + "_trainnorm" for name in sets]
    unit = 1 if check.metric == "nll" else 100

    def row(run, value, dataset=check.on, wobble=1, notes=None, after=None):
        def scores(change):
            old, new = ((each + change * wobble) / unit for each in (value, after or value))
            return {
                name: {check.metric: new if "_trainnorm" in name else old, "ece_as_released": new}
                | ({check.metric: old} if check.metric == "ece_as_released" else {})
                for name in [*sets, *repro.Study("paper").data(dataset).ood]
            }

        found = made_up(run, list(map(scores, WOBBLE)), dataset, notes and [notes] * 3)
        if found.first.spec.settings.get("pool"):  # one ensemble of the three seeds' networks
            study = repro.Study("evidence" if dataset == "fmnist" else "paper", [0, 1, 2])
            (request,) = study.requests_for(dataset, run, study.seeds, [], {})
            lineage = dict.fromkeys(request.spec.networks, found.first.record)
            found = Results([dataclasses.replace(found.first, spec=request.spec, lineage=lineage)])
        for result in found:
            for each in result.evaluations.values():
                each["bootstrap"] = {name: [v, v + 1e-9] for name, v in each["metrics"].items()}
        return found

    costs = {}
    if kind == "cost":
        ratio = 1000 if check.factor else max(outside(check), 1e-3)
        costs = {check.a: {check.metric: [ratio] * 2}, check.b: {check.metric: [1] * 2}}
        rows = []
    elif kind == "size":
        costs, rows = {check.a: {"size": [1000]}}, []
    elif kind == "any_pair":
        a, b = (f"{sweep}-kron-ggn-mc-1" for sweep in (check.a, check.b))
        rows = [row(a, 50 + outside(check), wobble=-1), row(b, 50)]
    elif kind in ("difference", "moves"):
        rows = [row(check.a, 50 + (kind != "moves") * outside(check), wobble=-1), row(check.b, 50)]
    elif kind == "level":
        rows = [row(check.a, outside(check))]
    elif kind == "share":
        rows = [row(check.a, 59, wobble=2), row(check.b, 50), row(check.base, 60)]
    elif kind == "spread":
        wide = row(check.a, 50, wobble=1e3 if check.below < math.inf else 1e-3)
        rows = [wide, row(check.b, 50, check.b_on or check.on)]
    elif kind == "slope":
        rows = [row(check.a, 0, notes={"convergence": {"passes": [1, 4], "error": [1, 1]}})]
    elif kind == "instability":
        sound = {"rows": 10**6, "posterior_fails": [False] * 10, "link_failures": [0] * 10}
        rows = [row(check.a, 0, notes={"findings": [sound]})]
    elif kind == "published":
        run = reference.run_of_source(check.source, check.on, check.a)[0]
        rows = [row(run, reference.number_for(check).mean + 20)]
    else:
        rows = [row(run, 10 + n, after=90 - n, wobble=n + 1) for n, run in enumerate(check.among)]
        rows.append(row("swag/last_sample", 1))
    return Records(
        {r.first.dataset: r for r in sum(rows, Results()).by_dataset()}, {check.on: costs}
    )


@pytest.mark.parametrize("name", claims())
def test_each_check_of_a_claim_can_fail(name, made_up):
    claim, listed = claims()[name], checks(claims()[name])
    for kind, check in listed[:: -(-len(listed) // 13)]:  # all, but for the grids of Figure 4
        records = records_against(kind, check, made_up)
        (found,) = (each for each in judge(name, claim, records) if each.dataset == check.on)
        index = [c for _, c in listed if c.on == check.on].index(check)
        assert found.evidence[index].seen in REFUTED, check
        if check.stand_in:
            assert found.verdict is Verdict.NOT_TESTED
        elif not check.case:
            assert found.verdict in REFUTED, check


@pytest.mark.parametrize(
    ("name", "runs", "expected"),
    [
        ("B3", {"vb/blog": 70, "vb": 60, "vb/blog_long_tau_tenth": 80}, Verdict.REPRODUCED),
        ("B3", {"vb/blog": 70, "vb": 60, "vb/blog_long_tau_tenth": 60}, Verdict.NOT_REPRODUCED),
        ("B6c", {"swag/blog_script": 60, "swag/blog_script_random": 82.4}, Verdict.REPRODUCED),
        ("B6c", {"swag/blog_script": 60, "swag/blog_script_random": 60}, Verdict.NOT_REPRODUCED),
    ],
)
def test_a_claim_with_cases_fails_only_if_all_do(made_up, name, runs, expected):
    results = Results()
    for run, value in runs.items():
        metrics = [{"confidence": value / 100 + each, "accuracy": 0.9 + each} for each in WOBBLE]
        sets = "test", "emnist", "fmnist", "kmnist"
        results += made_up(run, [dict.fromkeys(sets, each) for each in metrics])
    assert judge(name, claims()[name], Records({"mnist": results}, {}))[0].verdict is expected


def test_each_claims_profile_runs_all_that_the_claims_name():
    requested = {
        profile: {(r.spec.data.name, r.run) for r in repro.Study(profile).requests()}
        for profile in ("paper", "evidence")
    }
    for claim in claims().values():
        for kind, check in checks(claim):
            runs = {(check.on, run) for run in (check.a, check.b, check.base, *check.among) if run}
            runs = (
                {(on, f"{run}-kron-ggn-mc-1") for on, run in runs} if kind == "any_pair" else runs
            )
            assert kind in ("cost", "size") or runs <= requested[claim.get("profile", "paper")]
    counts = zip("PBMO", (16, 15, 3, 19), strict=True)
    expected = {f"{kind}{n}" for kind, count in counts for n in range(1, count + 1)}
    assert expected | {"B6b", "B10b"} <= set(claims())


def test_no_published_verdict_goes_beyond_its_evidence(published):
    assert len({(f.id, f.dataset) for f in published}) == len(published)
    for finding in published:
        assert {each.dataset for each in finding.evidence} == {finding.dataset}
        if finding.source == OURS:
            assert finding.verdict not in (Verdict.REPRODUCED, Verdict.NOT_REPRODUCED)
        elif finding.standing is Standing.OTHER:
            assert finding.verdict is Verdict.NOT_TESTED
        elif finding.verdict is Verdict.NOT_REPRODUCED:
            assert finding.standing is Standing.FULL
    on_mnist = {f.id: f for f in published if f.dataset == "mnist"}
    for name in ("P1", "P2", "P3", "P4", "P9", "P10", "P11", "B7", "B8"):
        assert on_mnist[name].standing is Standing.FULL


def test_the_readmes_limits_are_the_records(published):
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    others = {f.verdict for f in published if f.dataset == "civilcomments" and f.source != OURS}
    assert (others == {Verdict.NOT_TESTED}) == ("about it are not tested" in readme)
    facts = report.Facts(repro.Study())
    wide = report.PaperFacts(repro.Study()).on("cifar10")
    assert f"we have {wide.networks()} at the paper's size" in readme
    assert {wide.seeds(run) for run in ("de", "vb", "csghmc", "swag")} == {1, 2}
    assert "only one or two runs of each" in readme
    misses = [wide.largest_miss(m, "swag", eval_set="cifar100") for m in ("confidence", "auroc")]
    assert max(misses) < 1 and "six of the paper's seven methods come within one point" in readme
    temperatures = ["temperature/matched", "leverage/matched"]
    assert facts.on("fmnist").below("la_star", temperatures) and "beats both temperatures" in readme


def test_of_cases_that_pass_alike_the_first_is_quoted(published):
    (finding,) = (each for each in published if (each.id, each.dataset) == ("O5", "mnist"))
    backwards = finding._replace(evidence=finding.evidence[::-1])
    assert "in the case of DE." in reading(finding)
    assert "in the case of MC Dropout." in reading(backwards)


def test_the_command_judges_one_data_set_by_itself(capsys):
    assert main(["claims", "--dataset", "mnist", "--csv"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("Id,Claim,Verdict,Caveat,") and "CIFAR-10" not in out


def test_stronger_records_of_the_evidence_profile_take_over(made_up, monkeypatch):
    full = made_up("map", [70, 75, 80], "cifar10") + made_up("la", [71, 76.1, 81], "cifar10")
    recorded = repro.Study.recorded

    def made_up_evidence(study, requests):
        is_cifar = any(request.spec.data.name == "cifar10" for request in requests)
        return full if is_cifar and study.profile.name == "evidence" else recorded(study, requests)

    monkeypatch.setattr(repro.Study, "recorded", made_up_evidence)
    verdicts = [finding.verdict for finding in ledger(repro.Study(), "P1")]
    assert verdicts == [Verdict.REPRODUCED, Verdict.NOT_REPRODUCED]
    facts = repro.report.Facts(repro.Study())
    assert facts.on("cifar10").mean("map") == pytest.approx(75)
    assert facts.on("cifar10").label == "CIFAR-10 (WRN-16-4)"
    assert facts.own("cifar10").label == "CIFAR-10 (WRN-16-1)"


def test_a_cell_names_a_profile_that_has_its_sources_sets(published):
    advice = {finding.id: finding.caveat for finding in published}
    assert "--profile paper" in advice["P-cifar10-vb-auroc"]  # LSUN
    assert "--profile evidence" in advice["B-cifar10-vb-auroc"]
    assert "--profile" not in advice["B-cifar10-de-auroc"]  # no profile has the blog's ensemble


def test_a_published_number_is_judged_on_the_run_with_its_sources_protocol():
    wide = report.Facts(repro.Study()).on("cifar10")
    (judged,) = (
        each
        for each in wide.finding("P11").measured
        if each.check.a.startswith("swag") and each.check.metric == "auroc"
    )
    missed_by = wide.mean("swag/last_sample", "auroc", "cifar100") - 88.2
    assert judged.interval.estimate == pytest.approx(missed_by)

    runs = "swag", "swag/last_sample", "la", "la/blog"
    table = report.published_table(wide.results.select(*runs), "confidence", "cifar100")
    verdicts = [(str(row[-3]), str(row[-1])) for row in table.rows]
    assert [each[0] for each in verdicts] == ["not tested", "inconclusive", "reproduced", ""]
    assert [each[1] for each in verdicts] == [
        "not tested",
        "",
        "not tested",
        "holds on one network",
    ]


def test_new_seeds_re_evaluate_the_ledger(tiny):
    study = repro.Study(tiny, [1, 2, 3], overrides={"swa.snapshots": 200})
    with pytest.raises(InputError, match="snapshots do not fit"):
        study.run("swag")  # an override that rules out other chapters' runs leaves it working
    before = ledger(study)
    assert before[0].standing is None and "repro study --profile paper" in before[0].caveat
    assert sum(finding.is_table_cell for finding in before) == 28 + 24
    study.run("map"), study.run("la")
    after = ledger(study, "P1")[0]
    assert after.evidence[0].interval.estimate < 0
    assert (after.standing, after.verdict) == (Standing.OTHER, Verdict.NOT_TESTED)


def test_a_cifar_10_verdict_names_the_network_that_it_rests_on(published):
    networks = {f.id: f.network for f in published if f.dataset == "cifar10"}
    assert [networks[name] for name in ("P1", "P4", "B4", "O3", "O10", "O8")] == [
        *("WRN-16-4", "WRN-16-4", "WRN-16-1", "WRN-16-4", "WRN-16-4", "")
    ]
    assert not any(f.network for f in published if f.dataset != "cifar10")
