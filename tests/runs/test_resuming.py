"""A kill while a run is scored, or between two of SWAG's samples, loses next to nothing."""

import threading

import pytest

import repro
from repro.cli import main
from repro.methods import swag
from repro.posterior import samples
from repro.runs import scoring
from repro.runs.store import Store
from repro.training import resuming
from repro.training.loop import Step

WIDE = {"model": "wrn-10-1", "map.epochs": 1, "data.train_rows": 128}
SETS = ["rotated_45", "rotated_90"]


def numbers(results):
    table = results.table[~results.table.metric.str.endswith("seconds")]
    return results.first.record.digest, table.value.tolist()


@pytest.fixture
def calls(monkeypatch):
    """Count the calls of a function, and press Ctrl-C at one of them."""

    def watch(owner, name, stop_at=None):
        seen, real = [], getattr(owner, name)

        def watched(*arguments):
            seen.append(arguments)
            if len(seen) == stop_at:
                raise KeyboardInterrupt
            return real(*arguments)

        monkeypatch.setattr(owner, name, watched)
        return seen

    return watch


@pytest.fixture
def unbroken(tiny, tmp_path):
    return repro.Study(tiny, device="cpu", store=Store(tmp_path / "unbroken"))


@pytest.mark.parametrize("method", ["swag", "vb"])
def test_only_the_last_set_is_scored_again(study, unbroken, calls, method, capsys):
    expected = numbers(unbroken.run(method, eval_sets=SETS))
    study.run("swa")
    predicted = calls(scoring, "predict", stop_at=4)
    with pytest.raises(KeyboardInterrupt):
        study.run(method, eval_sets=SETS)
    assert not study.recorded(study.requests_for("mnist", method, (1,), [], {}))
    assert main(["records"]) == 0 and "being scored" in capsys.readouterr().out
    steps = calls(Step, "_compute")
    assert numbers(study.run(method, eval_sets=SETS)) == expected
    assert [split.name for _, split in predicted[4:]] == ["rotated_90"] and not steps
    assert not list(study.store.root.glob("runs/*/unscored*"))


def test_a_recorded_run_keeps_each_further_set_as_it_ends(study, calls):
    study.run("vb")
    calls(scoring, "predict", stop_at=2)
    with pytest.raises(KeyboardInterrupt):
        study.run("vb", eval_sets=SETS)
    (task,) = study.plan(study.requests_for("mnist", "vb", (1,), SETS, {}))
    assert [part.name for part in task.eval_sets] == ["rotated_90"] and not task.fits


def test_a_stopped_recompute_leaves_the_earlier_record_in_use(study, tiny, calls):
    before = study.run("vb").first.record
    calls(scoring, "predict", stop_at=2)
    with pytest.raises(KeyboardInterrupt):
        repro.run("vb", profile=tiny, recompute=True)
    assert study.run("vb").first.record == before


@pytest.mark.parametrize(
    ("owner", "name", "stop_at", "total"),
    [(swag, "refresh_statistics", 3, 3), (samples, "predict_each", 6, 9)],
)
def test_swag_goes_on_from_its_last_sample(
    study, unbroken, calls, monkeypatch, owner, name, stop_at, total
):
    expected = numbers(unbroken.run("swag", **WIDE))
    monkeypatch.setattr(resuming, "SECONDS_BETWEEN_SAVES", 0)
    seen = calls(owner, name, stop_at)
    with pytest.raises(KeyboardInterrupt):
        study.run("swag", **WIDE)
    assert numbers(study.run("swag", **WIDE)) == expected
    assert len(seen) == total + 1  # the one that was cut off is the only one done twice
    assert not list(study.store.root.glob("runs/*/*checkpoint*"))


def test_a_gpus_next_set_is_predicted_while_the_last_is_scored(study, unbroken, monkeypatch):
    expected = numbers(unbroken.run("map", eval_sets=SETS))
    last_is_predicted, predict, evaluate = threading.Event(), scoring.predict, scoring.evaluate

    def predict_and_tell(run, split):
        if split.name == SETS[-1]:
            last_is_predicted.set()
        return predict(run, split)

    def wait_and_evaluate(*arguments):
        assert last_is_predicted.wait(60)
        return evaluate(*arguments)

    monkeypatch.setattr(scoring, "is_the_processor", lambda device: False)
    monkeypatch.setattr(scoring, "predict", predict_and_tell)
    monkeypatch.setattr(scoring, "evaluate", wait_and_evaluate)
    assert numbers(study.run("map", eval_sets=SETS)) == expected
