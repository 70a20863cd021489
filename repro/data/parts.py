"""A part of a data set: which rows of which source, and how they are prepared."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from repro.core.hashing import digest
from repro.data.sources import Source

Normalisation = tuple[tuple[float, ...], tuple[float, ...]]  # means and standard deviations
UNIT: Normalisation = ((0.0,), (1.0,))

TRAINING_NORMALISATION = "_trainnorm"
RESERVED_NAMES = ("train", "validation", "test", "ood_mean")
DERIVED = re.compile(r"(rotated)_(\d{1,9})|(scaled|uniform)_([1-9]\d{0,5})|(tasks)_([1-9]\d?)")


@dataclass(frozen=True)
class EvalSet:
    """Rows `start` to `stop` of a source in its canonical order, and how they are prepared."""

    name: str
    source: Source
    role: Literal["train", "validation", "test", "ood", "shift"]
    start: int = 0
    stop: int | None = None
    normalisation: Normalisation = UNIT
    rotation: int = 0
    transposed: bool = False
    max_tokens: int = 0
    path: str | None = None  # a user's own images
    scale: int = 1  # of the network's input
    is_noise: bool = False  # uniform pixels in place of the rows' own
    tasks: int = 0  # the rows once under each of so many fixed orders of their pixels

    @cached_property
    def identity(self) -> str:
        preparation = self.normalisation, self.rotation, self.transposed, self.max_tokens
        rarer = self.scale, self.is_noise, self.tasks
        unusual: list[object] = (
            [] if rarer == (1, False, 0) else [rarer]
        )  # so that other sets keep their names
        unusual += [(True,)] if self.path and self.source.labelled else []
        return digest(self.source.identity, self.role, self.start, self.stop, preparation, *unusual)

    @property
    def has_labels(self) -> bool:
        """An OOD set has none, unless it is a user's pictures that came with them."""
        return self.role != "ood" or bool(self.path and self.source.labelled)

    def revealed(self) -> EvalSet:
        """The set that this describes; see `HiddenSet`."""
        return self

    @property
    def rows(self) -> int:
        own = min(self.stop or self.source.rows, self.source.rows) - self.start
        return own * max(1, self.tasks)


@dataclass(frozen=True)
class HiddenSet(EvalSet):
    """A set as a method's `predict` gets it: with its preparation, but no name, role or source."""

    _reveal: Callable[[], EvalSet] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, part: EvalSet, rows: int, content: object) -> HiddenSet:
        source = Source("hidden", rows, part.source.shape, "", "", content=content)
        preparation = {
            n: getattr(part, n) for n in ("normalisation", "max_tokens", "scale", "tasks")
        }
        return cls("hidden", source, "test", **preparation, _reveal=lambda: part)

    def revealed(self) -> EvalSet:
        assert self._reveal is not None
        part = self._reveal()
        return part if self.stop is None else replace(part, stop=part.start + self.stop)

    @cached_property
    def identity(self) -> str:
        return self.revealed().identity


def derived_from(test: EvalSet, name: str) -> EvalSet | None:
    """`rotated_DEGREES`, `scaled_FACTOR`, `uniform_FACTOR` or `tasks_COUNT`, from test pictures."""
    if not (match := DERIVED.fullmatch(name)):
        return None
    kind, amount = filter(None, match.groups())
    if kind == "rotated":
        return replace(test, name=name, role="shift", rotation=int(amount))
    if kind == "tasks":  # continual learning has no validation set, so those rows count too
        return replace(test, name=name, role="shift", start=0, tasks=int(amount))
    return replace(test, name=name, role="ood", scale=int(amount), is_noise=kind == "uniform")
