"""Check an answer to one of the book's exercises, and say what a wrong one seems to do."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, softmax

from repro.core.errors import unknown


class Exercise(NamedTuple):
    arguments: tuple[Any, ...]
    answer: Callable[..., Any]
    mistakes: dict[str, Callable[..., Any]]  # feedback -> the function that earns it


_LOGITS = np.array([[2.0, 0.5, -1.0], [0.1, 0.4, 0.2], [-1.0, 3.0, 0.0], [1.0, 0.0, 2.5]])
_PROBS, _LABELS = softmax(_LOGITS, 1), np.array([0, 2, 1, 0])
_MEMBERS = np.stack([_LOGITS, _LOGITS[::-1], 2 * _LOGITS])
_SNAPSHOTS = np.array([[-3.0, 1.0], [3.0, 2.0], [0.0, 6.0]])
_MEANS, _STDS = np.array([0.5, -1.0, 0.0]), np.array([0.2, 0.5, 1.5])
_CORRECT = np.array([1, 1, 0, 1, 0, 0, 1, 1]) > 0


def _kl(mean: Any, std: Any, prior_std: float) -> Any:
    return np.log(prior_std / std) + (std**2 + mean**2) / (2 * prior_std**2) - 0.5


def _clipped_inverse(hessian: Any, prior: float) -> Any:
    values, vectors = np.linalg.eigh(hessian)
    return vectors / (values.clip(0) + prior) @ vectors.T


EXERCISES = {
    "nll": Exercise(
        (_PROBS, _LABELS),
        lambda p, y: -np.log(p[range(len(y)), y]).mean(),
        {
            "That is the predicted class's probability; use the label's.": lambda p, y: (
                -np.log(p.max(1)).mean()
            ),
            "That is the sum over rows; take the mean.": lambda p, y: (
                -np.log(p[range(len(y)), y]).sum()
            ),
        },
    ),
    "auroc": Exercise(
        (np.array([0.9, 0.8, 0.8, 0.4]), np.array([0.8, 0.3, 0.5])),
        lambda a, b: (np.sign(a[:, None] - b).mean() + 1) / 2,
        {
            "A tie counts as half a win, not as a loss.": lambda a, b: (a[:, None] > b).mean(),
            "A tie counts as half a win, not as a whole one.": lambda a, b: (
                a[:, None] >= b
            ).mean(),
            "In-distribution is the positive class.": lambda a, b: (
                (np.sign(b - a[:, None]).mean() + 1) / 2
            ),
        },
    ),
    "ensemble": Exercise(
        (_MEMBERS,),
        lambda z: softmax(z, 2).mean(0),
        {
            "You averaged the logits. Apply the softmax to each member first.": lambda z: softmax(
                z.mean(0), 1
            )
        },
    ),
    "disagreement": Exercise(
        (softmax(_MEMBERS, 2),),
        lambda p: entr(p.mean(0)).sum(1) - entr(p).sum(2).mean(0),
        {
            "That is the total entropy; subtract the members' mean entropy.": lambda p: entr(
                p.mean(0)
            ).sum(1)
        },
    ),
    "kl": Exercise(
        (_MEANS, _STDS, 2.0),
        lambda m, s, prior: _kl(m, s, prior).sum(),
        {
            "That is the mean, as in bayesian-torch; the ELBO needs the sum.": lambda m, s, prior: (
                _kl(m, s, prior).mean()
            ),
            "prior_std is a standard deviation, not a variance.": lambda m, s, prior: _kl(
                m, s, prior**0.5
            ).sum(),
        },
    ),
    "equivalent_tau": Exercise(
        (10.0, 30_720),
        lambda tau, size: tau / size,
        {"The mean is the smaller number, so divide.": lambda tau, size: tau * size},
    ),
    "cyclical_lr": Exercise(
        (np.array([0, 25, 50, 60]), 50, 0.1),
        lambda t, cycle, peak: peak * (1 + np.cos(np.pi * (t % cycle) / cycle)) / 2,
        {
            "Each cycle starts again at the peak: use step % cycle.": lambda t, cycle, peak: (
                peak * (1 + np.cos(np.pi * t / cycle)) / 2
            )
        },
    ),
    "sghmc_noise": Exercise(
        (0.01, 0.9, 0.5, 1000),
        lambda lr, friction, t, n: (2 * lr * friction * t / n) ** 0.5,
        {
            "That is the variance; take its root.": lambda lr, friction, t, n: (
                2 * lr * friction * t / n
            )
        },
    ),
    "swag_sample": Exercise(
        (_SNAPSHOTS, np.array([1.0, -0.5])),
        lambda w, noise: w.mean(0) + w.std(0) * noise,
        {
            "You scaled the noise by the variance; use its root.": lambda w, noise: (
                w.mean(0) + w.var(0) * noise
            ),
            "SWAG divides by K, not by K − 1.": lambda w, noise: (
                w.mean(0) + w.std(0, ddof=1) * noise
            ),
        },
    ),
    "leaky_batchnorm": Exercise(
        (_SNAPSHOTS,),
        lambda x: (x - x.mean(0)) / x.std(0),
        {
            "Take the statistics over the batch, axis 0.": lambda x: (
                (x - x.mean(1)[:, None]) / x.std(1)[:, None]
            )
        },
    ),
    "probit": Exercise(
        (_LOGITS, _LOGITS[::-1] ** 2),
        lambda z, v: softmax(z / np.sqrt(1 + np.pi / 8 * v), 1),
        {
            "The factor π/8 is missing.": lambda z, v: softmax(z / np.sqrt(1 + v), 1),
            "The square root is missing.": lambda z, v: softmax(z / (1 + np.pi / 8 * v), 1),
        },
    ),
    "output_hessian": Exercise(
        (_PROBS[0],),
        lambda p: np.diag(p) - np.outer(p, p),
        {"The off-diagonal entries, −pᵢpⱼ, are missing.": lambda p: np.diag(p * (1 - p))},
    ),
    "dropout_variance": Exercise(
        (_MEANS + 2, _STDS, 0.25),
        lambda w, x, rate: rate / (1 - rate) * ((w * x) ** 2).sum(),
        {
            "Kept inputs are scaled by 1 / (1 − rate).": lambda w, x, rate: (
                rate * (1 - rate) * ((w * x) ** 2).sum()
            )
        },
    ),
    "passes_needed": Exercise(
        (0.25, 0.015625),
        lambda std, error: np.ceil((std / error) ** 2),
        {"The error falls as 1/√T, not as 1/T.": lambda std, error: np.ceil(std / error)},
    ),
    "project": Exercise(
        (_LOGITS.T @ _LOGITS, _PROBS[:2]),
        lambda h, p: p @ h @ p.T,
        {"Apply the directions on both sides.": lambda h, p: p @ h},
    ),
    "effective_parameters": Exercise(
        (np.array([0.0, 1.0, 100.0]), 4.0),
        lambda values, prior: (values / (values + prior)).sum(),
        {
            "That counts the directions that the prior decides.": lambda values, prior: (
                prior / (values + prior)
            ).sum()
        },
    ),
    "worst_group": Exercise(
        (_CORRECT, np.array([0, 0, 0, 0, 1, 1, 1, 1]), np.array([0, 0, 1, 1, 0, 0, 1, 1])),
        lambda ok, group, y: min(
            ok[(group == g) & (y == c)].mean() for g in set(group) for c in set(y)
        ),
        {
            "Split each identity by label too.": lambda ok, group, y: min(
                ok[group == g].mean() for g in set(group)
            )
        },
    ),
    "safe_inverse": Exercise(
        (np.array([[0.9, 1.0], [1.0, 0.9]]), 0.05),
        _clipped_inverse,
        {
            "Clip the negative eigenvalue at zero first.": lambda h, prior: np.linalg.inv(
                h + prior * np.eye(len(h))
            )
        },
    ),
}


def _matches(given: np.ndarray, expected: Any) -> bool:
    return given.shape == np.shape(expected) and np.allclose(given, expected, rtol=1e-4, atol=1e-8)


def feedback(name: str, function: Callable[..., Any]) -> str | None:
    """What is wrong with an answer, or None if it is right."""
    if name not in EXERCISES:
        raise unknown("exercise", name, EXERCISES)
    arguments, answer, mistakes = EXERCISES[name]
    try:
        returned = function(*copy.deepcopy(arguments))
        if returned is None or returned is Ellipsis:
            return "Not attempted yet: the function returns nothing."
        given = np.asarray(returned, dtype=float)
    except Exception as error:
        return f"Your function raised {error!r} on the arguments {arguments}."
    expected = answer(*arguments)
    if _matches(given, expected):
        return None
    for hint, mistake in mistakes.items():
        if _matches(given, mistake(*arguments)):
            return hint
    if given.shape != np.shape(expected):
        return f"The result should have shape {np.shape(expected)}, and yours has {given.shape}."
    if _matches(-given, expected):
        return "The sign is wrong."
    return f"For the arguments {arguments}, expected\n{expected}\nand got\n{given}"


def check(name: str, function: Callable[..., Any], strict: bool = False) -> None:
    """Print feedback on an answer. With `strict`, as in the solutions, a wrong one is an error."""
    problem = feedback(name, function)
    if problem and strict:
        raise AssertionError(problem)
    print(problem or "Correct.")
