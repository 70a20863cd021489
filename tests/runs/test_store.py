"""What is stored, what shadows what, and what happens after damage."""

import errno
import os
import shutil

import pytest
import torch

import repro
from repro.claims.intervals import difference
from repro.core.errors import InputError, RunError, StoreError
from repro.runs.publish import publish
from repro.runs.store import Store
from repro.runs.verify import verify


def reasons(study, method, *eval_sets, **settings):
    requests = study.requests_for("mnist", method, study.seeds, list(eval_sets), settings)
    return {task.spec.method.name: task.reason for task in study.plan(requests)}


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-9] + b"\xff" * 9, lambda b: b""]
)
@pytest.mark.parametrize("pattern", ["checkpoint", "record.json", "*-state.*", "*-logits-*"])
def test_a_damaged_file_is_named_and_computed_again(study, interrupt, capsys, pattern, damage):
    if pattern == "checkpoint":
        paths = [interrupt(study, "map")]
    else:
        study.run("map")
        paths = list(study.store.root.glob(f"runs/*/{pattern}"))
    for path in paths:
        path.write_bytes(damage(path.read_bytes()))
    repaired = study.run("temperature").first
    assert f"{paths[0]} is damaged" in capsys.readouterr().err
    shutil.rmtree(study.store.root)
    assert repaired.record.digest == study.run("temperature").first.record.digest


def test_a_newer_format_is_refused_and_kept(study):
    path = study.store.folder(study.run("map").first.spec) / "record.json"
    path.write_text(newer := path.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(StoreError, match=r"record\.json has format 2"):
        study.run("map")
    assert path.read_text() == newer


@pytest.mark.parametrize("writes_before_full", range(4))
def test_a_full_disk_loses_nothing(study, tiny, monkeypatch, writes_before_full):
    before, left = study.run("map").first, [writes_before_full]
    monkeypatch.setattr("repro.training.checkpoint.SECONDS_BETWEEN_EPOCHS", 0)

    def fsync(descriptor):
        left[0] -= 1
        if left[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        repro.run("map", profile=tiny, recompute=True)
    assert study.store.find(before.spec) == before.record
    assert study.store.weights(before.spec, before.record)
    assert not list(study.store.root.rglob("*.partial"))


def test_a_diverged_run_is_not_stored_and_the_others_go_on(study):
    wild = study.requests_for("mnist", "la", (1,), [], {"lr": 1e20, "optimiser": "momentum"})
    sound = study.requests_for("mnist", "la", (1,), [], {})
    with pytest.raises(RunError, match=r"(?s)map on mnist, seed 1.*diverged.*lr=1e\+20"):
        study.fulfil(wild + sound)
    assert len(study.recorded(sound)) == 1
    assert not list(study.store.folder(wild[0].spec.parents[0]).glob("*"))


def test_a_new_evaluation_set_retrains_nothing(study):
    before = study.run("la").first.record
    assert reasons(study, "la", "rotated_90") == {"la": "new evaluation sets"}
    after = study.run("la", eval_sets="rotated_90").first
    assert after.record.provenance == before.provenance and "rotated_90" in after.scores


@pytest.fixture
def rerunner(study, tiny, tmp_path):
    """A study on another machine, which has only what was published."""
    requests = [r for m in ("la", "swag") for r in study.requests_for("mnist", m, (1,), [], {})]
    study.fulfil(requests)
    publish(requests, study.store, tmp_path / "published")
    return repro.Study(tiny, device="cpu", store=Store(tmp_path / "theirs", tmp_path / "published"))


def test_shipped_weights_serve_new_post_hoc_runs(rerunner):
    shipped = {path: path.read_bytes() for path in rerunner.store.published.rglob("*.*")}
    assert reasons(rerunner, "la") == {}
    assert reasons(rerunner, "la_star") == {"la_star": "not on record"}
    assert reasons(rerunner, "swag", samples=2)["swa"] == "its weights are not on this machine"
    rerunner.run("la_star"), rerunner.run("map", eval_sets="rotated_90")
    assert reasons(rerunner, "la") == {}
    assert shipped == {path: path.read_bytes() for path in rerunner.store.published.rglob("*.*")}


def test_shipped_logits_serve_where_weights_are_too_large(study, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("repro.runs.publish.MAX_SHIPPED_BYTES", 0)
    no_ood = {"data.ood": []}
    expected = study.run("temperature", **no_ood).first.record.notes
    publish(study.requests_for("mnist", "map", (1,), [], {}), study.store, tmp_path / "p")
    theirs = repro.Study(tiny, store=Store(tmp_path / "theirs", tmp_path / "p"))
    assert list(reasons(theirs, "temperature", **no_ood)) == ["temperature"]
    assert list(reasons(theirs, "la")) == ["map", "la"]
    assert theirs.run("temperature", **no_ood).first.record.notes == expected


def test_large_weights_ship_on_request_and_verify(study, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("repro.runs.publish.MAX_SHIPPED_BYTES", 0)
    study.fulfil(requests := study.requests_for("mnist", "la_star", (1,), [], {}))
    theirs = repro.Study(tiny, device="cpu", store=Store(tmp_path / "theirs", tmp_path / "p"))
    publish(requests, study.store, tmp_path / "p")
    with pytest.raises(InputError, match="pip install -e"):
        verify(theirs, requests, "weights")
    publish(requests, study.store, tmp_path / "p", large=True)
    publish(requests, study.store, tmp_path / "p")  # which leaves them there
    assert len(list(tmp_path.glob("p/runs/map-*/*-large-state.safetensors"))) == 1
    assert reasons(theirs, "la") == {"la": "not on record"}
    assert verify(theirs, requests, "weights").difference.abs().max() < 1e-9


def test_a_retrained_network_shadows_all_that_was_built_on_the_old(rerunner, tiny, monkeypatch):
    old = rerunner.run("la")
    seed = torch.manual_seed
    monkeypatch.setattr(torch, "manual_seed", lambda value: seed(value + 1))  # other hardware
    new = repro.Study(tiny, recompute=True, store=rerunner.store).run("map")
    assert reasons(rerunner, "la") == {"la": "not on record"}
    with pytest.raises(InputError, match="two different fits"):
        difference(old + new, "la", "map", "confidence", ["fmnist"])
    assert difference(rerunner.run("la") + new, "la", "map", "confidence", ["fmnist"]).estimate < 0
