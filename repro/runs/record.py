"""A record: the JSON that says what was run, where, and what came out."""

from __future__ import annotations

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

from repro.errors import StoreError
from repro.hashing import digest

FORMAT = 1


@dataclasses.dataclass
class Record:
    """The manual's page on formats describes each field."""

    key: str
    spec: dict[str, Any]
    weights_sha256: str
    parents: dict[str, str]  # key -> digest
    fit_seconds: float
    notes: dict[str, Any]
    provenance: dict[str, Any]
    validation: dict[str, Any]
    evaluations: dict[str, dict[str, Any]]

    @property
    def digest(self) -> str:
        """Names this very fit. The same spec on other hardware gives another."""
        return digest(self.weights_sha256, self.parents)

    def to_bytes(self) -> bytes:
        return to_json({"format": FORMAT, **vars(self)})

    @classmethod
    def read(cls, path: Path) -> Record:
        """Raises `ValueError` or `TypeError` if the file is damaged."""
        fields = read_json(path)
        return cls(**fields)


def read_json(path: Path) -> dict[str, Any]:
    """A file that `to_json` wrote, less its format number, which must not be newer than ours."""
    fields = dict(json.loads(path.read_bytes()))
    if (found := fields.pop("format", None)) > FORMAT:
        raise StoreError(
            f"{path} has format {found}, and this version of repro reads up to format {FORMAT}. "
            "Upgrade repro, or point REPRO_STORE at another folder."
        )
    return fields


def to_json(fields: dict[str, Any]) -> bytes:
    """One field a line, so that a diff shows which part changed."""
    lines = (
        f"{json.dumps(name)}: {json.dumps(jsonable(value), separators=(',', ':'))}"
        for name, value in fields.items()
    )
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def jsonable(value: Any, digits: int | None = None) -> Any:
    """Arrays and tensors as lists, non-finite numbers as null, floats to `digits` figures."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): jsonable(item, digits) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item, digits) for item in value]
    if isinstance(value, float):
        rounded = float(f"{value:.{digits}g}") if digits else value
        return rounded if math.isfinite(value) else None
    return value
