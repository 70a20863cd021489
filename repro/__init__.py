"""A reproduction of "Laplace Redux" (Daxberger et al., 2021). Start with `repro.run`.

Names load on first use, so that `import repro` is instant and a recorded result needs no torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from repro import metrics, report
    from repro.data.own import own_images
    from repro.errors import ReproError
    from repro.methods.base import Method, Parent
    from repro.methods.run import network_state
    from repro.models import register_model
    from repro.posterior.dropout import MCDropoutWrapper, UQResult
    from repro.results import Results
    from repro.study import Study, run

# An idle OpenMP thread spins for milliseconds. Beside another busy process it thereby holds the
# core that its partner needs. OpenMP reads this once, when torch loads.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # enough to bridge two operations of a step

__version__ = "1.0.0"
__all__ = [
    "MCDropoutWrapper",
    "Method",
    "Parent",
    "ReproError",
    "Results",
    "Study",
    "UQResult",
    "metrics",
    "network_state",
    "own_images",
    "register_model",
    "report",
    "run",
]

_HOMES = {
    "MCDropoutWrapper": "posterior.dropout",
    "Method": "methods.base",
    "Parent": "methods.base",
    "ReproError": "errors",
    "Results": "results",
    "Study": "study",
    "UQResult": "posterior.dropout",
    "network_state": "methods.run",
    "own_images": "data.own",
    "register_model": "models",
    "run": "study",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"repro.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"repro.{name}")
    raise AttributeError(f"module 'repro' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
