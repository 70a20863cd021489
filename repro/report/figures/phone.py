"""A second layout of a figure for a narrow screen, in which its labels keep their size."""

from __future__ import annotations

import copy
import math
import textwrap
from typing import Any

WIDTH = 4.0
CHARACTERS = 48  # the characters that fit across the narrow figure
TALLEST_PANEL = 2.8  # in inches, unless a panel's row labels need more
LINE_HEIGHT, PANEL_MARGIN = 0.18, 0.8


def legend_columns(labels: list[str], most: int, characters: int) -> int:
    """The fewest legend columns that fill the rows needed, so that no entry hangs alone."""
    fitting = max(1, min(most, characters // (max(map(len, labels), default=0) + 6)))
    return math.ceil(len(labels) / math.ceil(len(labels) / fitting)) if labels else 1


def for_a_phone(original: Any, columns: int | None = None) -> Any:
    """A narrow copy of a figure, with its panels stacked, or two abreast if there are many."""
    figure = copy.deepcopy(original)
    grid = [a for a in figure.axes if a.get_visible() and a.get_label() != "<colorbar>"]
    height = figure.get_figheight()
    if grid and all(axes.get_subplotspec() for axes in grid):
        were_rows, were_columns = grid[0].get_subplotspec().get_geometry()[:2]
        columns = min(were_columns, columns or (1 if len(grid) <= 4 else 2))
        if columns < were_columns:
            rows = -(-len(grid) // columns)
            heights = [label.get_text().count("\n") + 1 for label in grid[0].get_yticklabels()]
            lines = len(heights) * max(heights, default=0)  # the labels are evenly spaced
            tallest = max(TALLEST_PANEL, lines * LINE_HEIGHT + PANEL_MARGIN)
            height = rows * min(height / were_rows, tallest) + 0.3
            _regrid(grid, figure.add_gridspec(rows, columns))
        elif columns > 1:  # they stay abreast, so they must shrink in height too
            height = height * WIDTH / figure.get_figwidth() + 0.5
    for axes in grid:
        for text in (axes.title, axes.xaxis.label):
            _wrap(text, (CHARACTERS - 10) // (columns or 1))
    for text in figure.texts:
        _wrap(text, CHARACTERS - 8)
    figure.set_size_inches(WIDTH, height + _narrow_legends(figure))
    return figure


def _wrap(text: Any, width: int) -> None:
    lines = text.get_text().splitlines()
    text.set_text("\n".join(textwrap.fill(line, width, break_long_words=False) for line in lines))


def _regrid(grid: list[Any], places: Any) -> None:
    label = grid[0].get_ylabel()
    for index, axes in enumerate(grid):
        axes.set_subplotspec(places[index])
        axes.tick_params(labelbottom=True)
        if index and axes.get_shared_y_axes().joined(axes, grid[0]):
            is_first = index % places.ncols == 0
            axes.tick_params(labelleft=is_first)
            axes.set_ylabel(label if is_first else "", visible=True)


def _narrow_legends(figure: Any) -> float:
    """Lay out a figure's legends for a phone, and return the height that they need, in inches."""
    handles: dict[str, Any] = {}
    for axes in reversed(figure.axes):
        handles |= dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    lines = 0
    for old in list(figure.legends):
        labels = [text.get_text() for text in old.texts]
        marks = [handles.get(n, own) for n, own in zip(labels, old.legend_handles, strict=True)]
        figure.legends.remove(old)
        columns = legend_columns(labels, 4, CHARACTERS)
        labels = [textwrap.fill(label, CHARACTERS - 4) for label in labels]
        figure.legend(marks, labels, loc="outside lower center", ncols=columns, frameon=False)
        lines += -(-len(labels) // columns)
    return 0.15 * lines
