"""Turn the description of a set into its rows on a device."""

from __future__ import annotations

import copy
import functools
from pathlib import Path
from typing import Any

from repro.core.lazy import np, torch
from repro.data import comments
from repro.data.catalog import DataSpec, EvalSet
from repro.data.images import read_images
from repro.data.layouts import layouts
from repro.data.locate import download_folder, existing, user_folder
from repro.data.own import read_own_images, require_unchanged
from repro.data.pretrained import model_location
from repro.data.sources import Source
from repro.data.splits import Split, TextSplit


def whereabouts(source: Source) -> Path | None:
    """Where the source lies on this machine, without reading or downloading it."""
    places: Any = layouts(source) if source.shape else comments.layouts(source)
    return next((path for path, _ in existing(source, places)), None)


def read_source(source: Source) -> Any:
    """The checked rows, downloaded if need be, and read once per process."""
    return _read_source(source, user_folder(), download_folder())


@functools.lru_cache(maxsize=12)
def _read_source(source: Source, *folders: Path) -> Any:
    return read_images(source) if source.shape else comments.read_comments(source)


@functools.lru_cache(maxsize=6)
def _encoded(part: EvalSet, *places: object) -> Any:
    return comments.encode(read_source(part.source), part)


def load_split(data: DataSpec, part: EvalSet, device: torch.device | str = "cpu") -> Split:
    """The caller's own copy of the rows. Comments are tokenised once per process."""
    if data.is_text:
        encoded = _encoded(part, user_folder(), download_folder(), model_location())
        tokens, labels = (tensor.to(device, copy=True) for tensor in encoded[:2])
        return TextSplit(part, tokens, labels, groups=copy.deepcopy(encoded[2]))
    if part.path:
        images = read_own_images(Path(part.path), data.image_shape)
        require_unchanged(part)
        classes = np.zeros(len(images), np.int64)
    else:
        images, classes = read_source(part.source)
    rows = slice(part.start, part.stop)
    pixels = torch.from_numpy(images[rows])
    if part.transposed:
        pixels = pixels.transpose(1, 2).contiguous()
    if part.rotation:
        pixels = rotate(pixels, part.rotation)
    augments = data.augments and part.role == "train"
    labels = torch.from_numpy(classes[rows])
    return Split(part, pixels.to(device, copy=True), labels.to(device, copy=True), augments)


def rotate(pixels: torch.Tensor, degrees: int) -> torch.Tensor:
    """Pillow's counter-clockwise, nearest-neighbour rotation, as the released code uses it.

    It moves every image's pixels alike, so one image of pixel numbers gives the whole map.
    """
    from PIL import Image

    _, height, width, _ = pixels.shape
    numbers = np.arange(1, height * width + 1, dtype=np.int32).reshape(height, width)
    origins = torch.from_numpy(np.array(Image.fromarray(numbers).rotate(degrees))).view(-1)
    with_black = torch.nn.functional.pad(pixels.flatten(1, 2), (0, 0, 1, 0))
    return with_black.index_select(1, origins).view(pixels.shape)
