"""A record: the JSON that says what was run, where, and what came out."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from repro.core.errors import ReproError, StoreError
from repro.core.files import PUBLISHED
from repro.core.hashing import digest
from repro.core.plain import jsonable
from repro.data.catalog import DataSpec
from repro.methods import method_named
from repro.methods.spec import run_key

FORMAT = 1
ROUNDING = 0.05  # a method's probabilities need only sum to about 1
_OOD = ("confidence", "auroc", "fpr95")
_LABELLED = ("accuracy", "nll", "ece", "brier", "confidence")
_LARGEST = {"nll": math.inf, "brier": 2}


@dataclasses.dataclass
class Record:
    """What a run's `record.json` holds. The manual's page on formats describes each field."""

    key: str
    spec: dict[str, Any]
    weights_sha256: str
    parents: dict[str, str]  # each parent's key, and the digest of its fit
    fit_seconds: float
    notes: dict[str, Any]
    provenance: dict[str, Any]
    validation: dict[str, Any]
    evaluations: dict[str, dict[str, Any]]

    @property
    def digest(self) -> str:
        """A hash that names this very fit. The same spec on other hardware gives another hash."""
        return digest(self.weights_sha256, self.parents)

    def with_scores_of(self, other: Record) -> Record:
        """This record, and the sets and measures that only another copy of the same fit has."""
        evaluations = merged_evaluations(self.evaluations, other.evaluations, "measures")
        return dataclasses.replace(self, evaluations=evaluations)

    def to_bytes(self) -> bytes:
        return to_json({"format": FORMAT, **vars(self)})

    @classmethod
    def read(cls, path: Path) -> Record:
        return _parsed_ahead.pop(content := path.read_bytes(), None) or cls.parse(content, path)

    @classmethod
    def parse(cls, content: bytes, origin: object) -> Record:
        """The record in some JSON bytes. Damaged content raises `ValueError` or `TypeError`."""
        record = cls(**_parse_json(content, origin))
        try:
            record._check()
        except (KeyError, AttributeError) as error:
            raise ValueError(f"a field is missing: {error}") from error
        return record

    def _check(self) -> None:
        """Raise unless every field that readers rely on is there, and every metric is possible."""
        kinds = [
            *((self.key, str), (self.weights_sha256, str), (self.notes, dict)),
            *((self.spec["method"], str), (self.spec["version"], int), (self.spec["seed"], int)),
            *((self.spec["settings"], dict), (self.spec["data"]["name"], str)),
            *((self.provenance["date"], str), (self.provenance["hardware"], str)),
            *((digest, str) for digest in self.parents.values()),
        ]
        seconds = [self.fit_seconds, *(s["predict_seconds"] for s in self.evaluations.values())]
        if not all(isinstance(value, kind) for value, kind in kinds) or min(seconds) < 0:
            raise ValueError("a field holds the wrong kind of value")
        for scores in (self.validation, *self.evaluations.values()):
            _check_metrics(scores["metrics"], _OOD if scores["role"] == "ood" else _LABELLED)
            for group in scores.get("groups", {}).values():
                if group["rows"]:
                    _check_metrics(group["metrics"], _LABELLED)

    def key_fault(self) -> str:
        """Why the record's spec does not give the record's key; empty if the two agree."""
        try:
            method = method_named(self.spec["method"])(**self.spec["settings"])
            data = DataSpec(**self.spec["data"] | {"ood": (), "optional": ()})  # no part of a key
        except (ReproError, TypeError) as error:
            return (
                f"this version of repro does not know its settings ({error}); if its method or "
                "data set is your own, add --import with the file that defines it"
            )
        if method.version != self.spec["version"]:
            return f"it is from version {self.spec['version']} of {method.name}"
        key = run_key(method, data, self.spec["seed"], list(self.parents))
        return "" if key == self.key else f"its settings, data and seed give the key {key}"


_parsed_ahead: dict[bytes, Record] = {}


def parse_ahead(contents: Iterable[bytes]) -> None:
    """Parse records now for processes that fork later. `Record.read` hands each one out once."""
    for content in contents:
        with contextlib.suppress(ValueError, TypeError, StoreError):  # its reader is told instead
            _parsed_ahead[content] = Record.parse(content, "")


def _check_metrics(metrics: dict[str, float], names: tuple[str, ...]) -> None:
    for name in names:
        if not -ROUNDING <= metrics[name] <= _LARGEST.get(name, 1) + ROUNDING:
            raise ValueError(f"{name} cannot be {metrics[name]}")


def read_json(path: Path) -> dict[str, Any]:
    return _parse_json(path.read_bytes(), path)


def _parse_json(content: bytes, origin: object) -> dict[str, Any]:
    """The fields that `to_json` wrote, less the format number, which must not exceed `FORMAT`."""
    fields = dict(json.loads(content))
    if (found := fields.pop("format", None)) > FORMAT:
        raise StoreError(
            f"{origin} has format {found}, and this version of repro reads up to format {FORMAT}. "
            "Upgrade repro, or point REPRO_STORE at another folder."
        )
    return fields


def to_json(fields: dict[str, Any]) -> bytes:
    """The fields as JSON, one field a line, so that a diff shows which part changed."""
    lines = (
        f"{json.dumps(name)}: {json.dumps(jsonable(value), separators=(',', ':'))}"
        for name, value in fields.items()
    )
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def merged_evaluations(own: dict[str, Any], other: dict[str, Any], numbers: str) -> dict[str, Any]:
    """`own`, with the sets that only `other` has, and the entries under `numbers` that it lacks."""
    merged = other | own
    for name in own.keys() & other.keys():
        if theirs := other[name].get(numbers):
            merged[name] = own[name] | {numbers: theirs | own[name].get(numbers, {})}
    return merged


def published_benchmark(suite: str) -> dict[str, Any]:
    """The record of a benchmark suite that ships with the package; empty if there is none."""
    path = PUBLISHED / "benchmarks" / f"{suite}.json"
    return read_json(path) if path.exists() else {}
