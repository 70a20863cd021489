"""The `paper` profile is too long to run here, so each of its specs takes two steps instead."""

import pytest

import repro

TWO_STEPS = {
    "data": {"train_rows": 8, "validation_rows": 8, "test_rows": 8},
    "all": {"epochs": 1, "batch_size": 4, "samples": 2, "n_mc": 2, "grid_size": 3},
    "de.members": 2,
    "swa.snapshots": 2,
    "subspace_la.rank": 1,
    "csghmc": {"cycles": 1, "samples_per_cycle": 1},
    "cholesky_probe.rows": [8, 20],
}


def run_every_spec(dataset, device):
    study = repro.Study("paper", [1], dataset, device, overrides=TWO_STEPS)
    # These always run on the CPU, and need a package that a machine with a GPU may lack.
    on_the_cpu = {"la/stock", "la_star/stock"} if device != "cpu" else set()
    requests = [request for request in study.requests() if request.run not in on_the_cpu]
    results = study.fulfil(requests)
    experiments = study.profile.experiments(dataset).values()
    assert (
        set(results.runs)
        == {run for each in experiments for run in study.profile.runs(dataset, each)} - on_the_cpu
    )
    assert results.table.value.notna().all()
    for record in (record for result in results for record in result.lineage.values()):
        assert record.provenance["device"] == device
        assert record.notes.get("steps", 2) == 2
    assert study.plan(requests) == []


@pytest.mark.parametrize("dataset", ["mnist", pytest.param("cifar10", marks=pytest.mark.slow)])
def test_image_specs_run_on_the_cpu(dataset, made_up_images):
    run_every_spec(dataset, "cpu")


def test_text_specs_run_on_the_cpu(made_up_comments):
    run_every_spec("civilcomments", "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("dataset", ["mnist", "cifar10"])
def test_image_specs_run_on_the_gpu(dataset, made_up_images, gpu):
    run_every_spec(dataset, gpu)


@pytest.mark.gpu
def test_text_specs_run_on_the_gpu(made_up_comments, gpu):
    run_every_spec("civilcomments", gpu)
