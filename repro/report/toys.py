"""Small problems behind the explanatory pictures. They illustrate; no result rests on them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from repro.posterior.curvature import Spectrum, Structure, fit_spectrum, logit_covariance
from repro.posterior.links import probit


def _trained(
    build: Callable[[], nn.Sequential], loss: Callable[[nn.Module], Tensor], steps: int
) -> nn.Sequential:
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = build()
        optimiser = torch.optim.Adam(network.parameters(), 0.02, weight_decay=1e-3)
        for _ in range(steps):
            optimiser.zero_grad()
            loss(network).backward()
            optimiser.step()
    return network.eval().requires_grad_(False)


class Blobs(NamedTuple):
    """Three clusters in the plane, and a small network trained on them."""

    points: Tensor
    labels: Tensor
    network: nn.Sequential

    def spectrum(self, structure: Structure) -> Spectrum:
        batch = self.network[:-1](self.points), self.network(self.points), self.labels
        return fit_spectrum(structure, "ggn", [batch])

    def confidence(self, structure: Structure, where: Tensor, precisions: Tensor) -> Tensor:
        """Last-layer Laplace's confidence, for each prior precision and point."""
        covariance = logit_covariance(
            self.spectrum(structure), self.network[:-1](where), precisions
        )
        return probit(self.network(where).double(), covariance.diagonal(0, -2, -1)).amax(-1)


@functools.cache
def blobs() -> Blobs:
    labels = torch.arange(3).repeat(40)
    noise = torch.randn(len(labels), 2, generator=torch.Generator().manual_seed(0))
    points = torch.tensor([[-1.6, -1.0], [1.6, -1.0], [0.0, 1.6]])[labels] + 0.75 * noise
    network = _trained(
        lambda: nn.Sequential(
            nn.Linear(2, 24), nn.ReLU(), nn.Linear(24, 8), nn.Softplus(), nn.Linear(8, 3)
        ),
        lambda network: nn.functional.cross_entropy(network(points), labels),
        steps=200,
    )
    return Blobs(points, labels, network)


def sine_regression(rate: float) -> tuple[Tensor, Tensor, nn.Module]:
    """Noisy points of a sine with a gap in the middle, and a dropout network fitted to them."""
    x = torch.cat([torch.linspace(-3, -1, 30), torch.linspace(1, 3, 30)])[:, None]
    y = torch.sin(1.5 * x) + 0.1 * torch.randn(x.shape, generator=torch.Generator().manual_seed(0))

    def build() -> nn.Sequential:
        hidden = [
            layer for n in (1, 64) for layer in (nn.Linear(n, 64), nn.ReLU(), nn.Dropout(rate))
        ]
        return nn.Sequential(*hidden, nn.Linear(64, 1))

    return x, y, _trained(build, lambda network: nn.functional.mse_loss(network(x), y), steps=500)
