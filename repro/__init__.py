"""A reproduction of "Laplace Redux" (Daxberger et al., 2021). Start with `repro.run`.

`__init__.pyi` lists the public names. They load on first use, so that `import repro` is instant
and a recorded result needs no torch.
"""

import os

import lazy_loader

# An idle OpenMP thread spins for milliseconds. Beside another busy process it thereby holds the
# core that its partner needs. OpenMP reads this once, when torch loads.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # enough to bridge two operations of a step

__version__ = "1.0.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
