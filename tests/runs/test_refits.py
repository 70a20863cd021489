"""A run whose weights are not on this machine is fitted again, and no recorded number moves."""

import pytest
import torch

import repro
from repro import report
from repro.claims.intervals import difference, paired_seeds
from repro.evaluation.summary import Prediction
from repro.methods import vb
from repro.runs.merge import merge
from repro.runs.pack import pack
from repro.runs.publish import publish
from repro.runs.rescore import rescore
from repro.runs.store import Store

RUNS = ("map", "la", "swa", "swag", "vb", "csghmc")


def recorded(study):
    return sum(map(study.run, RUNS), repro.Results())


@pytest.fixture
def published(study, tmp_path):
    requests = [r for run in RUNS for r in study.requests_for("mnist", run, (1,), [], {})]
    study.fulfil(requests)
    return lambda: publish(requests, study.store, tmp_path / "published")


@pytest.fixture
def reader(tiny, tmp_path, published):
    """A study that has only what was published."""
    published()
    return repro.Study(tiny, device="cpu", store=Store(tmp_path / "theirs", tmp_path / "published"))


@pytest.fixture
def other_hardware(reader, monkeypatch):
    seed = torch.manual_seed
    monkeypatch.setattr(torch, "manual_seed", lambda value: seed(value + 1))


@pytest.mark.parametrize(
    "look",
    [
        lambda study: study.run("csghmc").predictions("csghmc"),
        lambda study: study.run("swag").predictions("swag", "fmnist"),
        lambda study: study.run("swa").network("swa"),
        lambda study: study.run("vb", metrics="aurc"),
        lambda study: study.run("vb", eval_sets="rotated_90"),
        lambda study: study.run("swag", samples=2),
    ],
)
def test_no_table_changes_and_nothing_is_fitted_twice(reader, other_hardware, look, capsys):
    before = recorded(reader).table
    look(reader)
    assert "Refits are kept beside the records" in capsys.readouterr().err
    assert recorded(reader).table.equals(before)
    look(reader)
    assert "To compute" not in capsys.readouterr().err


def test_predictions_say_whether_they_are_the_records(reader, other_hardware):
    def nll_and_origin(run):
        results = reader.run(run)
        rows = results.predictions(run)
        gap = repro.metrics.nll(rows.probs, rows.labels) - results.values(run, "nll", "test")[1]
        return abs(gap) < 1e-6, "refit" in rows.origin

    assert nll_and_origin("la") == (True, False)
    assert nll_and_origin("csghmc") == (False, True)


def test_only_the_numbers_of_a_refit_are_marked(reader, other_hardware):
    before = reader.run("vb").table
    results = reader.run("vb", metrics="aurc", eval_sets="rotated_90")
    table = results.table
    assert table.refit.equals((table.metric == "aurc") | (table.eval_set == "rotated_90"))
    assert table[~table.refit].drop(columns="refit").reset_index(drop=True).equals(before)
    summary = results.summary()
    assert summary.refit.equals((summary.metric == "aurc") | (summary.eval_set == "rotated_90"))
    assert results.first.label == "VB [refit]"
    assert "VB (refit)" in report.metrics_table(results).to_markdown()


def test_a_row_is_marked_whichever_of_its_seeds_is_a_refit(reader, other_hardware, tiny):
    results = repro.Study(tiny, [2, 1], store=reader.store).run("swag", samples=2)
    assert [bool(result.refitted) for result in results] == [False, True]
    assert "refit" in report.metrics_table(results).to_markdown()


def test_a_run_on_a_refit_is_marked_and_is_not_the_recorded_network(
    tiny, tmp_path, published, monkeypatch
):
    monkeypatch.setattr("repro.runs.publish.MAX_SHIPPED_BYTES", 0)
    published()
    seed = torch.manual_seed
    monkeypatch.setattr(torch, "manual_seed", lambda value: seed(value + 1))
    reader = repro.Study(tiny, store=Store(tmp_path / "theirs", tmp_path / "published"))
    before = recorded(reader)
    star, ensemble = reader.run("la_star"), reader.run("de", members=2)
    assert star.table.refit.all() and ensemble.table.refit.all()
    assert recorded(reader).table.equals(before.table)
    assert difference(before + star, "la_star", "map", "nll", ["test"])
    assert paired_seeds(list(star), list(before.select("map"))) == []
    # The ensemble's second member is a new network, and so an ordinary record.
    assert [record.key for record in reader.store.own_records()] == [
        ensemble.first.spec.parents[1].key
    ]


def test_a_fit_without_training_that_differs_is_a_refit_too(reader, monkeypatch):
    before = reader.run("la").table
    monkeypatch.setattr("repro.posterior.prior.ADAM_STEPS", 1)
    assert "refit" in reader.run("la").predictions("la").origin
    assert reader.run("la", eval_sets="rotated_90").table.refit.any()
    assert reader.run("la").table.equals(before)


def test_a_refit_that_is_the_very_same_fit_is_no_refit(reader, study, tmp_path):
    results = reader.run("vb", eval_sets="rotated_90")
    assert "refit" not in results.table and "refit" not in results.predictions("vb").origin
    merge(pack(reader.store, tmp_path / "pack")[1], study.store)
    assert not study.plan(study.requests_for("mnist", "vb", (1,), ["rotated_90"], {}))


def test_a_refit_is_neither_packed_nor_published(reader, other_hardware, tmp_path, capsys):
    reader.run("la_star"), reader.run("vb", eval_sets="rotated_90")
    assert pack(reader.store, tmp_path / "pack")[0] == 1
    assert f"Left out: 1 run in {reader.store.refits.root}" in capsys.readouterr().err
    publish(reader.requests_for("mnist", "vb", (1,), [], {}), reader.store, tmp_path / "again")
    (path,) = tmp_path.glob("again/runs/*/record.json")
    original = tmp_path / "published" / path.relative_to(tmp_path / "again")
    assert path.read_bytes() == original.read_bytes()


@pytest.fixture
def other_bytes(reader, monkeypatch):
    """New fits have another checksum and the same predictions, as when subnormal weights differ."""
    state = vb.network_state
    monkeypatch.setattr(vb, "network_state", lambda n: state(n) | {"unused": torch.zeros(1)})


@pytest.mark.parametrize("mismatch", [None, "other_bytes", "other_hardware"])
def test_a_mended_metric_reaches_only_the_records_whose_predictions_are_at_hand(
    reader, request, monkeypatch, mismatch
):
    before = recorded(reader).table
    mismatch and request.getfixturevalue(mismatch)
    requests = [r for run in ("map", "vb") for r in reader.requests_for("mnist", run, (1,), [], {})]
    digests = [reader.store.find(each.spec).digest for each in requests]
    assert list(rescore(reader, requests[:1])) == []
    losses = Prediction.losses
    monkeypatch.setattr(Prediction, "losses", lambda *arguments: losses(*arguments) + 1)
    changed = ["map"] if mismatch == "other_hardware" else ["map", "vb"]
    assert [change.run for change in rescore(reader, requests)] == changed
    is_mended = before.method.isin(changed) & (before.metric == "nll")
    assert list(recorded(reader).table.value) == pytest.approx(list(before.value + is_mended))
    assert [reader.store.find(each.spec).digest for each in requests] == digests
