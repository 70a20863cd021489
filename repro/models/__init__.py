"""Networks by name: `lenet`, `wrn-DEPTH-WIDTH`, `distilbert`, and any that a user registers."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from repro.core.errors import InputError, unknown
from repro.core.lazy import torch

if TYPE_CHECKING:
    from repro.data.catalog import DataSpec

_WIDE_RESNET = re.compile(r"wrn-(\d+)-(\d+)")
_registered: dict[str, Callable[[], torch.nn.Module]] = {}


def register_model(name: str, build: Callable[[], torch.nn.Module]) -> None:
    """Make your own network available as `model=name`.

    `build()` returns a fresh module that maps a batch to logits and ends in `nn.Linear`.
    """
    if is_built_in(name):
        raise InputError(f"{name!r} is a built-in model. Choose another name.")
    if hasattr(build, "state_dict") or not callable(build):
        raise InputError("register_model needs a function that builds the network, not a network.")
    _registered[name] = build


def is_built_in(name: str) -> bool:
    return name in ("lenet", "distilbert") or bool(_WIDE_RESNET.fullmatch(name))


def is_model(name: object) -> bool:
    return isinstance(name, str) and (name in _registered or is_built_in(name))


def has_mixed_precision(name: str) -> bool:
    """LeNet's products are too small to repay the casts."""
    return is_built_in(name) and name != "lenet"


def check_model(name: str, data: DataSpec) -> None:
    """Refuse a model that does not exist or cannot read the data set, without building it."""
    if name in _registered:
        return
    if not is_built_in(name):
        raise unknown("model", name, ["lenet", "wrn-16-4", "wrn-16-1", "distilbert", *_registered])
    if (name == "distilbert") != data.is_text or (name == "lenet" and data.name != "mnist"):
        raise InputError(f"{name} cannot read {data.name}. Use {data.default_model}.")
    if match := _WIDE_RESNET.fullmatch(name):
        depth, width = map(int, match.groups())
        if depth not in range(10, 101, 6) or not 1 <= width <= 20:
            raise InputError(
                f"There is no {name}: the depth is 10, 16, 22, ... 100 and the width 1 to 20."
            )


def build_model(name: str, dropout: float, data: DataSpec) -> torch.nn.Module:
    """A freshly initialised network, on the CPU."""
    check_model(name, data)
    if name in _registered:
        return _registered[name]()
    if name == "distilbert":
        from repro.models.distilbert import DistilBertClassifier

        return DistilBertClassifier.pretrained(data.classes)
    if name == "lenet":
        from repro.models.lenet import lenet

        return lenet(data.classes, dropout)
    from repro.models.wide_resnet import wide_resnet

    depth, width = map(int, name.split("-")[1:])
    return wide_resnet(depth, width, data.image_shape[2], data.classes, dropout)


def last_layer(network: torch.nn.Module) -> torch.nn.Linear:
    """The linear layer that produces the logits."""
    linear = [module for module in network.modules() if isinstance(module, torch.nn.Linear)]
    if not linear or linear[-1].bias is None:
        raise InputError("Last-layer methods need a network that ends in nn.Linear with a bias.")
    return linear[-1]
