"""Pictures of the data, from the bundled sample."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from repro.core.lazy import torch
from repro.data.load import load_split, read_source
from repro.data.sources import SOURCES
from repro.report.figures.canvas import Figure, panels, styled
from repro.runs.study import Study


def _show(axes: Any, image: Any, title: str) -> None:
    axes.imshow(image, cmap="gray_r")
    axes.set_title(title, fontsize="medium")
    axes.set_axis_off()


@styled
def rotated_digits(digits: tuple[int, ...] = (3, 6, 8)) -> Figure:
    """Some digits at every other angle of the shift experiment."""
    images, labels = read_source(SOURCES["sample_test"])
    chosen = [Image.fromarray(images[labels == digit][0, :, :, 0]) for digit in digits]
    angles = range(0, 181, 30)
    grid = panels(len(angles), 0.4 + 0.6 * len(digits))
    for axes, angle in zip(grid, angles, strict=True):
        _show(axes, np.vstack([np.asarray(image.rotate(angle)) for image in chosen]), f"{angle}°")
    alt = "Handwritten digits, turned anticlockwise in steps of 30 degrees."
    caption = "MNIST digits from the bundled sample."
    return Figure(grid[0].figure, alt, caption, phone_columns=len(angles))


@styled
def confident_mistakes(study: Study, count: int = 8) -> Figure:
    """The clothes in which the first published LeNet is surest that it sees a digit."""
    from repro.runs.stored_run import StoredRun
    from repro.training.inference import apply

    published, sample = study.published("mnist"), Study("quick").data("mnist")
    spec = published.run("map").first.spec
    network = StoredRun(spec, torch.device("cpu"), published.store).network()
    clothes = sample.eval_set("fmnist")
    confidence, digit = apply(network, load_split(sample, clothes)).softmax(1).max(1)
    images, grid = read_source(clothes.source)[0], panels(count, 1.4)
    for axes, row in zip(grid, confidence.topk(count).indices.tolist(), strict=True):
        _show(axes, images[row, :, :, 0], f"“{digit[row]}”\n{confidence[row]:.1%}")
    return Figure(
        grid[0].figure,
        "Pictures of clothes, each under the digit that a network takes it for.",
        f"The {count} most confident answers among the {len(confidence):,} bundled Fashion-MNIST "
        f"images, from the published MAP network of seed {spec.seed}, whatever the profile.",
        phone_columns=4,
    )
