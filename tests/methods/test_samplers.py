import itertools

import pytest
import torch

from repro.methods.csghmc import CyclicalSghmc
from repro.methods.subspace_la import linearise
from repro.methods.swa import principal_directions
from repro.methods.swag import draw_weights
from repro.posterior.sghmc import SGHMC


def draws(snapshots, covariance, scale, count=12_000):
    stream = draw_weights(snapshots, covariance, scale, torch.Generator().manual_seed(0))
    return torch.stack(list(itertools.islice(stream, count)))


@pytest.mark.parametrize("covariance", ["low_rank", "diag"])
def test_swag_samples_have_the_covariance_of_the_formula(covariance):
    torch.manual_seed(0)
    snapshots = torch.randn(6, 3).cumsum(0).cumsum(1)
    deviations = torch.stack([snapshots[k] - snapshots[: k + 1].mean(0) for k in range(6)])
    expected = torch.diag(snapshots.square().mean(0) - snapshots.mean(0).square())
    expected += deviations.T @ deviations / 5 * (covariance == "low_rank")
    samples = draws(snapshots, covariance, 0.5)
    torch.testing.assert_close(samples.T.cov(), expected / 2, atol=0.02 * expected.max(), rtol=0)
    torch.testing.assert_close(samples.mean(0), snapshots.mean(0), atol=0.08, rtol=0)


def test_swag_scales_noise_by_the_standard_deviation():
    assert draws(torch.tensor([[-3.0], [3.0]]), "diag", 1).std() == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize("temperature", [1.0, 0.25])
def test_csghmc_samples_a_gaussian_target(temperature):
    """The posterior of a mean: 100 unit-variance rows around 2, and a prior precision of 100."""
    torch.manual_seed(0)
    method = CyclicalSghmc(
        epochs=1000, cycles=2, samples_per_cycle=250, lr=0.05, temperature=temperature
    )
    schedule, due = method.timetable(100)
    chains, samples = torch.zeros(2000, requires_grad=True), []
    optimiser = SGHMC([chains], method.friction, weight_decay=1.0)
    for step in range(1000):
        chains.grad = chains.detach() - 2
        optimiser.param_groups[0].update(schedule(step, 1000))
        optimiser.step()
        if step in due[100:250] or step in due[350:]:
            samples.append(chains.detach().clone())
    assert torch.cat(samples).mean() == pytest.approx(1, abs=0.01)
    assert torch.cat(samples).var() == pytest.approx(temperature / 200, rel=0.08)


def test_the_papers_timetable():
    schedule, due = CyclicalSghmc().timetable(60_000)
    assert [(step + 1) / 118 for step in due] == [
        c + e for c in (0, 50, 100, 150) for e in (48, 49, 50)
    ]
    assert schedule(50 * 118, 0) == {"lr": 0.1, "noise_std": 0}
    first_noisy = schedule(47 * 118, 0)
    assert schedule(47 * 118 - 1, 0)["noise_std"] == 0
    assert first_noisy["noise_std"] == pytest.approx((2 * first_noisy["lr"] * 0.9) ** 0.5 / 60_000)


def test_principal_directions_are_the_singular_vectors():
    torch.manual_seed(0)
    snapshots = torch.randn(8, 20).cumsum(0)
    expected = torch.linalg.svd(snapshots - snapshots.mean(0)).Vh[:3]
    torch.testing.assert_close(
        (principal_directions(snapshots, 3) @ expected.T).abs(), torch.eye(3), atol=1e-4, rtol=0
    )


def test_subspace_curvature_is_the_projected_ggn_of_autograd(study, fitted):
    run = fitted("subspace_la", curvature_rows=8)
    network, rows, directions = run.parent.network(), run.train.first(8), run.state["directions"]
    logits = network(rows.inputs(torch.arange(8)))
    gradients = [
        torch.autograd.grad(logit, list(network.parameters()), retain_graph=True)
        for logit in logits.flatten()
    ]
    jacobian = torch.stack([torch.cat([g.flatten() for g in row]) for row in gradients])
    jacobian = (jacobian @ directions.T).view(8, 10, 2).double()
    torch.testing.assert_close(
        linearise(network, directions, rows)[1], jacobian, atol=1e-4, rtol=1e-4
    )
    probs = logits.detach().double().softmax(1)
    ggn = (jacobian.mT @ (probs.diag_embed() - probs[:, :, None] * probs[:, None]) @ jacobian).sum(
        0
    )
    torch.testing.assert_close(
        run.state["values"], torch.linalg.eigvalsh(ggn * 256 / 8), rtol=1e-3, atol=0
    )
