"""Interactive charts that need no server and no network: Altair, with its scripts inlined."""

from __future__ import annotations

import dataclasses
import json
import os
from typing import Any

import altair as alt
import torch

from repro.report import toys
from repro.report.export import to_html
from repro.report.figures.calibration import confidence_shares, reliability_points
from repro.report.figures.canvas import colour
from repro.report.figures.illustrations import STRUCTURE_NAMES
from repro.report.prose import protocol
from repro.results import Results
from repro.vocabulary import set_name

SIDE = 250  # fits a phone
CELLS = 31
REACH = 6.0


@dataclasses.dataclass(repr=False)
class Explorer:
    """`chart` is Altair's, for changes of your own."""

    chart: Any
    name: str
    caption: str

    def __repr__(self) -> str:
        return f"<Explorer: {self.caption}>"

    def _repr_html_(self) -> str:
        import vl_convert

        element = f"repro-{self.name}-{os.urandom(4).hex()}"
        spec = json.dumps(self.chart.to_dict()).replace("<", "\\u003c")  # no </script> in a name
        return (
            f'<figure class="repro-explorer repro-{self.name} mathjax_ignore">'
            f'<div id="{element}"></div>'
            f'<figcaption class="repro-caption">{to_html(self.caption)}</figcaption></figure>'
            f"<script>(function () {{{vl_convert.javascript_bundle(None)}\n}})();"  # type: ignore[arg-type]
            f'vegaEmbed("#{element}", {spec}, {{actions: false, renderer: "svg"}});</script>'
        )


def _choice(name: str, label: str, options: list[str]) -> Any:
    return alt.param(
        name=name, value=options[0], bind=alt.binding_select(options=options, name=label)
    )


def explore_results(results: Results) -> Explorer:
    """Pick a method and an OOD set; see confidence histograms and the reliability diagram."""
    bars, points = [], []
    for part in results.by_dataset():
        data = part.first.spec.data
        for run in part.by_run() if not data.is_text else []:
            reliability = reliability_points(run, "test")
            for name in part.ood_sets(data.name):
                row = {"method": run.first.label, "pair": f"{data.title} against {set_name(name)}"}
                row["colour"] = colour(run.first.spec.method.name)
                shares = {
                    k: confidence_shares(run, [s]).round(2).tolist()
                    for k, s in (("test", "test"), ("ood", name))
                }
                bars.append({**row, **shares, "bin": list(range(len(shares["test"])))})
                points.append({**row, **{k: v.round(2).tolist() for k, v in reliability.items()}})

    choices = [
        _choice(key, label, list(dict.fromkeys(str(row[key]) for row in bars)) or ["none"])
        for key, label in (("method", "Method "), ("pair", "OOD set "))
    ]
    chosen = "datum.method == method && datum.pair == pair"
    own_colour = alt.Color("colour:N", scale=None)
    per_cent = alt.Scale(domain=[0, 100])
    histogram = (
        alt.Chart(alt.Data(values=bars), title="Confidence: OOD filled, test outlined")
        .transform_filter(chosen)
        .transform_flatten(["bin", "test", "ood"])
        .transform_calculate(low="5 * datum.bin", high="5 * datum.bin + 5", zero="0")
        .encode(x=alt.X("low:Q", title="confidence (%)", scale=per_cent), x2="high:Q", y2="zero:Q")
    )
    share = {"title": "share of rows (%)", "scale": per_cent}
    histograms = histogram.mark_bar(opacity=0.8).encode(
        y=alt.Y("ood:Q", **share), color=own_colour, tooltip=["ood:Q", "test:Q"]
    ) + histogram.mark_bar(filled=False, stroke="black").encode(y=alt.Y("test:Q", **share))
    axes = {
        "x": alt.X("confidence:Q", title="confidence (%)", scale=per_cent),
        "y": alt.Y("accuracy:Q", title="accuracy (%)", scale=per_cent),
    }
    diagonal = alt.Data(values=[{"confidence": v, "accuracy": v} for v in (0, 100)])
    curve = (
        alt.Chart(alt.Data(values=points), title="Reliability on the test set")
        .transform_filter(chosen)
        .transform_flatten(["confidence", "accuracy"])
        .mark_line(point=True)
        .encode(**axes, color=own_colour, tooltip=["confidence:Q", "accuracy:Q"])
    ) + alt.Chart(diagonal).mark_line(color="black", strokeWidth=1).encode(**axes)
    layers = [layer.properties(width=SIDE, height=SIDE * 0.7) for layer in (histograms, curve)]
    return Explorer(alt.vconcat(*layers).add_params(*choices), "results", protocol(results))


def explore_prior() -> Explorer:
    """Move the prior precision, for each Hessian structure, and watch the decision surface."""
    problem, exponents = toys.blobs(), torch.arange(-3, 3.5, 0.5, dtype=torch.float64)
    step, ticks = 2 * REACH / CELLS, torch.arange(CELLS)
    where = (torch.cartesian_prod(ticks, ticks) + 0.5) * step - REACH
    surfaces = [
        {"structure": STRUCTURE_NAMES[structure], "exponent": exponent, "confidence": surface}
        for structure in ("kron", "diag", "full")
        for exponent, surface in zip(
            exponents.tolist(),
            (100 * problem.confidence(structure, where, 10**exponents)).round().int().tolist(),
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
    rows = zip(problem.points.tolist(), problem.labels.tolist(), strict=True)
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
