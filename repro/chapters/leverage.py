"""The chapter on why Laplace loses to a temperature, and on the leverage temperature."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from repro.chapters.networks import Network
from repro.data.load import read_source
from repro.data.sources import SOURCES
from repro.predicting.fitting import fit
from repro.report.export import Estimate, Table, number
from repro.report.figures.canvas import Figure, colour, legend, panels, styled
from repro.report.prose import listed
from repro.report.record_panels import records_of
from repro.report.tables import difference_cell
from repro.runs.evidence import as_published

SHOWN_IMAGES = 400
COOLED, CONTROL = "leverage/fixed-2", "temperature/fixed-2"
_LINKS = {
    "probit": ("probit link", "#0072B2", "o"),
    "mc": ("Monte Carlo link", "#E69F00", "s"),
    "bridge": ("Laplace bridge", "#009E73", "^"),
}


def _sample(name: str) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = read_source(SOURCES[f"sample_{name}"])
    return torch.from_numpy(images).movedim(-1, 1) / 255, torch.from_numpy(labels)


@styled
def mechanism_picture() -> Figure:
    """Draw what LA* and the leverage temperature divide each image's logits by."""
    published = as_published("mnist")
    network: Any = published.run("map").network()
    precision = published.run("la_star").first.record.notes["prior_precision"]
    train, (digits, labels), clothes = _sample("train"), _sample("test"), _sample("fmnist")[0]
    held_out = digits[SHOWN_IMAGES:], labels[SHOWN_IMAGES:]
    fitted = {
        "Laplace (LA*) softens\nfamiliar images most": fit(
            network, train, "la_star", prior_precision=precision
        ),
        "The leverage temperature softens\nunfamiliar images most": fit(
            network, train, "leverage", held_out, target=2
        ),
    }
    sets = {
        "digits (familiar)": (digits[:SHOWN_IMAGES], "#0072B2", "o"),
        "clothes (unfamiliar)": (clothes[:SHOWN_IMAGES], "#D55E00", "x"),
    }
    grid = panels(2, 3.3, sharex=True, sharey=True)
    for label, (images, shade, marker) in sets.items():
        with torch.no_grad():
            features = network[:-1](images)
            lengths, logits = features.norm(dim=1), network[-1](features)
        for axes, predictor in zip(grid, fitted.values(), strict=True):
            divisors = logits.std(1) / predictor(images).log().std(1)
            axes.scatter(lengths, divisors, 7, shade, marker=marker, alpha=0.6, lw=0.8, label=label)
    for axes, title in zip(grid, fitted, strict=True):
        axes.set(title=title, xlabel="length of the feature vector", ylim=(1, None))
    grid[0].set_ylabel("logits are divided by")
    legend(grid[0])
    alt = (
        "Two scatter plots of the divisor of the logits against the length of the features. "
        "Clothes have shorter features than digits. Under LA* the divisor rises with the length. "
        "Under the leverage temperature it is higher for clothes."
    )
    caption = (
        "Each point is one image, passed through one of our LeNets. For this illustration, both "
        "methods were fitted on a sample of 3,500 training digits. With so few digits, LA* doubts "
        "more than it does in our tables."
    )
    return Figure(grid[0].figure, alt, caption)


def _cell(network: Network, run: str, metric: str, eval_set: str = "", places: int = 1) -> object:
    if math.isnan(mean := network.mean(run, metric, eval_set)):
        return ""
    return Estimate(float(mean), None, places, records_of(network.rows(run)))


def _protocol(networks: Iterable[Network]) -> str:
    counts = {each.label: len(each.rows(COOLED)) for each in networks}
    several = [f"{label} ({count} seeds)" for label, count in counts.items() if count > 1]
    several = [re.sub("^The ", "the ", each) for each in several]
    lead = "Values are means over each network's OOD sets."
    return f"{lead} Each network has one seed{', except for ' * bool(several)}{listed(several)}."


def mechanism_table(networks: Iterable[Network]) -> Table:
    """A table of feature lengths, of how LA*'s variance ranks images, and of its two controls."""
    networks = list(networks)
    rows = [
        [
            each.label,
            _cell(each, "distances", "median_feature_length", "test"),
            _cell(each, "distances", "median_feature_length", "ood_mean"),
            _cell(each, "la_star", "auroc_laplace_variance"),
            *(
                _cell(each, run, "confidence")
                for run in ("la_star", "leverage/length_matched", "temperature/matched")
            ),
        ]
        for each in networks
    ]
    columns = [
        *("Network", "Median length, familiar", "Median length, OOD", "AUROC of the variance"),
        *(f"OOD confidence, {name}" for name in ("LA*", "length only", "temperature")),
    ]
    return Table(columns, rows, _protocol(networks))


def variance_table(networks: Iterable[Network]) -> Table:
    """A table of the median variance of the logits, for familiar and for OOD images."""
    networks = list(networks)
    runs = {"la": "LA", "la_star": "LA*", "la/all-kron-ggn-probit": "all layers"}
    sets = {"test": "familiar", "ood_mean": "OOD"}

    def cell(network: Network, run: str, eval_set: str) -> object:
        found = _cell(network, run, "median_laplace_variance", eval_set)
        return found._replace(mean=-found.mean) if isinstance(found, Estimate) else found

    rows = [
        [each.label, *(cell(each, run, on) for run in runs for on in sets)] for each in networks
    ]
    columns = [f"{run}, {name}" for run in runs.values() for name in sets.values()]
    return Table(["Network", *columns], rows, _protocol(networks))


