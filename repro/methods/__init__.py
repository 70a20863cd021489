"""One file per method. Every file in this folder is imported, which registers its method."""

import pkgutil
from importlib import import_module

from repro.core.errors import unknown
from repro.methods.base import REGISTRY, Method

__all__ = ["REGISTRY", "Method", "method_named"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def method_named(name: str) -> type[Method]:
    if name not in REGISTRY:
        raise unknown("method", name, REGISTRY)
    return REGISTRY[name]
