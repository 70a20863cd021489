"""What all figures share: the style, each method's colour, and how a figure shows itself."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import functools
import io
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import matplotlib as mpl
import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.ticker import LogLocator

from repro.core.errors import InputError
from repro.report import prose
from repro.report.export import Blocks, Captioned, Text, caption_html, to_html
from repro.report.figures.phone import for_a_phone, legend_columns
from repro.report.prose import NOT_IN_PROFILE, protocol
from repro.runs.result import Result
from repro.runs.results import Results

P = ParamSpec("P")
BANDS = "Bands are ± one standard error over seeds."
ERROR_BARS = "Bars are ± one standard error over seeds."

# Okabe and Ito's palette, filled out from Paul Tol's. Markers differ too, so hue is never alone.
STYLES = {
    "map": ("#777777", "o"),
    "temperature": ("#999933", "P"),
    "de": ("#009E73", "s"),
    "vb": ("#CC79A7", "D"),
    "csghmc": ("#882255", "v"),
    "swa": ("#C9A94E", "<"),
    "swag": ("#E69F00", "^"),
    "la": ("#56B4E9", "X"),
    "la_star": ("#0072B2", "*"),
    "mc_dropout": ("#D55E00", "p"),
    "leverage": ("#AA3377", "d"),
    "class_biases": ("#44AA99", "8"),
    "marglik": ("#332288", "H"),
    "subspace_la": ("#332288", ">"),
    "swag_la": ("#117733", "h"),
}
OWN_METHOD = ("#000000", "d")
DASHES = ("-", "--", ":", "-.")
WIDTH, DPI = 7.6, 130
STYLE = {
    **mpl.style.library["seaborn-v0_8-whitegrid"],  # seaborn itself takes a second to load
    "figure.constrained_layout.w_pad": 0.08,
    "figure.constrained_layout.h_pad": 0.07,
    "font.size": 10.5,
    "axes.titlesize": "medium",
    "grid.color": "#e4e4e4",
    "lines.linewidth": 1.2,
    "lines.markersize": 5,
    "font.family": "DejaVu Sans",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "ps.fonttype": 42,
    "text.parse_math": False,  # a method may be called $x$
}


def colour(method: str) -> str:
    return STYLES.get(method, OWN_METHOD)[0]


def style_of(result: Result) -> dict[str, Any]:
    method = result.spec.method.name
    return {"color": colour(method), "marker": STYLES.get(method, OWN_METHOD)[1]}


def line_styles(runs: list[Results]) -> list[dict[str, Any]]:
    """A line style for each run. A method's variants share its colour, and differ in dashes."""
    methods = [run.first.spec.method.name for run in runs]
    return [
        {**style_of(run.first), "linestyle": DASHES[methods[:index].count(methods[index]) % 4]}
        for index, run in enumerate(runs)
    ]


def panels(columns: int = 1, height: float = 3.2, rows: int = 1, **options: Any) -> Any:
    """A flat array of axes on a new figure."""
    figure = matplotlib.figure.Figure(figsize=(WIDTH, height), layout="constrained")
    return figure.subplots(rows, columns, squeeze=False, **options).ravel()


def legend(axes: Any, columns: int = 4) -> None:
    for artist in (*axes.get_children(), *axes.containers):
        # matplotlib hides a label that starts with _, as its own do. A zero-width space shows it.
        if re.match(r"_(?!(child|container|line)\d+$|nolegend_$)", str(artist.get_label())):
            artist.set_label(f"\N{ZERO WIDTH SPACE}{artist.get_label()}")
    handles, labels = axes.get_legend_handles_labels()
    columns = legend_columns(labels, columns, 105)
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def mean_curve(axes: Any, x: Any, curves: Any, label: str, **style: Any) -> None:
    """Draw the mean of several seeds' curves, in a band of one standard error."""
    mean = np.mean(curves, 0)
    axes.plot(x, mean, label=label, **style)
    if len(curves) > 1:
        error = np.std(curves, 0, ddof=1) / np.sqrt(len(curves))
        axes.fill_between(x, mean - error, mean + error, color=style["color"], alpha=0.2, lw=0)


def plain_log_ticks(axis: Any) -> None:
    """Label a logarithmic axis with plain numbers, since the book's style parses no mathematics."""
    low, high = axis.get_view_interval()
    if high / low < 300 and high < 1000:  # longer labels would collide on a phone
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(lambda value, _: f"{value:,g}".replace("-", "−"))
    axis.set_minor_formatter(lambda value, _: "")


