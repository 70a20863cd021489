"""Priorities, budgets and estimates. The clock is a made-up one, which each step moves."""

from types import SimpleNamespace

import pytest
import torch

import repro
from repro.chapters.evidence import priority_table
from repro.core.errors import InputError
from repro.runs import budget, rates
from repro.runs.estimate import Estimator
from repro.runs.evidence import on_record_in
from repro.runs.profiles import parse_seeds
from repro.runs.profiles.priority import stage_number
from repro.runs.record import published_benchmark
from repro.runs.store import Store
from repro.training import deadline
from repro.training.loop import Step


@pytest.fixture
def clock(monkeypatch):
    """A step takes a second, and a run is expected to take `expected[method]` seconds."""
    clock = SimpleNamespace(now=0, expected={}, time=lambda: clock.now)
    take = Step._compute

    def step(*arguments):
        clock.now += 1
        take(*arguments)

    monkeypatch.setattr(Step, "_compute", step)
    monkeypatch.setattr(
        Estimator, "seconds", lambda _, t: clock.expected.get(t.spec.method.name, 0)
    )
    for module in (budget, deadline):
        monkeypatch.setattr(module, "time", clock)
    return clock


def on_record(study):
    return sorted((r.spec["method"], r.spec["seed"]) for r in study.store.own_records())


def test_a_budget_follows_the_priorities_and_skips_what_will_not_fit(tiny, tmp_path, clock):
    (profile := tmp_path / "p.toml").write_text(
        f'extends = "{tiny}"\nseeds = [1, 2]\n'
        '[[priority]]\nruns = ["vb"]\nseeds = 1\n[[priority]]\nruns = ["csghmc", "m*"]\n'
        '[mnist.experiments]\nmine.runs = ["temperature", "map", "csghmc", "vb"]'
    )
    clock.expected = {"map": 16, "vb": 4, "csghmc": 500}
    study = repro.Study(profile, device="cpu")
    left = study.work_through("mine", budget="26s")
    assert clock.now == 4 + 16 and on_record(study) == [("map", 1), ("temperature", 1), ("vb", 1)]
    assert len(left) == 5 and not list(study.store.root.glob("runs/*/checkpoint*"))


def test_a_run_that_overruns_is_stopped_in_time_and_resumes(study, tiny, tmp_path, clock):
    left = study.work_through("map", budget="10s")
    assert clock.now == 10 and len(left) == 2 and on_record(study) == []
    assert study.work_through("map", budget="1m") == [] and clock.now == 16
    unbroken = repro.Study(tiny, device="cpu", store=Store(tmp_path / "other"))
    assert study.run("map").first.record.digest == unbroken.run("map").first.record.digest


@pytest.mark.parametrize(
    ("text", "seconds"), [("25m", 1500), ("1h30m", 5400), ("1.5 Hours", 5400), ("3 min 5 s", 185)]
)
def test_durations(text, seconds):
    assert budget.parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["25", "", "0m", "-5m", "1,5h", "5 months", "soon"])
def test_a_budget_needs_a_time_with_a_unit(text):
    with pytest.raises(InputError, match="like 25m"):
        budget.parse_duration(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[priority]]\nrun = 'map'", "Did you mean 'runs'"),
        ("[[priority]]\nruns = ['mapp']", "Did you mean 'map'"),
        ("[[priority]]\ndataset = 'cifar'", "Did you mean 'cifar10'"),
        ("[priority]\nruns = ['map']", r"\[\[priority\]\]"),
    ],
)
def test_a_faulty_priority_list_is_explained(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(f'extends = "quick"\n{text}')
    with pytest.raises(InputError, match=message):
        repro.Study(tmp_path / "p.toml")


def test_a_seed_joins_the_published_ones():
    assert parse_seeds("published,7") == (6, 12, 13, 523, 972394, 7)
    study = repro.Study(seeds="published,7", datasets="mnist")
    assert {task.spec.seed for task in study.plan(study.requests("laplace_link"))} == {7}


def test_evidence_has_the_papers_cifar10_keys_and_lists_every_run():
    evidence, paper = repro.Study("evidence"), repro.Study("paper")
    requests = evidence.by_priority()
    for request in requests:
        if request.spec.data.name == "cifar10" and "resnet" not in request.run:
            run = "de/pooled" if request.run == "de" else request.run
            pooled = {"de.pool": True} if run == "temperature/matched_de" else {}
            theirs = paper.requests_for("cifar10", run, paper.seeds, [], pooled)
            assert request.spec.key in {each.spec.key for each in theirs}
    runs = {request.run for request in requests if request.spec.data.name == "cifar10"}
    assert runs >= {request.run for request in paper.requests(dataset="cifar10")}
    assert requests[0].spec.key == "map-65fbedddfeda70a6"
    stages = evidence.profile.priority
    assert {stage_number(stages, r.run, r.spec, evidence.seeds) for r in requests} == set(
        range(len(stages))
    )
    assert all(
        r.spec.data.is_optional(p) for r in requests for p in r.eval_sets if "svhn" in p.name
    )


def test_evidence_trains_in_the_order_of_what_the_report_lacks_most():
    evidence = repro.Study("evidence", datasets="cifar10")
    order = list(dict.fromkeys((r.run, r.spec.seed) for r in evidence.by_priority()))
    trained = ("map", "swa", "de", "vb", "csghmc", "map/blog", "vb/blog")
    assert [each for each in order if each[0] in trained][:11] == [
        *(("map", 6), ("map", 12), ("swa", 6), ("map", 13), ("map", 523), ("map", 972394)),
        *(("de", 6), ("vb", 6), ("csghmc", 6), ("map/blog", 6), ("vb/blog", 6)),
    ]
    with_second_network = order[: order.index(("swa", 6))]
    second = {run for run, seed in with_second_network if seed == 12}
    assert {"temperature/matched", "temperature/matched_la", "leverage/fixed-2"} < second
    assert {run.partition("/")[0] for run in second} == {
        *("map", "temperature", "la", "la_star", "leverage", "distances")
    }
    assert {seed for run, seed in order if run.startswith(("mc_dropout", "la/", "la_star/"))} == {6}


def test_an_estimate_outlasts_a_slow_start_and_a_steps_fixed_cost(monkeypatch):
    """A step takes 0.1 s and 0.02 s a row, and the first three take many times as long."""
    clock, slowness = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now), iter([40, 15, 5])
    monkeypatch.setattr(rates, "time", clock)

    def step(rows):
        clock.now += (0.1 + 0.02 * rows) * next(slowness, 1)

    truth = (0.1 + 0.02 * 128) / 128
    assert 1 <= rates._per_row(step, 128, torch.device("cpu")) / truth < 1.1


