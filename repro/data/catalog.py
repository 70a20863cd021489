"""What each data set is made of: its training rows, its splits and its evaluation sets."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

from repro.core.errors import InputError, unknown
from repro.core.hashing import digest
from repro.core.settings import Between, Rows, coerce_fields
from repro.data.sources import SOURCES, Source

Normalisation = tuple[tuple[float, ...], tuple[float, ...]]  # means and standard deviations

UNIT: Normalisation = ((0.0,), (1.0,))
CIFAR10: Normalisation = (
    (125.3 / 255, 123.0 / 255, 113.9 / 255),
    (63.0 / 255, 62.1 / 255, 66.7 / 255),
)
# The released code normalises no CIFAR-10 OOD set as it does the training set.
SVHN: Normalisation = ((0.4376821, 0.4437697, 0.47280442), (0.19803012, 0.20101562, 0.19703614))
CIFAR100: Normalisation = ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))

DATASETS = {"mnist": "MNIST", "cifar10": "CIFAR-10", "civilcomments": "CivilComments"}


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

    @cached_property
    def identity(self) -> str:
        preparation = self.normalisation, self.rotation, self.transposed, self.max_tokens
        return digest(self.source.identity, self.role, self.start, self.stop, preparation)


# (data set, source setting) -> the sources of training rows and of held-out rows
_ID_SOURCES = {
    ("mnist", "official"): ("mnist_train", "mnist_test"),
    ("mnist", "sample"): ("sample_train", "sample_test"),
    ("cifar10", "official"): ("cifar10_train", "cifar10_test"),
    ("civilcomments", "official"): ("civilcomments",) * 2,
    ("civilcomments", "five_groups"): ("civilcomments_five_groups",) * 2,
}
_OOD_SOURCES: dict[tuple[str, str], dict[str, tuple[str, Normalisation]]] = {
    ("mnist", "official"): {
        "emnist": ("emnist_letters_test", UNIT),
        "emnist_upright": ("emnist_letters_test", UNIT),
        "emnist_digits": ("emnist_digits_test", UNIT),
        "fmnist": ("fmnist_test", UNIT),
        "kmnist": ("kmnist_test", UNIT),
    },
    ("mnist", "sample"): {"fmnist": ("sample_fmnist", UNIT)},
    ("cifar10", "official"): {
        "svhn": ("svhn_test", SVHN),
        "svhn_recrop": ("svhn_recrop", SVHN),
        "svhn_test_recrop": ("svhn_test_recrop", SVHN),
        "lsun": ("lsun_test", UNIT),
        "cifar100": ("cifar100_test", CIFAR100),
    },
}
TRAINING_NORMALISATION = "_trainnorm"
EMNIST_LETTERS, TRANSPOSED_TEST = "emnist", "mnist_transposed"
FIVE_IDENTITIES = ("LGBTQ", "muslim", "other_religions", "black", "white")
IDENTITIES = ("male", "female", "christian", *FIVE_IDENTITIES)
EVAL_SET_NAMES = {"test", "train", TRANSPOSED_TEST, *map(str.lower, IDENTITIES)} | {
    name + end for sets in _OOD_SOURCES.values() for name in sets for end in ("", "_trainnorm")
}
HELD_OUT_COMMENTS = 10_000  # the subset is one file, cut by text_id: training rows follow these


@dataclass(frozen=True)
class DataSpec:
    """A profile's `data` table. Validation and test rows are disjoint, and held out."""

    name: str
    source: Literal["official", "sample", "five_groups"] = "official"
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
        if self.name not in DATASETS:
            raise unknown("data set", self.name, DATASETS)
        if (self.name, self.source) not in _ID_SOURCES:
            sources = [source for name, source in _ID_SOURCES if name == self.name]
            raise unknown(f"source of {self.name}", self.source, sources)
        for part in (self.train, self.test):
            if part.stop is not None and part.stop > part.source.rows:
                raise InputError(
                    f"{part.source.name} has {part.source.rows:,} rows, and the data settings ask "
                    f"for {part.stop:,}. Lower train_rows, validation_rows or test_rows."
                )
        if self.source == "five_groups" and self.test.stop > self.train.start:  # type: ignore[operator]
            raise InputError(
                f"Validation and test rows must number {HELD_OUT_COMMENTS:,} or fewer together."
            )
        for name in self.ood:
            self.eval_set(name)
        for name in set(self.optional) - EVAL_SET_NAMES:
            raise unknown("optional evaluation set", name, EVAL_SET_NAMES)

    @property
    def is_text(self) -> bool:
        return self.name == "civilcomments"

    @property
    def classes(self) -> int:
        return 2 if self.is_text else 10

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.train.source.shape

    @property
    def augments(self) -> bool:
        return self.name == "cifar10"

    @property
    def default_model(self) -> str:
        return {"mnist": "lenet", "cifar10": "wrn-16-4", "civilcomments": "distilbert"}[self.name]

    @property
    def title(self) -> str:
        parts = {"official": "", "sample": " sample", "five_groups": " five-identity subset"}
        return DATASETS[self.name] + parts[self.source]

    @cached_property
    def train(self) -> EvalSet:
        start = HELD_OUT_COMMENTS if self.source == "five_groups" else 0
        return EvalSet(
            "train",
            SOURCES[_ID_SOURCES[self.name, self.source][0]],
            "train",
            start=start,
            stop=start + self.train_rows,
            normalisation=CIFAR10 if self.name == "cifar10" else UNIT,
            max_tokens=self.max_tokens if self.is_text else 0,
        )

    def _held_out(self, role: Literal["validation", "test"], start: int, rows: int) -> EvalSet:
        if self.is_text and self.source == "official":  # its two splits are separate
            start = 0
        source = SOURCES[_ID_SOURCES[self.name, self.source][1]]
        return replace(
            self.train, name=role, role=role, source=source, start=start, stop=start + rows
        )

    @cached_property
    def validation(self) -> EvalSet:
        return self._held_out("validation", 0, self.validation_rows)

    @cached_property
    def test(self) -> EvalSet:
        return self._held_out("test", self.validation_rows, self.test_rows)

    @cached_property
    def fit_identity(self) -> str:
        """All that a fit can read. Test and OOD sets are no part of it."""
        return digest(self.name, self.train.identity, self.validation.identity)

    def eval_set(self, name: str | EvalSet) -> EvalSet:
        """`test`, `train`, an OOD set, `OOD_trainnorm`, `rotated_DEGREES` or a user's images."""
        if isinstance(name, EvalSet):
            if self.is_text or name.name in self.ood:
                raise InputError(f"{self.title} cannot take images named {name.name!r}.")
            return replace(name, normalisation=self.train.normalisation)
        name = str(name).lower()
        if name == "test":
            return self.test
        if name == "train":  # scored without augmentation
            return replace(self.train, role="shift") if self.augments else self.train
        if (turn := re.fullmatch(r"rotated_(\d+)", name)) and not self.is_text:
            return replace(self.test, name=name, role="shift", rotation=int(turn[1]))
        own = [TRANSPOSED_TEST] if self.name == "mnist" else []
        if name in own:  # like the paper's EMNIST digits, but made of MNIST's test rows
            return replace(self.test, name=name, role="ood", transposed=True)
        known = _OOD_SOURCES.get((self.name, self.source), {})
        plain = name.removesuffix(TRAINING_NORMALISATION)
        if plain not in known:
            raise unknown(f"evaluation set for {self.title}", name, ["test", *known, *own])
        source, normalisation = known[plain]
        return EvalSet(
            name,
            SOURCES[source],
            "ood",
            stop=self.ood_rows,
            normalisation=normalisation if plain == name else self.train.normalisation,
            # EMNIST is stored transposed, and the paper leaves it so.
            transposed=plain == "emnist_upright",
        )

    def is_optional(self, eval_set: EvalSet) -> bool:
        return eval_set.name.removesuffix(TRAINING_NORMALISATION) in self.optional

    def evaluation_id(self, eval_set: EvalSet) -> str:
        """Where a record keeps this set's scores. AUROC depends on the test rows too."""
        return (
            f"{eval_set.name}@{digest(eval_set.identity, self.test.identity, self.bootstrap)[:8]}"
        )
