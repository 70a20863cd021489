"""Rows held on the device as tensors, and cut into batches there."""

from __future__ import annotations

import copy
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

from repro.core.errors import InputError
from repro.core.lazy import torch
from repro.data.parts import EvalSet, HiddenSet

CROP_PADDING = 4
CPU_BATCH, GPU_BATCH = 128, 2048  # for inference
BATCHES_PER_BUCKET = 50
TOKENS_PER_INFERENCE_BATCH = 2048
STREAMED_BATCH = 128  # on a GPU too: the rows may be large
GPU_LENGTH_STEP = 32  # a GPU prepares its kernels anew for each shape


class HiddenLabels:
    """A placeholder for the labels of the rows that a method predicts, with only their number."""

    def __init__(self, rows: int) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, rows: object) -> HiddenLabels:
        if not isinstance(rows, slice):
            self._refuse()
        return HiddenLabels(len(range(self._rows)[rows]))

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    @classmethod
    def _refuse(cls, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "A method cannot read the labels of the rows that it predicts. Learn from "
            "run.train.labels and run.validation.labels in fit, and use len(split) for the size."
        )

    __torch_function__ = __array__ = __iter__ = __eq__ = __ne__ = __setitem__ = _refuse
    __hash__ = None  # type: ignore[assignment]


@dataclass
class Split:
    """Images of one set. `values` holds pixels from 0 to 255, as N×H×W×C."""

    description: EvalSet
    values: torch.Tensor
    labels: torch.Tensor
    augments: bool = False
    groups: dict[str, torch.Tensor] = field(default_factory=dict)

    has_fixed_shape = True

    def __post_init__(self) -> None:
        mean, std = (torch.tensor(part) for part in self.description.normalisation)
        std = std / self.description.scale
        self._scale, self._shift = (1 / (255 * std)).to(self.device), (-mean / std).to(self.device)
        self._is_centred = bool(mean.any())

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def name(self) -> str:
        if isinstance(self.description, HiddenSet):
            raise InputError("A method cannot ask which set it predicts. Treat all sets alike.")
        return self.description.name

    @property
    def device(self) -> torch.device:
        return self.values.device

    def hidden(self) -> Split:
        """A copy of the split with nothing that tells its labels or which set it is."""
        hidden, content = copy.copy(self), self.description.source.content
        inputs = content and types.SimpleNamespace(take=lambda rows: content.take(rows))
        hidden.description = HiddenSet.of(self.description.revealed(), len(self), inputs)
        hidden.labels, hidden.groups = HiddenLabels(len(self)), {}  # type: ignore[assignment]
        return hidden

    def name_of_row(self, row: int) -> str:
        """A row's name for an error: its set, and its place in the set as the user gave it."""
        part = self.description.revealed()
        if given := part.source.content:
            return f"row {int(given.order[part.start + row])} (from 0) of {given.what}"
        return f"row {row} (from 0) of the set {part.name}"

    def on_device(self, rows: torch.Tensor) -> torch.Tensor:
        """Move row numbers to the split's device, without waiting for a GPU's queued work."""
        return rows.to(self.device, non_blocking=self.device.type == "cuda")

    def labels_of(self, rows: torch.Tensor) -> torch.Tensor:
        return self.labels[self.on_device(rows)]

    def inputs(self, rows: torch.Tensor, augment: bool = False) -> torch.Tensor:
        """The network's input for these rows: N×C×H×W floats, laid out channels last."""
        pixels = self.values.index_select(0, rows)
        if augment and self.augments:
            pixels = flip_and_crop(pixels)
        scaled = pixels.float().mul_(self._scale)
        images = (scaled.add_(self._shift) if self._is_centred else scaled).permute(0, 3, 1, 2)
        return images.contiguous() if self.device.type == "mps" else images  # see `layout_for`

    def augmented_once(self) -> Split:
        """The rows under one draw of their augmentation, made on the CPU so that devices agree."""
        if not self.augments:
            return self
        pixels = self.values.cpu()
        drawn = torch.empty_like(pixels)
        for rows in without_a_lone_row(torch.arange(len(self)).split(CPU_BATCH)):
            drawn[rows] = flip_and_crop(pixels[rows])
        return replace(self, values=drawn.to(self.device), augments=False)

    def has_inputs_of(self, other: Split) -> bool:
        return self.augments == other.augments and self.values.equal(other.values)

    def shuffled(self, batch_size: int) -> list[torch.Tensor]:
        """The rows of each batch of one epoch, drawn on the CPU so that devices agree."""
        return without_a_lone_row(torch.randperm(len(self)).to(self.device).split(batch_size))

    def in_order(self, batch_size: int | None = None) -> list[torch.Tensor]:
        """The rows of each batch for inference. Small batches stay in a CPU's cache."""
        size = batch_size or (CPU_BATCH if self.device.type == "cpu" else GPU_BATCH)
        return list(torch.arange(len(self), device=self.device).split(size))

    def for_inference(self, batch_size: int | None = None) -> list[torch.Tensor]:
        """The batches of `in_order`, made safe for BatchNorm in training mode."""
        return without_a_lone_row(self.in_order(batch_size))

    def batches(self, batch_size: int | None = None) -> Iterator[torch.Tensor]:
        """Yield batches of inputs in row order, in torch's contiguous layout."""
        batches = self.in_order(batch_size)
        for rows in torch.cat(batches).sort().values.split(len(batches[0])):
            yield self.inputs(rows).clone(memory_format=torch.contiguous_format)

    def first(self, count: int | None) -> Split:
        """The first `count` rows: a random subset, since rows are in the order of their hashes."""
        if count is None or count >= len(self):
            return self
        return replace(
            self,
            description=replace(self.description, stop=self.description.start + count),
            values=self.values[:count],
            labels=self.labels[:count],
            groups={name: mask[:count] for name, mask in self.groups.items()},
        )


