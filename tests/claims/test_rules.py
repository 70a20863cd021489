"""Every kind of rule gives every verdict, and none goes beyond its evidence."""

import numpy as np
import pytest
from scipy import stats

import repro
from repro.claims import intervals
from repro.claims.checks import Records
from repro.claims.ledger import judge
from repro.claims.reference import compare, find_published
from repro.claims.verdicts import Verdict
from repro.core.errors import InputError
from repro.runs.results import Results

YES, NO, UNSURE = Verdict.REPRODUCED, Verdict.NOT_REPRODUCED, Verdict.INCONCLUSIVE
UNTESTED, NULL = Verdict.NOT_TESTED, Verdict.NO_EFFECT
MAP = [60, 70, 80]
PAIR = {"metric": "confidence", "a": "la", "b": "map"}


def finding(kind, results=None, costs=None, name="P0", **check):
    records = Records({"mnist": results} if results else {}, {"mnist": costs or {}})
    (found,) = judge(
        name, {"statement": "", "chapter": "", kind: [{"on": "mnist", **check}]}, records
    )
    return found


def verdict(*arguments, **check):
    return finding(*arguments, **check).verdict


@pytest.mark.parametrize(
    ("la", "expected"),
    [
        ([59, 69.1, 79], YES),
        ([61, 71.1, 81], NO),
        ([50, 75, 79], UNSURE),
        ([60.1, 69.8, 80], NULL),
        (MAP, NULL),
        ([1], UNSURE),
        ([], UNTESTED),
    ],
)
def test_difference(made_up, la, expected):
    results = made_up("map", MAP) + made_up("la", la)
    assert verdict("difference", results, **PAIR, below=0) is expected


@pytest.mark.parametrize(
    ("la", "expected"),
    [([65, 75.1, 85], YES), ([60.1, 69.9, 80], NULL), ([50, 75, 85], UNSURE), ([], UNTESTED)],
)
def test_moves(made_up, la, expected):
    assert verdict("moves", made_up("map", MAP) + made_up("la", la), **PAIR, within=2) is expected


@pytest.mark.parametrize(
    ("mc", "expected"),
    [([51, 61, 72], YES), ([58, 68, 77], NO), ([51, 69, 75], UNSURE), ([], UNTESTED)],
)
def test_share(made_up, mc, expected):
    results = made_up("map", MAP) + made_up("la", [50, 60, 70]) + made_up("la/mc", mc)
    found = finding("share", results, metric="confidence", a="la/mc", b="la", base="map", above=50)
    assert found.verdict is expected
    if mc:
        assert found.evidence[0].interval.estimate == pytest.approx(10 * (70 - np.mean(mc)))


@pytest.mark.parametrize(
    ("la", "expected"),
    [([70, 71, 72], YES), ([0, 50, 100], NO), ([61, 70, 79], UNSURE), ([], UNTESTED)],
)
def test_spread(made_up, la, expected):
    assert verdict("spread", made_up("map", MAP) + made_up("la", la), **PAIR, below=1) is expected


@pytest.mark.parametrize("bound", [{"below": 1.5}, {"factor": 1.5}])  # Figure 5 has 1.02
@pytest.mark.parametrize(
    ("la", "expected"), [([1, 1.2], YES), ([3, 4], NO), ([1, 3], UNSURE), ([], UNTESTED)]
)
def test_cost(la, expected, bound):
    costs = {"la": {"training": la}, "map": {"training": [1, 1]}}
    assert verdict("cost", costs=costs, a="la", b="map", metric="training", **bound) is expected


@pytest.mark.parametrize(
    ("slopes", "expected"),
    [([-0.5, -0.51], YES), ([-1, -1.01], NO), ([-0.3, -0.7], UNSURE), ([], UNTESTED)],
)
def test_slope(made_up, slopes, expected):
    notes = [{"convergence": {"passes": [1, 4, 16], "error": [1, 4**s, 16**s]}} for s in slopes]
    results = made_up("mc_dropout", slopes, notes=notes)
    assert verdict("slope", results, a="mc_dropout", above=-0.6, below=-0.4) is expected


@pytest.mark.parametrize(
    ("rows", "failures", "expected"),
    [(9, [3, 1], YES), (9, [0, 0], NO), (9, [0, 1], UNSURE), (3, [1, 1], UNTESTED)],
)
def test_instability_is_judged_on_float32(made_up, rows, failures, expected):
    sound = {"rows": rows, "posterior_fails": [False] * 10, "ours_finite": [True] * 10}
    notes = [{"findings": [sound | {"link_failures": [count] * 10}]} for count in failures]
    results = made_up("cholesky_probe", [0, 0], notes=notes)
    assert verdict("instability", results, a="cholesky_probe", above=5, priors=[1]) is expected


