"""A spec is everything that decides a result. Its key names the result in the store."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from repro.hashing import digest
from repro.models import is_built_in

if TYPE_CHECKING:
    from repro.data.catalog import DataSpec
    from repro.methods.base import Method


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    """One method with its settings, on one data set, with one seed, on top of its parents."""

    method: Method
    data: DataSpec
    seed: int
    parents: tuple[Spec, ...] = ()

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting, as JSON would return it."""
        values: dict[str, Any] = json.loads(json.dumps(vars(self.method), default=repr))
        return values

    @cached_property
    def key(self) -> str:
        """Settings at their default stay out, so a new setting orphans no earlier run.

        The record holds them all, and the store compares them, so a changed default is noticed.
        """
        changed = {
            field.name: self.settings[field.name]
            for field in dataclasses.fields(self.method)
            if getattr(self.method, field.name) != field.default
        }
        method, parents = self.method, [parent.key for parent in self.parents]
        hashed = digest(
            method.name, method.version, changed, self.data.fit_identity, self.seed, parents
        )
        return f"{method.name if method.is_built_in() else 'custom'}-{hashed}"

    def lineage(self) -> Iterator[Spec]:
        """Every run that this one builds on, parents before children, and then itself."""
        for parent in self.parents:
            yield from parent.lineage()
        yield self

    @cached_property
    def architecture(self) -> tuple[str, float]:
        """The model name and dropout rate of the network that this run starts from."""
        root = next(self.lineage()).settings
        return root.get("model") or self.data.default_model, root.get("dropout", 0.0)

    @cached_property
    def is_stored(self) -> bool:
        """No key can see an edit to a notebook, so runs that use one's code are never kept."""
        return all(
            spec.method.is_built_in() and is_built_in(spec.architecture[0])
            for spec in self.lineage()
        )

    def __str__(self) -> str:
        return f"{self.method.name} on {self.data.name}, seed {self.seed} ({self.key})"
