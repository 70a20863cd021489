"""The compiler sees each built-in loss whole, and training goes on where it cannot compile."""

import functools

import pytest
import torch

import repro
from repro.methods.run import Run
from repro.training import loop
from repro.training.loss import CompiledLoss, batch_loss


@pytest.mark.filterwarnings("ignore:.*autograd kernel")
@pytest.mark.parametrize(("method", "settings"), [("map", {"dropout": 0.3}), ("vb", {})])
def test_a_wide_resnets_loss_is_one_graph(study, method, settings, monkeypatch):
    monkeypatch.setattr(loop, "has_bfloat16", lambda _: False)
    (request,) = study.requests_for("mnist", method, (1,), [], {"model": "wrn-10-1", **settings})
    step = request.spec.method.training_step(Run(request.spec, torch.device("cpu"), []))
    loss = batch_loss(step.network.to("meta"), False, step.penalty)  # off the CPU's own kernels
    inputs, labels = torch.empty(4, 1, 28, 28), torch.zeros(4, dtype=torch.long)
    whole = torch.compile(loss, fullgraph=True, backend="eager")
    assert whole(inputs.to("meta"), labels.to("meta")).shape == ()


def test_a_machine_without_a_compiler_gets_the_plain_loss(monkeypatch, capsys):
    def missing(*_):
        raise RuntimeError("no Triton here")

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=missing))
    network, inputs, labels = torch.nn.Linear(3, 2), torch.eye(3), torch.tensor([0, 1, 1])
    loss = CompiledLoss(batch_loss(network, False, None))
    for _ in range(2):
        assert loss(inputs, labels) == torch.nn.functional.cross_entropy(network(inputs), labels)
    assert capsys.readouterr().err.count("without torch.compile") == 1


@pytest.mark.parametrize(("epochs", "is_long"), [(1, False), (2, True)])
def test_only_a_long_training_asks_for_compiling(tiny, epochs, is_long, monkeypatch):
    study, asked = repro.Study(tiny, [1], device="cpu"), []
    monkeypatch.setattr(loop, "MIN_ROWS_TO_COMPILE", 2 * study.data("mnist").train_rows)
    monkeypatch.setattr(loop.Step, "compile_for", lambda _, size: asked.append(size))
    study.run("map", epochs=epochs, batch_size=48)
    assert asked == [48] * is_long