@pytest.mark.parametrize(
    ("released", "expected"),
    [([1, 1.1, 1], YES), ([9, 9.1, 9], NO), ([1, 14, 1], UNSURE), ([], UNTESTED), ([1], UNTESTED)],
)
def test_ranking(made_up, released, expected):
    def scores(*pairs):
        return [{"test": {"ece": ece, "ece_as_released": other}} for ece, other in pairs]

    results = made_up("map", scores(*[(5, 5)] * len(released)))
    results += made_up("la", scores(*zip([2, 2.1, 2], released, strict=False)))
    check = {"metric": "ece", "change": "released_ece", "among": ["map", "la"]}
    assert verdict("ranking", results, **check) is expected
    if len(released) > 1:  # two further runs with one seed each can confirm no order
        results += made_up("vb", scores((20, 20))) + made_up("csghmc", scores((30, 30)))
        check["among"] += ["vb", "csghmc"]
        assert verdict("ranking", results, **check) is (
            Verdict.FAILS_ONCE if expected is NO else UNSURE
        )


@pytest.mark.parametrize(
    ("source", "run", "ours", "overrides", "expected"),
    [
        ("blog", "map", [75, 75.2, 74.8], "", YES),
        ("blog", "map", [70, 70.2, 69.8], "", NO),
        ("paper", "map", [75, 75.2, 74.8], "", YES),
        ("paper", "map", [70, 70.2, 69.8], "", UNSURE),  # letters, where the paper has digits
        ("paper", "map", [70, 70.2, 69.8], "data.ood=emnist_digits,fmnist,kmnist", NO),
        ("paper", "map", [65, 75, 85], "", UNSURE),
        ("paper", "csghmc", [69, 69.2, 69.4], "", Verdict.CONSISTENT),
        ("paper", "csghmc", [49, 69.2, 89], "", UNSURE),
        ("blog", "map", [10], "", Verdict.FAILS_ONCE),
        ("blog", "map", [74.9], "", Verdict.HOLDS_ONCE),
        ("blog", "map", [76.5], "", UNSURE),
        ("blog", "map", [70, 70.2, 69.8], "map.epochs=99", UNTESTED),
        ("blog", "map", [70, 70.2, 69.8], "data.ood=kmnist", UNTESTED),
    ],
)
def test_a_published_number(made_up, source, run, ours, overrides, expected):
    results = made_up(run, ours, overrides=overrides)
    number = find_published(source, "mnist", run, "ood_mean", "confidence")
    assert compare(number, results).verdict is expected
    assert verdict("published", results, source=source, a=run, metric="confidence") is expected


def test_one_network_against_a_mean_is_students_pooled_interval():
    theirs = [75.1, 74.2, 76.0, 75.5, 73.9]
    found = intervals.one_against(77.0, stats.tmean(theirs), stats.sem(theirs), len(theirs))
    expected = stats.ttest_ind([77.0], theirs).confidence_interval(0.9)
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_one_failed_check_refutes_and_one_untested_check_leaves_it_open(made_up):
    results = made_up("map", MAP) + made_up("la", [59, 69.1, 79]) + made_up("swa", [61, 71.1, 81])
    check = {"metric": "confidence", "b": "map", "below": 0}
    assert verdict("difference", results, a=["la", "swa"], **check) is NO
    assert verdict("difference", results, a=["la", "swag"], **check) is UNSURE


def test_a_marginal_failure_among_many_checks_does_not_sink_a_claim(made_up):
    results = made_up("map", MAP) + made_up("la", [59, 69.1, 79]) + made_up("swa", [62, 73, 85])
    assert 0.025 < stats.ttest_1samp([2, 3, 5], 0, alternative="greater").pvalue < 0.05
    check = {"metric": "confidence", "b": "map", "below": 0}
    assert verdict("difference", results, a="swa", **check) is NO
    assert verdict("difference", results, a=["swa", "la"], **check) is UNSURE
    assert intervals.holm([0.04, 0.01, 0.02, 0.5]) == [False, True, False, False]
    assert intervals.holm([0.04, 0.01, 0.02]) == [True] * 3


def test_the_standing_limits_what_is_said_of_others_but_not_of_our_questions(made_up):
    def results(count=3, overrides=""):
        both = made_up("map", MAP[:count], overrides=overrides)
        both += made_up("la", [61, 71.1, 81][:count], overrides=overrides)
        for result in both:
            for scores in result.evaluations.values():
                scores["bootstrap"] = {"confidence": [scores["metrics"]["confidence"]] * 2}
        return both

    lower, higher = PAIR | {"below": 0}, PAIR | {"above": 0}
    assert verdict("difference", results(1), **lower) is Verdict.FAILS_ONCE
    assert verdict("difference", results(1), **higher) is Verdict.HOLDS_ONCE
    for check in (lower, higher):
        assert verdict("difference", results(overrides="map.lr=0.01"), **check) is UNTESTED
        assert verdict("difference", results(), **check, stand_in="not their code") is UNTESTED
    assert verdict("difference", results(overrides="map.lr=0.01"), name="O0", **lower) is Verdict.NO
    assert verdict("difference", results(), name="O0", **higher) is Verdict.YES


