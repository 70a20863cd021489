"""The state of a training run at the end of an epoch."""

from __future__ import annotations

import json
from pathlib import Path

from repro.lazy import torch
from repro.tensors import load_checked, save_checked, under_prefix, with_prefix

History = list[dict[str, float]]


def _parameters(optimiser: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def save(
    path: Path | None,
    network: torch.nn.Module,
    optimiser: torch.optim.Optimizer,
    history: History,
    kept: dict[str, torch.Tensor],
) -> None:
    if path is None:
        return
    tensors = with_prefix("network", network.state_dict()) | with_prefix("kept", kept)
    for index, parameter in enumerate(_parameters(optimiser)):
        tensors |= with_prefix(f"optimiser.{index}", optimiser.state[parameter])
    tensors["history"] = torch.frombuffer(
        bytearray(json.dumps(history), "ascii"), dtype=torch.uint8
    )
    save_checked(path, tensors)


def restore(
    path: Path | None, network: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[History, dict[str, torch.Tensor]]:
    """Load the network and the optimiser, and return the history and the kept tensors."""
    tensors = load_checked(path) if path else None
    if tensors is None:
        return [], {}
    network.load_state_dict(under_prefix("network", tensors))
    parameters = _parameters(optimiser)
    device = parameters[0].device
    for index, parameter in enumerate(parameters):
        # Fused optimisers walk raw memory, so their state must be laid out like the parameter.
        optimiser.state[parameter] = {
            name: torch.empty_like(parameter).copy_(value) if value.ndim else value.to(device)
            for name, value in under_prefix(f"optimiser.{index}", tensors).items()
        }
    kept = {name: value.to(device) for name, value in under_prefix("kept", tensors).items()}
    return json.loads(tensors["history"].numpy().tobytes()), kept


def discard(path: Path | None) -> None:
    if path:
        path.unlink(missing_ok=True)
