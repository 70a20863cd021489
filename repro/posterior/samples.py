"""Networks as flat vectors: the parameters, then the BatchNorm statistics."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from repro.core.lazy import torch
from repro.posterior.batchnorm import batchnorm_layers
from repro.training.inference import apply, average, softmax

if TYPE_CHECKING:
    from repro.data.splits import Split


def statistics(network: torch.nn.Module) -> list[torch.Tensor]:
    layers = [layer for layer in batchnorm_layers(network) if layer.track_running_stats]
    return [tensor for layer in layers for tensor in (layer.running_mean, layer.running_var)]


def parameters_and_statistics(network: torch.nn.Module) -> list[torch.Tensor]:
    return [*network.parameters(), *statistics(network)]


def to_vector(tensors: Iterable[torch.Tensor]) -> torch.Tensor:
    # torch's parameters_to_vector cannot flatten channels-last weights.
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def shaped_like(vector: torch.Tensor, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    parts = vector.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def load_vector(vector: torch.Tensor, into: Iterable[torch.Tensor]) -> None:
    tensors = list(into)
    for tensor, part in zip(tensors, shaped_like(vector, tensors), strict=True):
        tensor.detach().copy_(part)


def predict_with_samples(
    network: torch.nn.Module, samples: torch.Tensor, split: Split, batch_size: int | None = None
) -> torch.Tensor:
    """The mean softmax over the rows of `samples`, each loaded into `network` in turn."""

    def predict(sample: torch.Tensor) -> torch.Tensor:
        load_vector(sample, parameters_and_statistics(network))
        return softmax(apply(network, split, batch_size))

    return average(map(predict, samples))