@pytest.mark.parametrize(("method", "rows"), [("map", 32), ("swa", 64), ("vb", 128)])
def test_an_estimate_times_the_methods_own_step(study, timed, monkeypatch, method, rows):
    seen = []
    monkeypatch.setattr(Step, "_compute", lambda step, batch: seen.append((step, len(batch))))
    rates._training.cache_clear()
    rates.Rates("cpu").training(study.requests_for("mnist", method, (1,), [], {})[0].spec)
    rates._training.cache_clear()
    step, timed_rows = seen[-1]
    assert timed_rows == rows and bool(step.penalty) == (method == "vb")
    assert type(step.optimiser).__name__ == ("SGD" if method == "swa" else "Adam")


def test_an_estimate_counts_only_the_work_that_is_left(study, interrupt, monkeypatch):
    monkeypatch.setattr("repro.runs.estimate.OVERHEAD_SECONDS", 0)
    unit = SimpleNamespace(
        training=lambda _: 1000, inference=lambda _: 1, beyond_the_network=lambda _: (0, 0)
    )

    def rows(*runs):
        requests = [r for run in runs for r in study.requests_for("mnist", run, (1,), [], {})]
        estimator = Estimator(study.store, unit)
        return [round(estimator.seconds(task)) for task in study.plan(requests)]

    train, validation, scored = 256, 64, 96 + 48
    assert rows("map") == [2000 * train + 3 * validation + scored]
    interrupt(study, "map")
    assert rows("map") == [1000 * train + 3 * validation + scored]
    study.run("map")
    assert rows("temperature", "la", "la_star") == [0, train + validation + scored, 0]
    study.run("la")
    assert rows("la_star") == [0]


def test_laplaces_algebra_takes_the_benchmarks_time_scaled_to_this_machine(monkeypatch):
    timed = published_benchmark("costs")["rows"]["mnist"]
    plain, star = (min(timed[run]["prediction"]) for run in ("map", "la_star"))
    monkeypatch.setattr(rates, "_inference", lambda *_: 3 * plain / 10_000)
    to_fit, to_predict = rates.Rates("cpu").beyond_the_network("la_star")
    assert 10_000 * to_predict == pytest.approx(3 * (star - plain))
    assert 60_000 * to_fit == pytest.approx(3 * (min(timed["la_star"]["own_fit"]) - 6 * plain))
    for request in repro.Study("evidence").requests():
        assert request.spec.method.work(request.spec.data).timed_as in ("", *timed)


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["cifar10", "civilcomments"])
def test_estimates_need_neither_data_nor_weights(timed, monkeypatch, dataset):
    monkeypatch.setattr(rates, "PROBE_ROWS", 2)
    monkeypatch.setattr(rates, "PROBE_SECONDS", 0)
    monkeypatch.setattr("repro.data.forms.TYPICAL_TOKENS", 8)
    (request,) = repro.Study().requests_for(dataset, "map", (1,), [], {})
    seconds = rates.Rates("cpu").inference(request.spec)
    assert seconds > 0 and rates.Rates("cpu").training(request.spec) > 0


def test_another_profile_only_reads_the_evidence(study):
    evidence = on_record_in("evidence", study)
    assert len(evidence.experiment("table1")) == len(evidence.recorded(evidence.requests("table1")))
    totals = [int(row[2].split()[-1]) for row in priority_table(evidence).rows]
    assert sum(totals) == len({request.spec.key for request in evidence.requests()})
    assert not study.store.root.exists()
