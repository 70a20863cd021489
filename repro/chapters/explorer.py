"""Interactive charts that need no server and no network: Altair, with its scripts inlined."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import os
from collections.abc import Iterator
from typing import Any

import altair as alt
import torch

from repro.course import toy
from repro.course.toy.problem import REACH
from repro.posterior.curvature import Structure, fit_spectrum, logit_variances
from repro.posterior.links import probit
from repro.report.export import Captioned, caption_html
from repro.report.facts import Facts
from repro.report.figures.calibration import confidence_shares, reliability_points
from repro.report.figures.canvas import colour
from repro.report.prose import data_and_network, protocol
from repro.report.tables import estimate
from repro.runs.results import OOD_MEAN, Results
from repro.runs.vocabulary import label_of, metric_name, set_name

SIDE = 250  # fits a phone
CELLS = 31
STRUCTURE_NAMES: dict[Structure, str] = {"kron": "Kronecker", "diag": "diagonal", "full": "full"}
NOTHING = "nothing"

# After Back, a browser would restore the menus and not the chart, so we restore both ourselves.
_EMBED = """async (id, name, spec) => {
  const {view} = await vegaEmbed("#" + id, spec, {actions: false, renderer: "svg"});
  const chart = document.getElementById(id);
  for (const control of chart.querySelectorAll("select, input")) {
    control.autocomplete = "off";
    const saved = history.state?.[name + control.name];
    if (saved !== undefined) view.signal(control.name, saved);
    view.addSignalListener(control.name, (signal, value) =>
      history.replaceState({...history.state, [name + signal]: value}, ""));
  }
  await view.runAsync();
  // A tap moves no pointer, so it would show no tooltip.
  chart.addEventListener("click", tap => tap.target.dispatchEvent(new PointerEvent(
    "pointermove", {bubbles: true, clientX: tap.clientX, clientY: tap.clientY})));
}"""


@functools.cache
def _vega() -> str:
    import vl_convert

    return vl_convert.javascript_bundle(None)  # type: ignore[arg-type]


@dataclasses.dataclass(repr=False)
class Explorer(Captioned):
    """A captioned interactive chart. Its `chart` is Altair's, for changes of your own."""

    chart: Any
    name: str
    caption: str

    def __repr__(self) -> str:
        return f"<Explorer: {self.caption}>"

    def _repr_html_(self) -> str:
        element = f"repro-{self.name}-{os.urandom(4).hex()}"
        spec = json.dumps(self.chart.to_dict()).replace("<", "\\u003c")  # no </script> in a name
        return (
            f'<figure class="repro-explorer repro-{self.name} mathjax_ignore">'
            f'<div id="{element}"></div>'
            f'<figcaption class="repro-caption">{caption_html("Figure", self.caption)}'
            "</figcaption></figure>"
            f"<script>(function () {{{_vega()}\n}})();"
            f'({_EMBED})("{element}", "repro-{self.name}", {spec});</script>'
        )


def _choice(name: str, label: str, options: list[str]) -> Any:
    return alt.param(
        name=name, value=options[0], bind=alt.binding_select(options=options, name=label)
    )


def table1_on_each_network(facts: Facts) -> list[Results]:
    """Table 1's runs on each data set and network, in the order in which the ledger tries them."""
    study = facts.study
    return [
        runs
        for dataset in study.datasets
        if (listed := study.profile.experiments(dataset).get("table1"))
        for records in facts.judged.evidence.networks(dataset)[0]
        if (runs := records.select(*study.profile.runs(dataset, listed)))
    ]


def explore_results(*parts: Results) -> Explorer:
    """An interactive chart of two methods' numbers, histograms and reliability on an OOD set."""
    rows = [row for results in parts for part in results.by_dataset() for row in _explored(part)]
    methods, pairs = ([*dict.fromkeys(row[key] for row in rows)] for key in ("method", "pair"))
    choices = [
        _choice("method", "Method ", methods or [NOTHING]),
        _choice("other", "against (dashed) ", [NOTHING, *methods]),
        _choice("pair", "OOD set ", pairs or [NOTHING]),
    ]
    chosen = (
        alt.Chart(alt.Data(values=rows))
        .transform_filter("(datum.method == method || datum.method == other) && datum.pair == pair")
        .transform_calculate(place="datum.method == method ? 0 : 1")
    )
    per_cent, own_colour = alt.Scale(domain=[0, 100]), alt.Color("colour:N", scale=None)
    dashes = alt.StrokeDash(
        "place:O", scale=alt.Scale(domain=[0, 1], range=[[1, 0], [5, 3]]), legend=None
    )

    def lines(title: str, x: str, y: str, y_title: str, **style: Any) -> Any:
        return (
            chosen.transform_flatten([x, y])
            .mark_line(point={"size": 45}, **style)
            .encode(
                x=alt.X(f"{x}:Q", title="confidence (%)", scale=per_cent),
                y=alt.Y(f"{y}:Q", title=y_title),
                color=own_colour,
                strokeDash=dashes,
                tooltip=["method:N", alt.Tooltip(f"{y}:Q", title=y_title)],
            )
            .properties(title=title, width=SIDE, height=SIDE * 0.6)
        )

    numbers = (
        chosen.mark_text(align="left", baseline="top", x=0, fontSize=12)
        .encode(text="numbers:N", y=alt.Y("place:Q", axis=None, scale=alt.Scale(domain=[2, 0])))
        .properties(width=SIDE, height=130, view={"stroke": None})
    )
    diagonal = alt.Chart(alt.Data(values=[{"confidence": v, "accuracy": v} for v in (0, 100)]))
    charts = alt.vconcat(
        numbers,
        lines("On the OOD set", "bin", "ood", "share of rows (%)", interpolate="step"),
        lines("On the test set", "bin", "test", "share of rows (%)", interpolate="step"),
        lines("Reliability on the test set", "confidence", "accuracy", "accuracy (%)")
        + diagonal.mark_line(color="black", strokeWidth=1).encode(x="confidence:Q", y="accuracy:Q"),
    )
    lead = "Numbers are mean ± standard error over seeds, as in the tables."
    caption = " ".join([lead, *map(protocol, parts)])
    return Explorer(charts.add_params(*choices), "results", caption)


