"""From one set's probabilities to the metrics and summaries that a record keeps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from repro.core.errors import InputError
from repro.core.hashing import derive_seed
from repro.core.lazy import np
from repro.core.plain import jsonable
from repro.data.splits import Split
from repro.evaluation import metrics

HISTOGRAM_BINS = 20


def checked_predictions(predicted: Any, split: Split, classes: int) -> np.ndarray:
    probs = metrics.as_probabilities(predicted)
    if probs.shape != (len(split), classes):
        raise InputError(
            f"predict gave shape {probs.shape}, and should give {len(split), classes}."
        )
    return probs


def evaluate(
    probs: np.ndarray, split: Split, test_scores: np.ndarray | None = None, bootstrap: int = 0
) -> dict[str, Any]:
    """OOD sets are scored against `test_scores`, the test set's confidences."""
    scores, labels = probs.max(1), split.labels.cpu().numpy()
    role = split.description.role
    result: dict[str, Any] = {"role": role, "rows": len(split)}
    if role in ("test", "ood"):
        bins = metrics.bin_indices(scores, HISTOGRAM_BINS)
        result["histogram"] = np.bincount(bins, minlength=HISTOGRAM_BINS)

    if role == "ood":
        assert test_scores is not None
        result["metrics"] = metrics.ood_metrics(test_scores, scores)

        def resampled(draw: int) -> dict[str, float]:
            inside = test_scores[_resample("test", len(test_scores), draw)]
            outside = scores[_resample(split.description.source.name, len(scores), draw)]
            return {"confidence": outside.mean(), "auroc": metrics.auroc(inside, outside)}

        result |= _bootstrap(resampled, bootstrap)
        return dict(jsonable(result))

    is_test = role == "test"
    result |= _labelled(probs, labels, "test", is_test, bootstrap)
    if split.groups:
        result["groups"] = {}
    for name, mask in split.groups.items():
        rows = mask.numpy()
        group: dict[str, Any] = {"rows": int(rows.sum()), "by_label": []}
        for label in range(probs.shape[1]):
            right = probs[rows & (labels == label)].argmax(1) == label
            group["by_label"].append({"rows": len(right), "correct": int(right.sum())})
        if rows.any():
            group |= _labelled(probs[rows], labels[rows], name, is_test, bootstrap)
        result["groups"][name] = group
    return dict(jsonable(result))


def _labelled(
    probs: np.ndarray, labels: np.ndarray, name: str, in_detail: bool, bootstrap: int
) -> dict[str, Any]:
    result: dict[str, Any] = {"metrics": metrics.labelled_metrics(probs, labels)}
    if not in_detail:
        return result

    def resampled(draw: int) -> dict[str, float]:
        rows = _resample(name, len(labels), draw)
        chosen = (metrics.accuracy, metrics.nll, metrics.ece)
        return {metric.__name__: metric(probs[rows], labels[rows]) for metric in chosen}

    result["ece_as_released"] = metrics.ece_as_released(probs, labels)
    result["reliability"] = jsonable(metrics.reliability(probs, labels), 7)
    return result | _bootstrap(resampled, bootstrap)


def _resample(name: str, rows: int, draw: int) -> np.ndarray:
    """Every run draws the same rows, so the draws of two methods can be compared pair by pair."""
    return np.random.RandomState(derive_seed(name, draw) % 2**32).randint(rows, size=rows)


def _bootstrap(measure: Callable[[int], dict[str, float]], draws: int) -> dict[str, Any]:
    values = [measure(draw) for draw in range(draws)]
    if not values:
        return {}
    return {"bootstrap": jsonable({name: [each[name] for each in values] for name in values[0]}, 4)}
