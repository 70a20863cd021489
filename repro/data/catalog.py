"""A data set with a profile's settings: its training rows, its splits and its evaluation sets."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

from repro.core.code import code_digest
from repro.core.errors import InputError, unknown
from repro.core.hashing import digest
from repro.core.settings import Between, Rows, coerce_fields
from repro.data import datasets as datasets  # importing it registers them
from repro.data.dataset import DATASETS as DATASETS
from repro.data.dataset import Dataset, Edition, all_set_names, dataset_named, source_of
from repro.data.forms import FORMS, Form, inputs_digest
from repro.data.own import require_known_labels
from repro.data.parts import TRAINING_NORMALISATION as TRAINING_NORMALISATION
from repro.data.parts import EvalSet as EvalSet
from repro.data.shifts import SHIFTS, Shift, shift_in


@functools.lru_cache(maxsize=1024)
def _shifted_digest(part: EvalSet, code: str) -> str:
    """The digest of a set's shifted inputs. Making it finds the shift's faults before training."""
    return inputs_digest(FORMS[part.source.form].shifted(part))


@dataclass(frozen=True)
class DataSpec:
    """A profile's `data` table. Validation and test rows are disjoint, and held out."""

    name: str
    source: str = "official"
    train_rows: Rows = 60_000
    validation_rows: Rows = 2_000
    test_rows: Rows = 8_000
    ood_rows: Rows | None = None
    ood: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    max_tokens: Annotated[int, Between(3, 512)] = 300
    bootstrap: Annotated[int, Between(0, 10_000)] = 0

    def __post_init__(self) -> None:
        coerce_fields(self, "data")
        for field in ("ood", "optional"):  # a set that is named twice counts once
            names = dict.fromkeys(name.lower() for name in getattr(self, field))
            object.__setattr__(self, field, tuple(names))
        object.__setattr__(self, "source", self.source.strip().lower())
        if self.source not in self.dataset.editions:
            raise unknown(f"source of {self.name}", self.source, self.dataset.editions)
        for part in (self.train, self.test, self.validation):
            if part.stop is not None and part.stop > part.source.rows:
                raise InputError(
                    f"{part.source.name} has {part.source.rows:,} rows, and the data settings ask "
                    f"for {part.stop:,}. Lower train_rows, validation_rows or test_rows."
                )
        if 0 < self.train.start < self.validation_rows + self.test_rows:
            raise InputError(
                f"Validation and test rows must number {self.train.start:,} or fewer together."
            )
        for name in self.ood:
            self.eval_set(name)
        for name in set(self.optional) - all_set_names() - SHIFTS.keys() if self.optional else ():
            raise unknown("optional evaluation set", name, all_set_names())

    @cached_property
    def dataset(self) -> Dataset:
        """The `Dataset` that was registered under this name when the spec was made."""
        return dataset_named(self.name)

    @property
    def edition(self) -> Edition:
        return self.dataset.editions[self.source]

    @property
    def form(self) -> Form:
        return FORMS[source_of(self.edition.train).form]

    @property
    def classes(self) -> int:
        return self.dataset.classes

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.train.source.shape

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one row as a network receives it."""
        return self.form.input_shape(self.train.source)

    @property
    def augments(self) -> bool:
        return self.dataset.augments

    @property
    def default_model(self) -> str:
        return self.dataset.model

    @property
    def title(self) -> str:
        return self.dataset.title + self.edition.suffix

    @property
    def rows_in_words(self) -> str:
        """A sentence on how the rows of a user's data set were split; empty for a built-in one."""
        if self.dataset.is_built_in:
            return ""
        origin = "" if self.edition.validation else " (taken from the test set that was given)"
        return (
            f"Rows: {self.train_rows:,} for training, {self.validation_rows:,} for validation"
            f"{origin} and {self.test_rows:,} for the test."
        )

    @cached_property
    def train(self) -> EvalSet:
        return EvalSet(
            "train",
            source_of(self.edition.train),
            "train",
            start=self.edition.train_start,
            stop=self.edition.train_start + self.train_rows,
            normalisation=self.dataset.normalisation,
            max_tokens=0 if self.form.unread == "max_tokens" else self.max_tokens,
        )

    def _held_out(self, role: Literal["validation", "test"], start: int, rows: int) -> EvalSet:
        source = source_of(getattr(self.edition, role) or self.edition.test)
        return replace(
            self.train, name=role, role=role, source=source, start=start, stop=start + rows
        )

    @cached_property
    def validation(self) -> EvalSet:
        return self._held_out("validation", 0, self.validation_rows)

    @cached_property
    def test(self) -> EvalSet:
        start = 0 if self.edition.validation else self.validation_rows
        return self._held_out("test", start, self.test_rows)

    @cached_property
    def fit_identity(self) -> str:
        """A digest of all the data that a fit can read, which excludes the test and OOD sets."""
        return digest(self.name, self.train.identity, self.validation.identity)

    def eval_set(self, name: str | EvalSet) -> EvalSet:
        """Find a set: `test`, `train`, an OOD set, `OOD_trainnorm`, a shift, or a user's images."""
        if isinstance(name, EvalSet):
            if name.name in self.ood or not (own := self.form.fitted(name, self.train)):
                raise InputError(f"{self.title} cannot take images named {name.name!r}.")
            require_known_labels(own, self.classes)
            return own
        name = str(name).lower()
        if name == "test":
            return self.test
        if name == "train":  # scored without augmentation
            return replace(self.train, role="shift") if self.augments else self.train
        known = self.edition.ood
        if name not in known and (shifted := shift_in(name)):
            return self._shifted(name, *shifted)
        plain = name if name in known else name.removesuffix(TRAINING_NORMALISATION)
        if plain not in known:
            raise unknown(f"evaluation set for {self.title}", name, ["test", *known])
        source, normalisation, transposed = known[plain]
        if source is None:
            return replace(self.test, name=name, role="ood", transposed=transposed)
        if (shape := source_of(source).shape) != self.train.source.shape:
            raise InputError(
                f"The rows of {name} have the shape {shape}, and those of {self.title} have "
                f"{self.train.source.shape}. Give an OOD set of the same shape."
            )
        return EvalSet(
            name,
            source_of(source),
            "ood",
            stop=self.ood_rows,
            normalisation=normalisation if plain == name else self.train.normalisation,
            transposed=transposed,
            max_tokens=self.train.max_tokens,
        )

    def eval_sets(self, names: Iterable[str | EvalSet]) -> tuple[EvalSet, ...]:
        """The evaluation sets of these names, each once. A shift's name gives all of its levels."""
        parts: list[EvalSet] = []
        for name in names:
            if isinstance(name, str) and name.lower() in SHIFTS.keys() - self.edition.ood:
                parts += (self.eval_set(f"{name}_{x}") for x in SHIFTS[name.lower()].levels)
            else:
                parts.append(self.eval_set(name))
        return tuple(dict.fromkeys(parts))

    def _shifted(self, name: str, shift: Shift, level: float) -> EvalSet:
        if shift.only_on not in ("", self.name):
            raise InputError(f"{name} is made for {DATASETS[shift.only_on]} alone.")
        if self.test.source.form == "texts":
            raise InputError(f"{self.title} holds texts, and {name} changes only numbers.")
        fields = shift.fields(shift.checked(level)) if shift.fields else {}
        part = replace(self.test, name=name, shift=shift, level=shift.checked(level), **fields)
        part = replace(part, role="shift" if shift.labelled else "ood")
        if shift.is_built_in and self.dataset.is_built_in:
            return part
        return replace(part, shifted_digest=_shifted_digest(part, code_digest(shift.change)))

    def is_optional(self, eval_set: EvalSet) -> bool:
        name = eval_set.shift.name if eval_set.shift else eval_set.name
        return name.removesuffix(TRAINING_NORMALISATION) in self.optional

    def evaluation_id(self, eval_set: EvalSet) -> str:
        """The key of a set's scores in a record. It covers the test rows, which AUROC needs too."""
        rows = _rows_digest(eval_set.identity, self.test.identity, self.bootstrap)
        return f"{eval_set.name}@{rows}"


@functools.lru_cache(maxsize=4096)
def _rows_digest(identity: str, test_identity: str, resamples: int) -> str:
    return digest(identity, test_identity, resamples)[:8]
