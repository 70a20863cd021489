import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn
from torchmetrics.functional.classification import multiclass_calibration_error

from repro import metrics
from repro.core.errors import InputError

seeds = st.integers(0, 10_000)


def coarse_predictions(seed):
    """Probabilities in quarters, so that ties, zeros and ones are common."""
    random = np.random.default_rng(seed)
    return random.multinomial(4, [0.6, 0.3, 0.1], 60) / 4, random.integers(0, 3, 60)


@given(seeds)
def test_labelled_metrics_agree_with_scikit_learn(seed):
    probs, labels = coarse_predictions(seed)
    assert metrics.nll(probs, labels) == pytest.approx(
        sklearn.log_loss(labels, probs, labels=[0, 1, 2])
    )
    assert metrics.brier(probs, labels) == pytest.approx(
        sklearn.brier_score_loss(labels, probs, labels=[0, 1, 2])
    )
    assert metrics.accuracy(probs, labels) == sklearn.accuracy_score(labels, probs.argmax(1))


@given(seeds, st.integers(1, 30))
def test_ece_agrees_with_torchmetrics(seed, bins):
    generator = torch.Generator().manual_seed(seed)
    probs = (2 * torch.randn(200, 4, generator=generator)).softmax(1).requires_grad_()
    labels = torch.randint(4, (200,), generator=generator)
    expected = multiclass_calibration_error(probs.detach(), labels, 4, bins)
    assert metrics.ece(probs, labels, bins) == pytest.approx(expected.item(), abs=1e-6)


def test_a_confidence_of_one_falls_in_the_last_bin():
    assert metrics.ece([[0.95, 0.05], [1, 0]], [0, 1], bins=10) == pytest.approx(0.475)


def test_the_released_ece_drops_confident_rows():
    assert metrics.ece_as_released([[0.8, 0.2], [1, 0]], [0, 1]) == pytest.approx(0.2)
    assert metrics.ece_as_released([[1, 0]], [1]) is None


@given(seeds, st.integers(1, 90), st.integers(1, 90))
def test_ood_metrics_agree_with_scikit_learn(seed, inside, outside):
    random = np.random.default_rng(seed)
    scores = random.integers(2, 11, inside) / 10, random.integers(0, 11, outside) / 10
    truth, joined = [1] * inside + [0] * outside, np.concatenate(scores)
    assert metrics.auroc(*scores) == pytest.approx(sklearn.roc_auc_score(truth, joined))
    false, true, _ = sklearn.roc_curve(truth, joined, drop_intermediate=False)
    assert metrics.fpr95(*scores) == pytest.approx(false[true >= 0.95][0])


def test_in_distribution_is_the_positive_class():
    assert metrics.fpr95(np.arange(100), [3, 4, 5, 50]) == 0.5
    assert metrics.auroc([1, 1], [1, 1, 1]) == 0.5


@pytest.mark.parametrize(
    ("probs", "labels", "message"),
    [
        ([[2.0, -1.0]], [0], "logits"),
        ([[90, 10]], [0], "per cent"),
        ([[0.5, 0.2]], [0], "sums to 0.7"),
        ([[np.nan, 1]], [0], "NaN"),
        ([0.5, 0.5], [0], "one column per class"),
        (np.zeros((0, 2)), [], "empty"),
        ([[0.5, 0.5]], [[0]], "one class index per row"),
        ([[0.5, 0.5]], [[0, 1]], "one class index per row"),
        ([[0.5, 0.5]], [2], "from 0 to 1"),
        ([[0.5, 0.5]], [0.5], "whole numbers"),
    ],
)
def test_bad_input_is_named(probs, labels, message):
    for metric in (metrics.nll, metrics.ece, metrics.brier, metrics.accuracy):
        with pytest.raises(InputError, match=message):
            metric(probs, labels)