def _explored(part: Results) -> Iterator[dict[str, Any]]:
    """Yield the chart's data for each method on each OOD set of a data set, and on their mean."""
    data = part.first.spec.data
    sets = [] if data.dataset.groups else part.ood_sets(data.name)
    for run, name in itertools.product(part.by_run(), [OOD_MEAN, *sets] if len(sets) > 1 else sets):
        shares = {
            key: confidence_shares(run, names).round(2).tolist()
            for key, names in (("test", ["test"]), ("ood", part.sets_behind(name, data.name)))
        }
        columns = ("confidence", name), ("auroc", name), ("confidence", "test")
        label = "all OOD sets" if name == OOD_MEAN else set_name(name)
        yield {
            "method": label_of(run.first),
            "pair": f"{data_and_network(part)}: {label}",
            "colour": colour(run.first.spec.method.name),
            "numbers": [label_of(run.first)]
            + [
                f"{metric_name(*column, unit=True)}: {estimate(part, run.first.run, *column)}"
                for column in columns
            ],
            "bin": [100 * (n + 0.5) / len(shares["test"]) for n in range(len(shares["test"]))],
            **shares,
            **{k: v.round(2).tolist() for k, v in reliability_points(run, "test").items()},
        }


def _toy_confidence(structure: Structure, where: torch.Tensor, priors: torch.Tensor) -> Any:
    """Last-layer Laplace's confidence on the toy problem, for each prior precision and point."""
    network: Any = toy.trained().network().requires_grad_(False)
    batch = network[:-1](toy.points), network(toy.points), toy.labels
    spectrum = fit_spectrum(structure, "ggn", [batch])
    return probit(network(where), logit_variances(spectrum, network[:-1](where), priors)).amax(-1)


def explore_prior() -> Explorer:
    """An interactive map of the toy problem's confidence, by prior precision and structure."""
    exponents = torch.arange(-3, 3.5, 0.5, dtype=torch.float64)
    step, ticks = 2 * REACH / CELLS, torch.arange(CELLS, dtype=torch.float64)
    where = (torch.cartesian_prod(ticks, ticks) + 0.5) * step - REACH
    surfaces = [
        {"structure": STRUCTURE_NAMES[structure], "exponent": exponent, "confidence": surface}
        for structure in STRUCTURE_NAMES
        for exponent, surface in zip(
            exponents.tolist(),
            (100 * _toy_confidence(structure, where, 10**exponents)).round().int().tolist(),
            strict=True,
        )
    ]
    slider = alt.binding_range(min=-3, max=3, step=0.5, name="log₁₀ prior precision ")
    controls = [
        _choice("structure", "Hessian ", list(STRUCTURE_NAMES.values())),
        alt.param(name="exponent", value=0, bind=slider),
    ]
    scale = alt.Scale(domain=[-REACH, REACH], nice=False)
    axes = {"x": alt.X("x:Q", scale=scale, title="x"), "y": alt.Y("y:Q", scale=scale, title="y")}
    shading = alt.Scale(domain=[33, 100], scheme="cividis")
    surface = (
        alt.Chart(alt.Data(values=surfaces))
        .transform_filter("datum.structure == structure && datum.exponent == exponent")
        .transform_calculate(cell=f"sequence({CELLS**2})")
        .transform_flatten(["cell", "confidence"])
        .transform_calculate(
            x=f"floor(datum.cell / {CELLS}) * {step} - {REACH}",
            y=f"datum.cell % {CELLS} * {step} - {REACH}",
        )
        .transform_calculate(x2=f"datum.x + {step * 1.05}", y2=f"datum.y + {step * 1.05}")
        .mark_rect(clip=True)
        .encode(**axes, x2="x2:Q", y2="y2:Q")
        .encode(
            color=alt.Color(
                "confidence:Q",
                scale=shading,
                title="confidence (%)",
                legend=alt.Legend(orient="bottom"),
            )
        )
    )
    rows = zip(toy.points.tolist(), toy.labels.tolist(), strict=True)
    points = (
        alt.Chart(alt.Data(values=[{"x": x, "y": y, "class": label} for (x, y), label in rows]))
        .mark_point(color="black", size=18, strokeWidth=1)
        .encode(**axes, shape=alt.Shape("class:N", legend=None))
    )
    chart = (surface + points).properties(width=SIDE, height=SIDE).add_params(*controls)
    caption = (
        "An illustration on made-up points: last-layer Laplace with the GGN and the probit link."
    )
    return Explorer(chart, "prior", caption)
