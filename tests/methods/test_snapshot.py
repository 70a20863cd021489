"""Networks from part of the way through one training."""

import pytest
import torch

import repro
from repro.core.errors import InputError
from repro.runs.store import Store
from repro.training import checkpoint, loop

CONSTANT = {"map.schedule": "constant"}


def test_at_a_constant_rate_a_snapshot_is_the_shorter_training(fitted):
    for epoch in (1, 2, 3):
        snapshot = fitted("snapshot", after_epoch=epoch, epochs=3, **CONSTANT)
        shorter = fitted("map", epochs=epoch, **CONSTANT)
        torch.testing.assert_close(snapshot.state, shorter.state, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("method", "settings"),
    [("temperature", {}), ("la", {}), ("la_star", {}), ("temperature", {"target": "la"})],
)
def test_a_post_hoc_method_corrects_that_epochs_network(fitted, method, settings):
    early = fitted(method, **{"all.after_epoch": 1}, **settings, **CONSTANT)
    shorter = fitted(method, epochs=1, **settings, **CONSTANT)
    torch.testing.assert_close(*(run.predict(early.validation) for run in (early, shorter)))


def test_a_stopped_training_still_has_every_epoch(study, tiny, tmp_path, monkeypatch):
    unbroken = study.run("map", keep="every", epochs=3).first.record.digest
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_EPOCHS", 0)
    validate, calls = loop.apply, []

    def stop_in_the_second_epoch(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return validate(*arguments)

    monkeypatch.setattr(loop, "apply", stop_in_the_second_epoch)
    other = repro.Study(tiny, device="cpu", store=Store(tmp_path / "other"))
    with pytest.raises(KeyboardInterrupt):
        other.run("map", keep="every", epochs=3)
    assert other.run("map", keep="every", epochs=3).first.record.digest == unbroken
    assert len(calls) == 4


def test_the_overconfidence_experiment_trains_one_network():
    requests = repro.Study("evidence").requests("overconfidence", "overconfident_cholesky")
    assert len(requests) == 5 * 4 + 1 + 2  # by epoch, the released prior, the probes
    assert len({key for request in requests for key in request.spec.networks}) == 1


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("la", {"after_epoch": 3}, "no epoch 3 in a training of 2"),
        ("swag_la", {"after_epoch": 1}, "Leave out after_epoch"),
        ("temperature", {"after_epoch": 1, "target": "la"}, "Set all.after_epoch"),
        ("snapshot", {"keep": "last"}, "sets map.keep itself"),
    ],
)
def test_an_epoch_that_cannot_be_had_is_refused_before_training(study, method, settings, message):
    with pytest.raises(InputError, match=message):
        study.run(method, **settings)
    assert study.store.own_records() == []
