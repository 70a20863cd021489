"""The MC Dropout chapter: the Monte Carlo error, and a regression example."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from repro.posterior.dropout import MCDropoutWrapper
from repro.report.figures.canvas import (
    BANDS,
    Figure,
    colour,
    legend,
    mean_curve,
    panels,
    per_dataset,
    plain_log_ticks,
    styled,
)
from repro.report.figures.diagnostics import with_note
from repro.runs.results import Results

Points = tuple[Tensor, Tensor]  # a regression's inputs and targets, each as one column
TRUE_NOISE, STEPS, DRAWN_POINTS = 0.25, 500, 250


@per_dataset
def monte_carlo_error(results: Results) -> Figure | None:
    """Draw MC Dropout's Monte Carlo error against the number of passes T, beside 1/√T."""
    if not (found := with_note(results, "convergence")):
        return None
    (axes,) = panels()
    run, curves, style = found[0]
    passes, errors = np.array(curves[0]["passes"]), 100 * np.array([c["error"] for c in curves])
    mean_curve(axes, passes, errors, run.first.spec.method.label, **style)
    axes.plot(passes, errors[:, 0].mean() / np.sqrt(passes), "k:", label="1/√T")
    axes.set(
        xscale="log", yscale="log", xlabel="passes T", ylabel="root mean square error (points)"
    )
    for axis in (axes.xaxis, axes.yaxis):
        plain_log_ticks(axis)
    legend(axes)
    caption = "The Monte Carlo error of a class probability, on validation images."
    return Figure(
        axes.figure, "Monte Carlo error against passes, on logarithmic axes.", caption, spread=BANDS
    )


class Regression(NamedTuple):
    """MC Dropout on a noisy sine whose training inputs have a gap in the middle.

    Each coverage is the percentage of new targets inside a 95% band, for inputs that are drawn like
    the training inputs. `in_the_gap` is the coverage of the band with noise, for inputs in the gap.
    """

    wrapper: MCDropoutWrapper  # with its noise fitted to validation points
    held_out: Points
    without_noise: float
    with_noise: float
    in_the_gap: float


def sine_regression(rate: float = 0.1, passes: int = 200) -> Regression:
    """Train a dropout network on a noisy sine, fit its noise, and measure its bands' coverage."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        training, validation, held_out = (_noisy_sine(rows, 1, 3) for rows in (100, 200, 1000))
        hidden = [m for n in (1, 64) for m in (nn.Linear(n, 64), nn.ReLU(), nn.Dropout(rate))]
        network = nn.Sequential(*hidden, nn.Linear(64, 1))
        optimiser = torch.optim.Adam(network.parameters(), 0.02, weight_decay=1e-3)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
        for _ in range(STEPS):
            optimiser.zero_grad()
            nn.functional.mse_loss(network(training[0]), training[1]).backward()
            optimiser.step()
            schedule.step()
        wrapper = MCDropoutWrapper(network.eval().requires_grad_(False), passes)
        wrapper.fit_noise(*validation)
        in_the_gap = _coverages(wrapper, _noisy_sine(1000, 0, 1))[1]
        return Regression(wrapper, held_out, *_coverages(wrapper, held_out), in_the_gap)


def _noisy_sine(rows: int, nearest: float, furthest: float) -> Points:
    """Random points of the sine, with |x| between `nearest` and `furthest`."""
    signs = 2 * torch.randint(2, (rows, 1)) - 1
    x = signs * torch.empty(rows, 1).uniform_(nearest, furthest)
    return x, torch.sin(1.5 * x) + TRUE_NOISE * torch.randn_like(x)


def _bands(wrapper: MCDropoutWrapper, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The predicted mean, and the half-widths of its 95% bands without and with the noise."""
    found = wrapper.predict_uq(x)
    assert found.epistemic_var is not None and found.total_var is not None
    return found.mean, 1.96 * found.epistemic_var.sqrt(), 1.96 * found.total_var.sqrt()


def _coverages(wrapper: MCDropoutWrapper, points: Points) -> tuple[float, float]:
    mean, *widths = _bands(wrapper, points[0])
    narrow, wide = (100 * float(((points[1] - mean).abs() <= w).float().mean()) for w in widths)
    return narrow, wide


@styled
def regression_bands(example: Regression) -> Figure:
    """Draw MC Dropout's 95% band without and with the noise term, over held-out targets."""
    grid, across = panels(2, 3.6, sharey=True), torch.linspace(-4, 4, 200)[:, None]
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        mean, *widths = (each.ravel() for each in _bands(example.wrapper, across))
    titles = (
        f"dropout variance alone:\n{example.without_noise:.0f}% of targets covered",
        f"with the noise term:\n{example.with_noise:.0f}% of targets covered",
    )
    shade, (x, y) = colour("mc_dropout"), (each[:DRAWN_POINTS] for each in example.held_out)
    for axes, width, title in zip(grid, widths, titles, strict=True):
        edges = across.ravel(), mean - width, mean + width
        axes.fill_between(*edges, color=shade, alpha=0.25, linewidth=0, label="95% band")
        axes.plot(across, mean, color=shade, label="predicted mean")
        axes.plot(across, torch.sin(1.5 * across), "k:", label="true function")
        axes.plot(x, y, "k.", markersize=2.5, label="held-out targets")
        axes.set(title=title, xlabel="x", ylabel="y")
    legend(grid[0])
    alt = "A fitted curve over two groups of points, with a narrow band and with a wider band."
    caption = (
        f"The points are made up. Coverage is measured on {len(example.held_out[0]):,} held-out "
        f"targets, of which {DRAWN_POINTS} are drawn. Each prediction has "
        f"{example.wrapper.n_mc} passes."
    )
    return Figure(grid[0].figure, alt, caption)
