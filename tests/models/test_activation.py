"""The fused BatchNorm, ReLU and dropout against torch's three layers in float64."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from repro.models.activation import activate
from repro.models.noise import Dropout
from repro.models.wide_resnet import Block, FusedBlock, wide_resnet
from repro.training.device import tuned_for


def assert_close(found, exact, tolerance=2e-5):
    for ours, theirs in zip(found, exact, strict=True):
        assert (ours.double() - theirs).norm() <= tolerance * theirs.double().norm()


@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(2, 7), st.sampled_from([64, 67]), *[st.integers(2, 9)] * 2),
    rate=st.sampled_from([0.0, 0.3]),
    momentum=st.sampled_from([0.1, None]),
    offset=st.sampled_from([0.0, 30.0]),
    threads=st.integers(1, 3),
)
def test_values_gradients_and_statistics_are_the_layers(shape, rate, momentum, offset, threads):
    torch.manual_seed(sum(shape))
    norm, dropout = nn.BatchNorm2d(shape[1], momentum=momentum), Dropout(rate)
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    exact_norm = copy.deepcopy(norm).double()

    def outcomes(function, norm, maps, direction):
        torch.manual_seed(0)
        output = function(maps.requires_grad_())
        gradients = torch.autograd.grad(output, (maps, *norm.parameters()), direction.to(output))
        norm.eval()
        with torch.no_grad():
            predicted = function(maps)  # dropout is still on, as in MC Dropout
        norm.train()
        return output, *gradients, predicted, *norm.buffers()

    with tuned_for(torch.device("cpu"), threads):
        for _ in range(2):
            maps = (torch.randn(shape) + offset).contiguous(memory_format=torch.channels_last)
            direction = torch.randn(shape)
            found = outcomes(lambda x: activate(x, norm, dropout), norm, maps, direction)
            layers = nn.Sequential(exact_norm, nn.ReLU(), dropout)
            assert found[0].grad_fn.name() == "_InTrainingBackward"
            assert_close(found, outcomes(layers, exact_norm, maps.detach().double(), direction))


@pytest.mark.parametrize("is_training", [True, False])
def test_a_nan_is_not_rectified_away(is_training):
    maps = torch.randn(2, 64, 4, 4)
    maps[0, 3, 0, 0] = torch.nan
    with torch.no_grad():
        assert activate(maps, nn.BatchNorm2d(64).train(is_training))[0, 3, 0, 0].isnan()


def test_the_fused_network_is_the_plain_one():
    torch.manual_seed(0)
    plain = wide_resnet(10, 4, dropout=0.3).double().to(memory_format=torch.channels_last)
    fused = wide_resnet(10, 4, dropout=0.3, block=FusedBlock).to(memory_format=torch.channels_last)
    fused.load_state_dict(plain.state_dict())
    images = torch.randn(3, 3, 16, 16)

    def outcomes(network, images):
        torch.manual_seed(1)
        logits = network(images)
        gradients = torch.autograd.grad(logits.square().sum(), list(network.parameters()))
        with torch.no_grad():
            predicted = network.eval()(images)
        return logits, predicted, *network.buffers(), torch.cat([g.flatten() for g in gradients])

    *found, gradient = outcomes(fused, images)
    *exact, exact_gradient = outcomes(plain, images.double())
    assert_close(found, exact)
    # A ReLU whose input rounds to the other side of zero changes the gradient visibly.
    assert_close([gradient], [exact_gradient], 1e-2)


def test_the_fused_network_has_forward_mode_derivatives():
    torch.manual_seed(0)
    plain, fused = (wide_resnet(10, 4, block=block).eval() for block in (Block, FusedBlock))
    fused.load_state_dict(plain.state_dict())
    weights, images = dict(plain.named_parameters()), torch.randn(2, 3, 8, 8)

    def derivative(network):
        def forward(values):
            return torch.func.functional_call(network, values, images)

        with torch.no_grad():
            return torch.func.jvp(forward, (weights,), (weights,))

    assert_close(derivative(fused), derivative(plain))
