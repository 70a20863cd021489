"""Run a network over a split."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from repro.core.errors import InputError
from repro.core.lazy import torch
from repro.training.deadline import stop_if_late
from repro.training.device import in_float64, layout_for

if TYPE_CHECKING:
    from repro.data.splits import Split
    from repro.models.head import Head


def place(network: torch.nn.Module, device: torch.device, is_ours: bool = True) -> torch.nn.Module:
    """Move a network to the device, and a built-in one to the fastest layout for convolutions."""
    if not is_ours:
        return network.to(device)
    placed: torch.nn.Module = network.to(device, memory_format=layout_for(device))  # type: ignore[call-overload]
    return placed


def apply(
    function: Callable[[torch.Tensor], torch.Tensor],
    split: Split,
    batch_size: int | None = None,
) -> torch.Tensor:
    """`function` of each batch of inputs, without gradients, gathered in the split's row order."""
    result = None
    with torch.no_grad():
        for rows in split.for_inference(batch_size):
            stop_if_late()
            output = function(split.inputs(rows))
            if result is None:
                result = output.new_empty(len(split), *output.shape[1:])
            result[split.on_device(rows).to(output.device)] = output
    assert result is not None
    return result


def gather(chunks: Iterable[torch.Tensor], rows: int) -> torch.Tensor:
    """Concatenate chunks without keeping them: each would pin the heap that its making used."""
    result, done = None, 0
    for chunk in chunks:
        if result is None:
            result = chunk.new_empty(rows, *chunk.shape[1:])
        result[done : done + len(chunk)] = chunk
        done += len(chunk)
    assert result is not None and done == rows
    return result


def softmax(logits: torch.Tensor) -> torch.Tensor:
    """The softmax in float64: float32 rounds many confidences to 1, which AUROC counts as ties."""
    return in_float64(logits).softmax(-1)


def log_softmax(logits: torch.Tensor) -> torch.Tensor:
    return in_float64(logits).log_softmax(-1)


def average(predictions: Iterable[torch.Tensor]) -> torch.Tensor:
    """The mean of some predictions, with two in memory at a time."""
    remaining = iter(predictions)
    total, count = next(remaining).clone(), 1
    for prediction in remaining:
        total += prediction
        count += 1
    return total / count


def features_and_logits(
    network: torch.nn.Module,
    head: Head,
    split: Split,
    batch_size: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The head's inputs and the network's output. See `Head.features_and_output` for NaN."""
    width, dtypes = head.layer.in_features, []

    def side_by_side(inputs: torch.Tensor) -> torch.Tensor:
        features, logits = head.features_and_output(network, inputs)
        dtypes.append((features.dtype, logits.dtype))
        return torch.cat([features.to(logits.device), logits], 1)

    both = apply(side_by_side, split, batch_size)
    features, logits = (
        t.to(d) for t, d in zip(both.tensor_split([width], 1), dtypes[0], strict=True)
    )
    return features.contiguous(), logits.contiguous()


def finite_logits(logits: torch.Tensor, split: Split, network_name: str) -> torch.Tensor:
    """The logits in float32 or better, or an error that names the first row without a number."""
    if not (is_finite := logits.isfinite().all(1)).all():
        first = split.name_of_row(int(is_finite.int().argmin()))
        raise InputError(
            f"{network_name} gives NaN or infinity for {first}, and for "
            f"{int((~is_finite).sum()):,} of that set's rows. Drop them, or mend the network."
        )
    return logits.to(torch.promote_types(logits.dtype, torch.float32))