@contextlib.contextmanager
def _as_a_picture(figure: Any) -> Iterator[FigureCanvasAgg]:
    """A canvas for the figure at the book's resolution, on white. The figure is restored after."""
    canvas, dpi, background = figure.canvas, figure.dpi, figure.get_facecolor()
    try:
        picture = FigureCanvasAgg(figure)
        figure.set(dpi=DPI, facecolor="white")
        yield picture
    finally:
        figure.set(canvas=canvas, dpi=dpi, facecolor=background)


@dataclasses.dataclass(repr=False)
class Figure(Captioned):
    """A captioned figure that shows itself in a notebook. Its `figure` is matplotlib's, to edit."""

    figure: Any
    alt: str
    caption: str = ""
    phone_columns: int | None = None  # panels abreast on a narrow screen
    spread: str = ""  # how seeds are drawn; `per_dataset` says it where a run has several

    def save(self, path: str | Path | io.BytesIO) -> None:
        """Write the figure to an image file, without its caption.

        Parameters
        ----------
        path
            A file, whose ending (such as `.png` or `.pdf`) chooses the format, or a buffer for PNG.
        """
        with mpl.rc_context(STYLE):
            self.figure.savefig(path, dpi=DPI, facecolor="white")

    def __repr__(self) -> str:
        return f"<Figure: {self.alt}>"

    def _png(self) -> str:
        # `savefig` would draw the whole figure once more, only to run the layout engine.
        with mpl.rc_context(STYLE), _as_a_picture(self.figure) as canvas:
            canvas.print_png(picture := io.BytesIO())
        return base64.b64encode(picture.getvalue()).decode()

    def _repr_html_(self) -> str:
        return self._repr_mimebundle_()["text/html"]

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if self.figure.canvas.manager:  # or the notebook would show it a second time
            from matplotlib import pyplot

            pyplot.close(self.figure)
        with mpl.rc_context(STYLE):
            narrow = dataclasses.replace(self, figure=for_a_phone(self.figure, self.phone_columns))
        png, start = self._png(), "data:image/png;base64,"
        image = (
            f'<picture><source media="(max-width: 540px)" srcset="{start}{narrow._png()}">'
            f'<img src="{start}{png}" alt="{to_html(self.alt)}"></picture>'
        )
        caption = caption_html("Figure", self.caption)
        caption = f'<figcaption class="repro-caption">{caption}</figcaption>'
        page = f'<figure class="repro-figure mathjax_ignore">{image}{caption}</figure>'
        return {"text/html": page, "image/png": png}


def styled(draw: Callable[P, Any]) -> Callable[P, Any]:
    """Make a function draw in the book's style, without changing the notebook's own style."""

    @functools.wraps(draw)
    def in_style(*arguments: P.args, **options: P.kwargs) -> Any:
        with mpl.rc_context(STYLE):
            return draw(*arguments, **options)

    return in_style


def per_dataset(
    draw: Callable[Concatenate[Results, P], Figure | None],
) -> Callable[Concatenate[Results, P], Any]:
    """Make a function draw one figure per data set, each caption ending with the protocol."""

    @functools.wraps(draw)
    def for_each(results: Results, *arguments: P.args, **options: P.kwargs) -> Any:
        figures = Blocks()
        for part in results.by_dataset():
            if figure := styled(draw)(part, *arguments, **options):
                figure.figure.suptitle(
                    textwrap.fill(prose.title(part), 70),
                    fontsize=11,
                    fontfamily=STYLE["font.family"],
                )
                spread = figure.spread if any(len(run) > 1 for run in part.by_run()) else ""
                figure.caption = " ".join(filter(None, [figure.caption, spread, protocol(part)]))
                figures.append(figure)
        nothing = Text(["These runs hold nothing for this figure." if results else NOT_IN_PROFILE])
        return figures[0] if len(figures) == 1 else figures or nothing

    return for_each  # type: ignore[return-value]  # `results` may be given by name too


THEIRS: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}


def figure(drawn: Any, caption: str, alt: str = "") -> Figure:
    """Show a matplotlib figure of your own as the book shows its figures, numbered and captioned.

    Parameters
    ----------
    drawn
        A matplotlib figure, or one of its axes.
    caption
        Plain text, which follows the figure's number.
    alt
        A description for readers who cannot see the picture. By default, the caption.
    """
    if not isinstance(drawn := getattr(drawn, "figure", None), matplotlib.figure.Figure):
        raise InputError("report.figure needs a matplotlib figure or axes, and then its caption.")
    if drawn.get_layout_engine() is None and not any(
        a.get_label() == "<colorbar>" for a in drawn.axes
    ):
        drawn.set_layout_engine("constrained")
    return Figure(drawn, alt or caption, " ".join(caption.split()))
