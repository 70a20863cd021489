"""SWAG-Laplace: last-layer Laplace curvature around the SWA mean instead of the MAP weights."""

from repro.methods.base import Parent
from repro.methods.la import Laplace


class SwagLaplace(Laplace, name="swag_la", label="SWAG-Laplace"):
    """The settings are LA's."""

    def parents(self, seed: int) -> list[Parent]:
        return [Parent("swa")]
