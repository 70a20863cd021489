"""Tables, figures and sentences for notebooks. Each shows itself as a cell's last value."""

from importlib import import_module
from typing import Any

_MODULES = {
    "prose": ("provenance", "compare", "rank"),
    "tables": (
        *("metrics_table", "per_set_tables", "published_table", "blog_sweep_table"),
        *("tuning_table", "normalisation_table", "blog_set_tables"),
    ),
    "verdicts": ("judge", "scoreboard", "claims_of", "headline"),
    "gaps": ("gap_table", "gap_reading", "letters_against_digits"),
    "comments": ("group_table", "bootstrap_table", "cholesky_table", "cholesky_reading"),
    "costs": (
        "cost_table",
        "blog_cost_table",
        "speed_table",
        "flops_reading",
        "profiles_of_misses",
        "total_compute",
    ),
    "figures.comparisons": ("dots", "trade_off", "cost_against_quality", "rotation_curves"),
    "figures.calibration": ("reliability_diagram", "confidence_histograms"),
    "figures.diagnostics": (
        *("learning_curves", "prior_search", "monte_carlo_error", "swag_trajectory"),
        *("smallest_eigenvalue", "drop_against_loss"),
    ),
    "figures.illustrations": (
        *("laplace_fit", "hessian_structures", "dropout_regression", "sample_images"),
    ),
    "explorer": ("explore_results", "explore_prior"),
    "priorities": ("priority_table",),
    "behind": ("record_list",),
    "julia": ("julia_check",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that the command line never waits for a plotting library."""
    if name not in _HOMES:
        raise AttributeError(f"module 'repro.report' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
