import pytest
import torch
from bayesian_torch.layers import Conv2dFlipout, LinearFlipout
from bayesian_torch.models.dnn_to_bnn import get_kl_loss
from torch import nn
from torch.distributions import Normal, kl_divergence

import repro
from repro.benchmarks import plain
from repro.core.errors import InputError
from repro.methods.run import Run
from repro.models.lenet import fast_lenet, lenet
from repro.models.wide_resnet import wide_resnet
from repro.posterior.flipout import VariationalNetwork
from repro.posterior.samples import load_vector, to_vector


@pytest.mark.parametrize("build", [lambda: nn.Linear(3, 2), lenet, lambda: wide_resnet(16, 1)])
def test_the_summed_kl_is_torch_distributions(build):
    network = VariationalNetwork(build(), 0.5, "sum").double()
    expected = sum(
        kl_divergence(Normal(mean, nn.functional.softplus(rho)), Normal(0.0, 0.5)).sum()
        for mean, rho in zip(network.tensors("mu"), network.tensors("rho"), strict=True)
    )
    torch.testing.assert_close(network.kl(), expected)


def test_the_mean_kl_is_bayesian_torchs():
    network = VariationalNetwork(fast_lenet(), 0.03, "mean")
    torch.testing.assert_close(network.kl(), get_kl_loss(network.body), rtol=1e-4, atol=0)


def test_every_layer_of_every_block_gives_kl():
    network = VariationalNetwork(wide_resnet(16, 1), 1.0, "sum")
    network(torch.randn(2, 3, 8, 8))
    network.kl().backward()
    variational = [p for name, p in network.named_parameters() if ".mu_" in name or ".rho_" in name]
    assert len(network.layers) == 14 and len(variational) == 30
    assert all(p.grad.abs().sum() > 0 for p in variational)
    with pytest.raises(InputError, match="needs a network with"):
        VariationalNetwork(nn.ReLU(), 1.0, "sum")


@pytest.mark.parametrize(
    ("layer", "library", "shape"),
    [(nn.Linear(3, 2), LinearFlipout, (3,)), (nn.Conv2d(2, 3, 3, 2, 1), Conv2dFlipout, (2, 4, 4))],
)
def test_fast_flipout_has_the_librarys_mean_and_spread(layer, library, shape):
    torch.manual_seed(0)
    network, inputs = VariationalNetwork(layer, 1.0, "sum"), torch.randn(2, *shape)
    with torch.no_grad():
        for rho in network.tensors("rho"):
            rho.normal_()
        ours = torch.stack([network(inputs) for _ in range(3000)])
        theirs = torch.stack([library.forward(network.body, inputs)[0] for _ in range(3000)])
    torch.testing.assert_close(ours.std(0), theirs.std(0), rtol=0.08, atol=0)
    assert ((ours.mean(0) - theirs.mean(0)).abs() < 0.12 * theirs.std(0)).all()


def test_without_noise_it_is_the_plain_network():
    network, mean_network = VariationalNetwork(fast_lenet(), 1.0, "sum"), plain.plain_lenet()
    load_vector(to_vector(network.tensors("mu")), mean_network.parameters())
    load_vector(torch.full((44_426,), -40.0), network.tensors("rho"))
    inputs = torch.rand(3, 1, 28, 28)
    torch.testing.assert_close(network(inputs), mean_network(inputs))


def middle_layer(layer, flipout):
    """A variational network whose first and last layers pass their input on unchanged."""
    network = VariationalNetwork(
        nn.Sequential(nn.Linear(1, 1), layer, nn.Linear(1, 1)), 0.7, "sum", flipout
    )
    network.body[0].forward = network.body[2].forward = lambda x: x
    return network, network.body[1]


@pytest.mark.parametrize("flipout", ["ends", "all"])
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Linear(3, 2), (3,)),
        (nn.Conv2d(2, 3, 3, 2, 1), (2, 4, 4)),
        (nn.Conv2d(64, 64, 3, padding=1, bias=False), (64, 4, 4)),  # by Winograd's way
    ],
)
def test_a_layer_has_the_closed_form_mean_variance_and_kl(layer, shape, flipout):
    torch.manual_seed(0)
    (network, middle), inputs, draws = middle_layer(layer, flipout), torch.randn(2, *shape), 1500
    means, rhos = ([t for n, t in middle.named_parameters() if k in n] for k in ("mu_", "rho_"))
    with torch.no_grad():
        for tensor in (*means, *rhos):
            tensor.normal_()
        outputs = torch.stack([network(inputs) for _ in range(draws)])

    def plain_layer(weights, x):
        named = dict(zip(("weight", "bias"), weights, strict=False))
        return torch.func.functional_call(layer, named, x).detach()

    # The output is linear in independent weights, so variances add like squared inputs.
    stds = [rho.exp().log1p() for rho in rhos]
    mean, variance = plain_layer(means, inputs), plain_layer([s**2 for s in stds], inputs**2)
    assert ((outputs.mean(0) - mean).abs() < 4.5 * (variance / draws).sqrt()).all()
    assert ((outputs.var(0) / variance - 1).abs() < 4.5 * (2 / draws) ** 0.5).all()

    def closed_kl(mean, rho):
        std = rho.double().exp().log1p()
        return ((0.7 / std).log() + (std**2 + mean.double() ** 2) / (2 * 0.7**2) - 0.5).sum()

    expected = sum(map(closed_kl, network.tensors("mu"), network.tensors("rho")))
    assert network.kl().item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize(("flipout", "are_equal"), [("ends", True), ("all", False)])
def test_only_reparameterised_rows_share_their_weights(flipout, are_equal):
    network, _ = middle_layer(nn.Linear(30, 20), flipout)
    first, second = network(torch.randn(1, 30).expand(2, -1))
    assert first.allclose(second) == are_equal


def test_the_papers_wide_resnet_has_flipout_in_its_stem_and_head_alone():
    def flipout_layers(profile, run):
        (request,) = repro.Study(profile).requests_for("cifar10", run, (6,), [], {})
        network = request.spec.method.network(Run(request.spec, torch.device("cpu"), []))
        return [number for number, layer in enumerate(network.layers) if layer.uses_flipout]

    assert flipout_layers("paper", "vb") == flipout_layers("evidence", "vb") == [0, 13]
    assert flipout_layers("paper", "vb/blog") == flipout_layers("published", "vb") == [*range(14)]