@dataclass
class ArraySplit(Split):
    """A user's rows. `values` holds the network's inputs as they were given."""

    def inputs(self, rows: torch.Tensor, augment: bool = False) -> torch.Tensor:
        return self.values.index_select(0, rows)


@dataclass
class StreamedSplit(Split):
    """A user's rows, read batch by batch from where they are. `values` holds the row numbers.

    Rows with different numbers in `shapes` never share a batch.
    """

    shapes: torch.Tensor | None = None

    has_fixed_shape = False

    def inputs(self, rows: torch.Tensor, augment: bool = False) -> torch.Tensor:
        taken: torch.Tensor = self.description.source.content.take(self.values[rows].cpu())
        return taken.to(self.device)

    def in_order(self, batch_size: int | None = None) -> list[torch.Tensor]:
        if self.shapes is None:
            return super().in_order(batch_size or STREAMED_BATCH)
        return self._of_one_shape(self.shapes[: len(self)].argsort(stable=True), batch_size)

    def _of_one_shape(self, rows: torch.Tensor, batch_size: int | None) -> list[torch.Tensor]:
        assert self.shapes is not None
        sizes = self.shapes[rows].unique_consecutive(return_counts=True)[1].tolist()
        runs = rows.to(self.device).split(sizes)
        return [batch for run in runs for batch in run.split(batch_size or STREAMED_BATCH)]

    def for_inference(self, batch_size: int | None = None) -> list[torch.Tensor]:
        return self.in_order(batch_size)  # such rows only ever meet a network in evaluation mode

    def batches(self, batch_size: int | None = None) -> Iterator[torch.Tensor]:
        if self.shapes is None:
            return super().batches(batch_size)
        return map(self.inputs, self._of_one_shape(torch.arange(len(self)), batch_size))


@dataclass
class TextSplit(Split):
    """Comments of one set. `values` holds padded token ids.

    Each batch is cut to its longest comment, and holds comments of about one length. Rows are
    indexed on the CPU, so that finding that length does not wait for the device.
    """

    has_fixed_shape = False

    def __post_init__(self) -> None:
        self._lengths = (self.values != 0).sum(1).cpu()

    def inputs(self, rows: torch.Tensor, augment: bool = False) -> torch.Tensor:
        step = 1 if self.device.type == "cpu" else GPU_LENGTH_STEP
        length = -(-int(self._lengths[rows].max()) // step) * step
        return self.values[self.on_device(rows), :length].long()

    def shuffled(self, batch_size: int) -> list[torch.Tensor]:
        batches = [
            batch
            for bucket in torch.randperm(len(self)).split(batch_size * BATCHES_PER_BUCKET)
            for batch in bucket[self._lengths[bucket].argsort(stable=True)].split(batch_size)
        ]
        batches = without_a_lone_row(batches)
        return [batches[index] for index in torch.randperm(len(batches))]

    def in_order(self, batch_size: int | None = None) -> list[torch.Tensor]:
        tokens = TOKENS_PER_INFERENCE_BATCH * (1 if self.device.type == "cpu" else 16)
        size = batch_size or max(1, tokens // self.values.shape[1])
        return list(self._lengths.argsort(stable=True).split(size))


def without_a_lone_row(batches: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """The batches, where a last batch of one row borrows a second, since BatchNorm needs two."""
    *first, last = batches
    if first and len(last) == 1 < len(first[-1]):
        last = torch.cat([first[-1][-1:], last])
    return [*first, last]


def flip_and_crop(pixels: torch.Tensor) -> torch.Tensor:
    """Flip each image at random, and crop it at random after padding with black, in one gather."""
    count, height, width, channels = pixels.shape
    device, pad = pixels.device, CROP_PADDING
    padded = torch.nn.functional.pad(pixels, (0, 0, pad, pad, pad, pad))
    top, left = torch.randint(2 * pad + 1, (2, count, 1), device=device)
    across = torch.arange(width, device=device)
    flipped = torch.rand(count, 1, device=device) < 0.5
    columns = left + torch.where(flipped, width - 1 - across, across)
    rows = top + torch.arange(height, device=device)
    rows = rows + torch.arange(count, device=device)[:, None] * padded.shape[1]
    chosen = rows[:, :, None] * padded.shape[2] + columns[:, None, :]
    return padded.view(-1, channels).index_select(0, chosen.view(-1)).view(pixels.shape)
