"""A profile's priority list: which runs to compute first when time is short."""

from __future__ import annotations

import dataclasses
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from repro.core.errors import unknown
from repro.core.settings import Count, coerce_fields
from repro.data.catalog import DATASETS
from repro.methods import REGISTRY

if TYPE_CHECKING:
    from repro.runs.plan import Request


@dataclasses.dataclass(frozen=True)
class Stage:
    """The runs that match a pattern, on one data set or all, for the first few seeds or all."""

    name: str = ""
    dataset: str | None = None
    runs: tuple[str, ...] = ("*",)
    seeds: Count | None = None
    without: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        coerce_fields(self, "priority")

    def check(self) -> None:
        if self.dataset and self.dataset.lower() not in DATASETS:
            raise unknown("data set", self.dataset, DATASETS)
        for method in (pattern.partition("/")[0] for pattern in self.runs + self.without):
            if not any(fnmatchcase(name, method) for name in REGISTRY):
                raise unknown("method in the priority list", method, REGISTRY)

    def includes(self, request: Request, seeds: tuple[int, ...]) -> bool:
        return (
            (self.dataset or request.spec.data.name).lower() == request.spec.data.name
            and any(fnmatchcase(request.run, pattern) for pattern in self.runs)
            and not any(fnmatchcase(request.run, pattern) for pattern in self.without)
            and request.spec.seed in seeds[: self.seeds]
        )


def stage_number(stages: list[Stage], request: Request, seeds: tuple[int, ...]) -> int:
    """That of the first stage to include the request; one past the last if none does."""
    matches = (number for number, stage in enumerate(stages) if stage.includes(request, seeds))
    return next(matches, len(stages))


def in_order_of(
    stages: list[Stage], requests: list[Request], seeds: tuple[int, ...]
) -> list[Request]:
    """Within a stage, the order stays as it is."""
    return sorted(requests, key=lambda request: stage_number(stages, request, seeds))
