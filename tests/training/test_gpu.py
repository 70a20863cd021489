"""On a GPU: graphs change nothing, steps never wait, and scores agree with the CPU's."""

import pytest
import torch

import repro
from repro.methods.run import Run
from repro.posterior.samples import statistics as running_statistics
from repro.posterior.samples import to_vector
from repro.posterior.sghmc import SGHMC
from repro.training.loop import Step
from repro.training.optimisers import build_optimiser

pytestmark = pytest.mark.gpu
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA only")


def fresh_step(study, method, optimiser, graphed, **settings):
    (request,) = study.requests_for("mnist", method, (1,), [], settings)
    run = Run(request.spec, torch.device("cuda"), [])
    torch.manual_seed(0)
    network = run.spec.method.network(run) if method == "vb" else run.fast_network()
    chosen = (
        SGHMC(network.parameters(), 0.9, 5e-4)
        if optimiser == "sghmc"
        else build_optimiser(optimiser, network, 5e-4)
    )
    penalty = (lambda: network.kl() * 1e-5) if method == "vb" else None
    return Step(network, chosen, run.train, penalty=penalty, graphed=graphed)


@needs_cuda
@pytest.mark.parametrize(
    ("method", "optimiser", "settings"),
    [
        ("map", "adam", {"dropout": 0.5}),
        ("map", "nesterov", {"model": "wrn-10-1", "dropout": 0.3}),
        ("map", "sghmc", {}),
        ("vb", "nesterov", {}),
    ],
)
def test_a_graph_takes_the_steps_that_eager_code_takes(study, method, optimiser, settings):
    moves = []
    for graphed in (False, True):
        step = fresh_step(study, method, optimiser, graphed, **settings)
        start = to_vector(step.network.parameters())
        for number, rows in enumerate(step.split.in_order(48) * 5):  # two batch sizes
            torch.manual_seed(number)
            step(rows, {"lr": 1e-3 / (1 + number % 3), "noise_std": 1e-4})
        moves.append(to_vector(step.network.parameters()) - start)
    assert (moves[0] - moves[1]).norm() < 0.05 * moves[0].norm()


@needs_cuda
@pytest.mark.parametrize("method", ["map", "vb"])
def test_a_compiled_loss_takes_the_steps_of_the_plain_one(study, method, monkeypatch, capsys):
    monkeypatch.setattr("torch._inductor.config.fallback_random", True)  # the same draws
    moves, statistics = [], []
    for compiles in (False, True):
        step = fresh_step(study, method, "nesterov", graphed=True, model="wrn-10-1")
        if compiles:
            step.compile_for(48)
        start = to_vector(step.network.parameters())
        for number, rows in enumerate(step.split.in_order(48) * 5):  # two batch sizes
            torch.manual_seed(number)
            step(rows, {"lr": 1e-3})
        moves.append(to_vector(step.network.parameters()) - start)
        statistics.append(to_vector(running_statistics(step.network)))
    assert "without torch.compile" not in capsys.readouterr().err
    assert 0 < (moves[0] - moves[1]).norm() < 0.1 * moves[0].norm()
    assert (statistics[0] - statistics[1]).norm() < 0.02 * statistics[0].norm()


@needs_cuda
@pytest.mark.parametrize(
    ("method", "optimiser"), [("map", "adam"), ("map", "sghmc"), ("vb", "adam")]
)
def test_a_step_never_waits_for_the_device(study, method, optimiser):
    step = fresh_step(study, method, optimiser, graphed=False, model="wrn-10-1")
    (rows,) = step.split.in_order(256)
    step(rows, {"lr": 1e-3, "noise_std": 1e-4})
    before = step.summed_loss.item()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step(rows, {"lr": 1e-3, "noise_std": 1e-4})
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert step.summed_loss.item() > before


def test_a_gpu_run_resumes_and_learns(tiny, gpu, interrupt):
    study = repro.Study(tiny, device=gpu, overrides={"map.epochs": 12})
    interrupt(study, "map", steps=3)
    result = study.run("map").first
    assert len(result.record.notes["curve"]["loss"]) == 12
    assert result.scores["test"]["metrics"]["accuracy"] > 0.7


@pytest.mark.parametrize("method", ["la", "la_star", "temperature"])
def test_post_hoc_methods_agree_with_the_cpu_on_the_same_network(tiny, gpu, method):
    studies = [repro.Study(tiny, device=device) for device in ("cpu", gpu)]
    on_cpu = studies[0].run(method).first
    folders = studies[0].store.root / "runs"
    for path in [*folders.glob(f"{method}-*/*"), *folders.glob("map-*/*-[fl]*-*.safetensors")]:
        path.unlink()
    on_gpu = studies[1].run(method).first
    assert on_gpu.record.provenance["device"] == gpu
    expected = on_cpu.scores["fmnist"]["metrics"]["confidence"]
    assert on_gpu.scores["fmnist"]["metrics"]["confidence"] == pytest.approx(expected, abs=2e-3)
