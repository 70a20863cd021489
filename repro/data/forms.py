"""The forms that rows come in: pictures, comments and a user's arrays. Each knows its own ways."""

from __future__ import annotations

import copy
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from repro.core.lazy import np, torch
from repro.data import comments, transforms
from repro.data.images import read_images
from repro.data.layouts import layouts
from repro.data.locate import download_folder, existing, user_folder
from repro.data.own import read_own_images, read_own_labels, require_unchanged
from repro.data.parts import EvalSet, derived_from
from repro.data.pretrained import model_location
from repro.data.sources import Source
from repro.data.splits import ArraySplit, Split, StreamedSplit, TextSplit

# A batch is as long as its longest comment, and batches hold comments of about one length.
TYPICAL_TOKENS = 96


class Form:
    unread = "max_tokens"  # the data setting that makes no difference to it

    def whereabouts(self, source: Source) -> Path | None:
        """Where the source lies on this machine, without reading or downloading it."""
        raise NotImplementedError

    def read(self, source: Source) -> Any:
        """The checked rows, downloaded if need be."""
        raise NotImplementedError

    def load(self, part: EvalSet, device: torch.device | str, augments: bool) -> Split:
        """The caller's own copy of the rows."""
        raise NotImplementedError

    def stand_in(self, part: EvalSet, rows: int, device: torch.device, augments: bool) -> Split:
        """Rows to time or try a network on, which need no download."""
        raise NotImplementedError

    def input_shape(self, source: Source) -> tuple[int, ...]:
        return source.shape

    def indices(self, part: EvalSet, rows: int) -> np.ndarray:
        """Where each row of the part stands in its source."""
        return part.start + np.arange(rows)

    def derived(self, test: EvalSet, name: str) -> EvalSet | None:
        """The set of this name that can be made from the test rows."""
        return None

    def fitted(self, images: EvalSet, train: EvalSet) -> EvalSet | None:
        """A user's images, prepared like the training rows."""
        return None


@functools.lru_cache(maxsize=12)
def _read_once(reader: Any, source: Source, *folders: Path) -> Any:
    return reader(source)


@functools.lru_cache(maxsize=6)
def _encoded(part: EvalSet, *places: object) -> Any:
    return comments.encode(Comments().read(part.source), part)


class Pictures(Form):
    def whereabouts(self, source: Source) -> Path | None:
        return next((path for path, _ in existing(source, layouts(source))), None)

    def read(self, source: Source) -> Any:
        return _read_once(read_images, source, user_folder(), download_folder())

    def load(self, part: EvalSet, device: torch.device | str, augments: bool) -> Split:
        if part.path:
            images = read_own_images(Path(part.path), part.source.shape)
            require_unchanged(part)
            given = read_own_labels(Path(part.path), len(images)) if part.has_labels else None
            classes = np.zeros(len(images), np.int64) if given is None else given
        else:
            images, classes = self.read(part.source)
        pixels, labels = (torch.from_numpy(a[part.start : part.stop]) for a in (images, classes))
        if part.transposed:
            pixels = pixels.transpose(1, 2).contiguous()
        if part.rotation:
            pixels = transforms.rotate(pixels, part.rotation)
        if part.is_noise:
            pixels = transforms.uniform_noise(pixels)
        if part.tasks:
            pixels = torch.cat([transforms.permute(pixels, t + 1) for t in range(part.tasks)])
            labels = labels.repeat(part.tasks)
        return Split(part, pixels.to(device, copy=True), labels.to(device, copy=True), augments)

    def stand_in(self, part: EvalSet, rows: int, device: torch.device, augments: bool) -> Split:
        blank = torch.zeros(rows, *part.source.shape, dtype=torch.uint8)
        labels = torch.zeros(rows, dtype=torch.int64, device=device)
        return Split(part, transforms.uniform_noise(blank).to(device), labels, augments)

    def input_shape(self, source: Source) -> tuple[int, ...]:
        height, width, channels = source.shape
        return channels, height, width

    def derived(self, test: EvalSet, name: str) -> EvalSet | None:
        return derived_from(test, name)

    def fitted(self, images: EvalSet, train: EvalSet) -> EvalSet:
        source = replace(images.source, shape=train.source.shape)
        return replace(images, source=source, normalisation=train.normalisation)


class Comments(Form):
    unread = "ood_rows"

    def whereabouts(self, source: Source) -> Path | None:
        return next((path for path, _ in existing(source, comments.layouts(source))), None)

    def read(self, source: Source) -> Any:
        return _read_once(comments.read_comments, source, user_folder(), download_folder())

    def load(self, part: EvalSet, device: torch.device | str, augments: bool) -> Split:
        encoded = _encoded(part, user_folder(), download_folder(), model_location())
        tokens, labels = (tensor.to(device, copy=True) for tensor in encoded[:2])
        return TextSplit(part, tokens, labels, groups=copy.deepcopy(encoded[2]))

    def stand_in(self, part: EvalSet, rows: int, device: torch.device, augments: bool) -> Split:
        labels = torch.zeros(rows, dtype=torch.int64, device=device)
        return TextSplit(part, labels.new_ones(rows, min(TYPICAL_TOKENS, part.max_tokens)), labels)


class Arrays(Form):
    """`source.content` is a `given.GivenRows`."""

    def whereabouts(self, source: Source) -> Path:
        return Path("(registered)")

    def read(self, source: Source) -> Any:
        return source.content

    def load(self, part: EvalSet, device: torch.device | str, augments: bool) -> Split:
        return self._split(part, part.source.content.order[part.start : part.stop], device)

    def stand_in(self, part: EvalSet, rows: int, device: torch.device, augments: bool) -> Split:
        order = part.source.content.order
        return self._split(part, order[torch.arange(rows) % len(order)], device)

    def indices(self, part: EvalSet, rows: int) -> np.ndarray:
        return np.array(part.source.content.order[part.start : part.stop].tolist())

    def _split(self, part: EvalSet, chosen: torch.Tensor, device: torch.device | str) -> Split:
        given = part.source.content
        labels = given.labels[chosen].to(device)
        if given.is_streamed:
            return StreamedSplit(part, chosen.to(device, copy=True), labels)
        return ArraySplit(part, given.take(chosen).to(device), labels)


FORMS: dict[str, Form] = {"pictures": Pictures(), "comments": Comments(), "arrays": Arrays()}