@pytest.mark.parametrize(
    ("kind", "check", "message"),
    [
        ("diference", PAIR | {"below": 0}, "Did you mean 'difference'"),
        ("difference", PAIR | {"bellow": 0}, "Did you mean 'below'"),
        ("difference", PAIR, "needs a bound"),
        ("difference", PAIR | {"above": 1, "below": 0}, "needs a bound"),
        ("difference", PAIR | {"below": 0, "b": []}, "no empty list"),
        ("cost", PAIR, "needs a bound"),
        ("ranking", {"among": ["map"], "metric": "ece", "change": "released_ece"}, "two or more"),
        ("remark", {}, "needs a check"),
    ],
)
def test_a_check_that_could_not_fail_is_an_error(kind, check, message):
    with pytest.raises(InputError, match=message):
        finding(kind, **check)


def test_intervals_and_p_values_are_scipys(made_up):
    def same(ours, test):
        assert (ours.low, ours.high) == pytest.approx(test().confidence_interval(0.9))
        assert ours.p_value(-np.inf, 0) == pytest.approx(test(alternative="greater").pvalue)

    la, vb = np.array([66, 73, 89]), np.array([50, 52, 61, 40, 45])
    results = made_up("map", MAP) + made_up("la", la) + made_up("vb", vb)
    paired, unpaired = (
        intervals.difference(results, "la", run, "confidence", ["kmnist"]).scaled(100)
        for run in ("map", "vb")
    )
    same(paired, lambda **options: stats.ttest_rel(la, MAP, **options))
    same(unpaired, lambda **options: stats.ttest_ind(la, vb, equal_var=False, **options))
    spreads = intervals.ratio_of_spreads([0, 50, 100], MAP)
    assert spreads.p_value(0, 1) == pytest.approx(stats.f.sf(25, 2, 2))
    blog = find_published("blog", "cifar10", "map", "ood_mean", "confidence")
    assert blog.error == pytest.approx(2.2 / 5**0.5)


def test_a_pooled_ensemble_is_compared_by_a_paired_bootstrap():
    results = repro.Study(datasets="cifar10").experiment("table1")
    found, across = (
        intervals.difference(results, "de", run, "confidence", ["cifar100"])
        for run in ("map", "csghmc")
    )
    draws = intervals.bootstrap_draws(list(results.select("de")), "confidence", ["cifar100"])
    assert found.basis == across.basis == intervals.ROWS_ONLY
    assert found.low < found.estimate < found.high < found.low + 3.3 * np.std(draws)
    assert found.verdict(below=0) is YES and across.low > 0 and across.verdict(above=0) is UNSURE


@pytest.mark.parametrize(
    ("best", "expected"),
    [
        ([50, 60.1, 70], YES),
        ([59, 69.1, 79], NO),
        ([54, 65, 76], UNSURE),  # alone it would pass, but it is the best of ten
        ([50, 75, 79], UNSURE),
    ],
)
def test_any_pair(made_up, best, expected):
    names = [
        f"frontier-{s}-{c}-mc-{p}"
        for s in ("diag", "kron")
        for c in ("ggn", "ef")
        for p in (0.1, 1, 10)
    ]
    results = Results()
    for number, name in enumerate(names[:10]):
        results += made_up(f"la/{name}", best if number == 3 else [61, 71.1, 81])
        results += made_up(f"temperature/{name}", MAP)
    sweeps = {"a": "la/frontier", "b": "temperature/frontier"}
    assert verdict("any_pair", results, **PAIR | sweeps, below=-2) is expected


def test_a_difference_inside_a_stated_null_is_no_effect_on_either_side(made_up):
    for la, plain in (([59, 69.1, 79], YES), ([61, 71.1, 81], NO)):
        results = made_up("map", MAP) + made_up("la", la)
        assert verdict("difference", results, **PAIR, below=0, null=2) is NULL
        assert verdict("difference", results, **PAIR, below=0, null=0.5) is plain
    assert verdict("difference", results, **PAIR, below=0, null=1.05) is UNSURE


def test_a_seed_that_was_explored_can_be_left_out(made_up):
    results = made_up("map", MAP) + made_up("la", [80, 69, 79.01])
    assert verdict("difference", results, **PAIR, below=0) is UNSURE
    assert verdict("difference", results, **PAIR, below=0, without_seeds=[0]) is YES
