"""Run a network over a split."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from repro.core.errors import InputError
from repro.core.lazy import torch
from repro.models import last_layer
from repro.training.deadline import stop_if_late
from repro.training.device import in_float64, layout_for

if TYPE_CHECKING:
    from repro.data.splits import Split


def place(network: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Move a network to the device, in the layout that its convolutions run fastest in."""
    placed: torch.nn.Module = network.to(device, memory_format=layout_for(device))  # type: ignore[call-overload]
    return placed


def apply(
    function: Callable[[torch.Tensor], torch.Tensor],
    split: Split,
    batch_size: int | None = None,
    augment: bool = False,
) -> torch.Tensor:
    """`function` of each batch of inputs, without gradients, gathered in the split's row order."""
    result = None
    with torch.no_grad():
        for rows in split.in_order(batch_size):
            stop_if_late()
            output = function(split.inputs(rows, augment))
            if result is None:
                result = output.new_empty(len(split), *output.shape[1:])
            result[split.on_device(rows).to(output.device)] = output
    assert result is not None
    return result


def softmax(logits: torch.Tensor) -> torch.Tensor:
    """In float64: float32 rounds many confidences to 1, and AUROC would count them as ties."""
    return in_float64(logits).softmax(-1)


def average(predictions: Iterable[torch.Tensor]) -> torch.Tensor:
    """The mean of some predictions, with two in memory at a time."""
    remaining = iter(predictions)
    total, count = next(remaining).clone(), 1
    for prediction in remaining:
        total += prediction
        count += 1
    return total / count


def last_layer_inputs(
    network: torch.nn.Module, split: Split, batch_size: int | None = None, augment: bool = False
) -> torch.Tensor:
    """The features that the final linear layer sees."""
    seen: dict[str, torch.Tensor] = {}

    def remember(_: object, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
        seen.update(features=inputs[0], logits=output)

    def features(inputs: torch.Tensor) -> torch.Tensor:
        if network(inputs) is not seen.get("logits"):
            raise InputError(
                "Last-layer methods need a network that returns its last nn.Linear's output as is."
            )
        return seen["features"]

    with last_layer(network).register_forward_hook(remember):
        return apply(features, split, batch_size, augment)
