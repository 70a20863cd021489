import base64
import io
import itertools

from PIL import Image

import repro
from repro import report
from repro.chapters.which_laplace import CHOICES, laplace_choices
from repro.report.figures.canvas import panels
from repro.report.figures.phone import for_a_phone


def test_the_names_of_many_rows_do_not_overlap_on_a_phone():
    results = repro.Study("evidence", read_only=True).experiment("which_laplace")
    wide = laplace_choices(results)
    figure = for_a_phone(wide.figure)
    figure.draw_without_rendering()
    for axes in figure.axes:
        boxes = [label.get_window_extent() for label in axes.get_yticklabels()]
        assert len(boxes) == len(CHOICES)
        assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_a_name_on_two_lines_does_not_overlap_its_neighbour_on_a_phone():
    grid = panels(2, 8, sharey=True)
    grid[0].set_yticks(range(20), ["one line"] * 10 + ["two\nlines"] + ["one line"] * 9)
    figure = for_a_phone(grid[0].figure)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_a_pages_picture_is_the_one_that_save_writes_and_leaves_the_figure_as_it_was():
    shown, saved = (report.dots(repro.run("la") + repro.run("map")) for _ in range(2))
    before = shown.figure.dpi, shown.figure.canvas
    on_the_page = io.BytesIO(base64.b64decode(shown._repr_mimebundle_()["image/png"]))
    saved.save(in_a_file := io.BytesIO())
    assert Image.open(on_the_page).tobytes() == Image.open(in_a_file).tobytes()
    assert (shown.figure.dpi, shown.figure.canvas) == before