def frontier_gaps(network: Network) -> dict[str, tuple[float, float]]:
    """Each last-layer Laplace minus its matched temperature, in OOD confidence and in AUROC."""
    sweep = f"la/frontier_{network.resnet}-" if network.resnet else "la/frontier-"
    plain = Network(network.label, network.results, network.was_explored)
    sets = network.sets("auroc")

    def gap(run: str, metric: str) -> float:
        control = run.replace("la/", "temperature/", 1)
        return float(np.mean([plain.gap(run, control, metric, name) for name in sets]))

    runs = [run for run in network.results.runs if run.startswith(sweep)]
    found = {run: (gap(run, "confidence"), gap(run, "auroc")) for run in runs}
    return {run: point for run, point in found.items() if not math.isnan(sum(point))}


@styled
def laplace_frontier(networks: Iterable[Network]) -> Figure | None:
    """Draw each last-layer Laplace and the leverage temperature against a matched temperature."""
    measured = [(each, points) for each in networks if (points := frontier_gaps(each))]
    if not measured:
        return None
    grid = panels(len(measured), 3.9)
    for axes, (network, points) in zip(grid, measured, strict=True):
        for link, (label, shade, marker) in _LINKS.items():
            x, y = np.array([point for run, point in points.items() if f"-{link}-" in run]).T
            axes.scatter(x, y, 22, shade, marker=marker, alpha=0.75, lw=0, label=label)
        cooled = [network.gap(COOLED, CONTROL, metric) for metric in ("confidence", "auroc")]
        axes.plot(*cooled, "d", color=colour("leverage"), ms=8, label="leverage temperature")
        axes.margins(0.1)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_title(network.label.replace(" on ", "\non "))
        axes.locator_params(nbins=4)
        axes.set_xlabel("difference in\nOOD confidence")
    grid[0].set_ylabel("difference in AUROC")
    legend(grid[0])
    alt = "Scatter plots of each Laplace variant minus its matched temperature, for each network."
    caption = (
        "Both axes show the method minus its matched temperature, in points. Many variants give "
        "almost the same result, so their markers overlap. LeNet's values are means over seeds."
    )
    return Figure(grid[0].figure, alt, caption, phone_columns=2)


def against_a_temperature(networks: Iterable[Network], tuned: bool = False) -> Table:
    """A table of the leverage temperature minus a constant one, with 90% intervals."""
    a, b = ("leverage", "temperature") if tuned else (COOLED, CONTROL)
    networks = list(networks)

    def cell(network: Network, metric: str) -> object:
        if not (found := network.interval(a, b, metric)):
            return ""
        return difference_cell(found, metric, network.rows(a))

    rows = [
        [
            each.label,
            "exploration" if each.was_explored else "confirmation",
            *(cell(each, metric) for metric in ("auroc", "confidence", "nll")),
        ]
        for each in networks
    ]
    note = (
        "The number after ± is half of the 90% interval. The interval is over seeds where there "
        "are several, and otherwise over images. "
    )
    columns = ["Network", "Role", "AUROC (points)", "OOD confidence (points)", "Test NLL"]
    return Table(columns, rows, note + _protocol(networks))


RIVALS = {
    "MAP's confidence": ("map", "auroc"),
    "Temperature, T = 2": (CONTROL, "auroc"),
    "LA*": ("la_star", "auroc"),
    "Leverage temperature, matched to T = 2": (COOLED, "auroc"),
    "Deep ensemble": ("de", "auroc"),
    "All-layer Laplace": ("la/all-kron-ggn-probit", "auroc"),
    "Maximum logit †": ("distances", "auroc_max_logit"),
    "Energy †": ("distances", "auroc_energy"),
    "Feature length †": ("distances", "auroc_feature_length"),
    "Mahalanobis, raw features †": ("distances", "auroc_raw_mahalanobis"),
    "Mahalanobis, unit features †": ("distances", "auroc_unit_mahalanobis"),
    "Nearest neighbour †": ("distances", "auroc_neighbour_distance"),
}


def _rival(network: Network, name: str) -> tuple[str, str]:
    run, metric = RIVALS[name]
    return "de/pooled" if run == "de" and not network.has(run) else run, metric


def best_score(network: Network) -> tuple[str, float]:
    """The name and the AUROC of the best rival that gives no probabilities."""
    found = {name: network.mean(*_rival(network, name)) for name in RIVALS if "†" in name}
    best = max(found, key=found.__getitem__)
    return best.removesuffix(" †"), found[best]


def rivals_table(networks: Iterable[Network]) -> Table:
    """A table of the AUROC of each way to detect OOD images, on each network."""
    networks = list(networks)
    rows = [[name, *(_cell(each, *_rival(each, name)) for each in networks)] for name in RIVALS]
    note = "† A score that gives no class probabilities. An empty cell was not run. "
    note += "All-layer Laplace has at most three seeds. "
    note += _protocol(networks)
    return Table(["AUROC (%)", *(each.label for each in networks)], rows, note)


def span(values: Iterable[float], places: int = 1) -> str:
    """The least and the greatest of some numbers, as `1.0 to 2.5`."""
    found = np.array(list(values) or [math.nan])
    return " to ".join(dict.fromkeys(number(end, places) for end in (found.min(), found.max())))
