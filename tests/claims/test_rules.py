"""Every kind of rule gives every verdict, on records made up for the purpose."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import repro
from repro.claims import intervals
from repro.claims.intervals import Verdict
from repro.claims.ledger import claims, judge, ledger
from repro.claims.reference import compare, find_published
from repro.claims.rules import RULES, Records, expand
from repro.errors import InputError
from repro.results import Result, Results
from repro.runs.record import Record

YES, NO, UNSURE, UNTESTED = Verdict
STUDY = repro.Study("paper", overrides={"data.ood": []})
MNIST = repro.Study("paper", datasets="mnist", overrides={"data.ood": "kmnist"})


def made_up(run, values, notes=None, **extra):
    """One result per value, which is its OOD confidence and its ECE in per cent."""
    results = []
    for seed, value in enumerate(values):
        spec, variant, _ = MNIST.requests_for("mnist", run, (seed,), [], {})[0]
        scores = {"metrics": {"confidence": value / 100, "ece": value / 100}}
        scores |= {name: by_seed[seed] for name, by_seed in extra.items()}
        record = Record(spec.key, {}, "", {}, 0.0, notes[seed] if notes else {}, {}, {}, {})
        results.append(
            Result(spec, variant, record, {"test": scores, "kmnist": scores}, {}, "made up")
        )
    return Results(results)


def verdict(kind, results=None, costs=None, **check):
    records = Records({"mnist": results} if results else {}, {"mnist": costs or {}})
    return judge(
        "P0", {"statement": "", "chapter": "", kind: [{"on": "mnist", **check}]}, records
    ).verdict


MAP = made_up("map", [60, 70, 80])
PAIR = {"metric": "confidence", "a": "la", "b": "map"}


@pytest.mark.parametrize(
    ("la", "expected"),
    [
        ([59, 69.1, 79], YES),
        ([61, 71.1, 81], NO),
        ([50, 75, 79], UNSURE),
        ([1], UNSURE),
        ([], UNTESTED),
    ],
)
def test_difference(la, expected):
    assert verdict("difference", MAP + made_up("la", la), **PAIR, below=0) is expected


@pytest.mark.parametrize(
    ("la", "expected"),
    [([65, 75.1, 85], YES), ([60.1, 69.9, 80], NO), ([50, 75, 85], UNSURE), ([], UNTESTED)],
)
def test_moves(la, expected):
    assert verdict("moves", MAP + made_up("la", la), **PAIR, within=2) is expected


@pytest.mark.parametrize(
    ("la", "expected"),
    [([70, 71, 72], YES), ([0, 50, 100], NO), ([61, 70, 79], UNSURE), ([], UNTESTED)],
)
def test_spread(la, expected):
    assert verdict("spread", MAP + made_up("la", la), **PAIR, below=1) is expected


@pytest.mark.parametrize(
    ("la", "expected"), [([1, 1.2], YES), ([3, 4], NO), ([1, 3], UNSURE), ([], UNTESTED)]
)
def test_cost(la, expected):
    costs = {"la": {"training": la}, "map": {"training": [1, 1]}}
    assert verdict("cost", costs=costs, a="la", b="map", metric="training", below=2) is expected


@pytest.mark.parametrize(
    ("slopes", "expected"),
    [([-0.5, -0.51], YES), ([-1, -1.01], NO), ([-0.3, -0.7], UNSURE), ([], UNTESTED)],
)
def test_slope(slopes, expected):
    notes = [{"convergence": {"passes": [1, 4, 16], "error": [1, 4**s, 16**s]}} for s in slopes]
    assert (
        verdict(
            "slope", made_up("mc_dropout", slopes, notes), a="mc_dropout", above=-0.6, below=-0.4
        )
        is expected
    )


@pytest.mark.parametrize(
    ("rows", "finite", "expected"),
    [
        (9, [False, False], YES),
        (9, [True, True], NO),
        (9, [True, False], UNSURE),
        (3, [False], UNTESTED),
    ],
)
def test_instability(rows, finite, expected):
    results = made_up(
        "cholesky_probe", [0], [{"findings": [{"rows": rows, "ours_finite": finite}]}]
    )
    assert verdict("instability", results, a="cholesky_probe", above=5) is expected


@pytest.mark.parametrize(
    ("released", "expected"),
    [([1, 1.1, 1], YES), ([9, 9.1, 9], NO), ([1, 14, 1], UNSURE), ([None] * 3, UNTESTED)],
)
def test_ranking(released, expected):
    results = made_up("map", [5, 5, 5], ece_as_released=[5] * 3) + made_up(
        "la", [2, 2.1, 2], ece_as_released=released
    )
    assert (
        verdict("ranking", results, metric="ece", change="released_ece", among=["map", "la"])
        is expected
    )


@pytest.mark.parametrize(
    ("ours", "reduced", "expected"),
    [
        ([75, 75.2, 74.8], "", YES),
        ([70, 70.2, 69.8], "", NO),
        ([65, 75, 85], "", UNSURE),
        ([75], "", UNSURE),
        ([75, 75.2, 74.8], "fewer epochs", UNTESTED),
    ],
)
def test_a_published_number(ours, reduced, expected):
    results = Results(
        dataclasses.replace(result, reduced=reduced) for result in made_up("map", ours)
    )
    assert (
        compare(find_published("paper", "mnist", "map", "ood_mean", "confidence"), results).verdict
        is expected
    )


def test_one_failed_check_refutes_and_one_untested_check_leaves_it_open():
    results = MAP + made_up("la", [59, 69.1, 79]) + made_up("vb", [61, 71.1, 81])
    check = {"metric": "confidence", "b": "map", "below": 0}
    assert verdict("difference", results, a=["la", "vb"], **check) is NO
    assert verdict("difference", results, a=["la", "swag"], **check) is UNSURE


def test_intervals_are_scipys():
    ours, theirs = [0.6, 0.7, 0.8], np.array([0.5, 0.52, 0.61, 0.4, 0.45])
    assert intervals.of_mean(ours)[1:3] == pytest.approx(
        stats.ttest_1samp(ours, 0).confidence_interval(0.9)
    )
    welch = intervals.welch(ours, theirs.mean(), stats.sem(theirs), 5)
    assert welch[1:3] == pytest.approx(
        stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval(0.9)
    )
    assert find_published(
        "blog", "cifar10", "map", "ood_mean", "confidence"
    ).error == pytest.approx(2.2 / 5**0.5)


def test_a_pooled_ensemble_is_compared_by_a_paired_bootstrap(tiny):
    study = repro.Study(
        tiny,
        [1, 2],
        overrides={"data.bootstrap": 100, "de.pool": True, "de.members": 2, "map.epochs": 8},
    )
    results = study.run("map") + study.run("de")
    found = intervals.difference(results, "de", "map", "confidence", ["fmnist"])
    unpaired = np.std(
        intervals.bootstrap_draws(list(results.select("de")), "confidence", ["fmnist"])
    )
    assert found.basis == "bootstrap over rows" and found.low < found.estimate < found.high <= 0
    assert found.high - found.low < 3.3 * unpaired


def test_the_paper_profile_runs_all_that_the_claims_name():
    requested = {
        (r.spec.data.name, f"{r.spec.method.name}/{r.variant}".removesuffix("/default"))
        for r in STUDY.requests()
    }
    for claim in claims().values():
        for check in (
            c
            for kind in set(RULES) - {"cost"}
            for table in claim.get(kind, [])
            for c in expand(table)
        ):
            assert {(check.on, run) for run in (check.a, check.b, *check.among) if run} <= requested
    expected = {
        f"{kind}{n}"
        for kind, count in zip("PBMO", (8, 15, 3, 4), strict=True)
        for n in range(1, count + 1)
    }
    assert expected <= set(claims())


def test_new_seeds_re_evaluate_the_ledger(tiny):
    study = repro.Study(tiny, [1, 2, 3])
    before = {finding.id: finding for finding in ledger(study)}
    assert before["P1"].verdict is UNTESTED and "repro study --profile paper" in before["P1"].caveat
    study.run("map")
    study.run("la")
    study.run("swag")  # its parent, SWA, is then on record without OOD scores
    after = next(finding for finding in ledger(study) if finding.id == "P1")
    assert after.evidence[0].interval.estimate < 0 and "reduced protocol on MNIST" in after.caveat
    assert sum(finding.is_table_cell for finding in before.values()) == 28 + 24


def test_overrides_that_rule_out_other_chapters_runs_leave_the_ledger_working(tiny):
    study = repro.Study(tiny, [1, 2, 3], overrides={"swa.snapshots": 200})
    with pytest.raises(InputError, match="snapshots do not fit"):
        study.run("swag")
    study.run("map")
    study.run("la")
    assert next(finding for finding in ledger(study) if finding.id == "P1").evidence
