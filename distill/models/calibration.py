"""Turning a linear model's scores into logits, from its scores on labelled rows that it was not fitted on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize, special

FOLDS = 5
ENOUGH_HELD_OUT = 1000


def folds(labels: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of rows to hold out, each with its share of every class. They stop once enough rows have had a turn."""
    order = np.random.default_rng(0).permutation(len(labels))
    if labels.ndim == 1:
        order = order[np.argsort(labels[order], kind="stable")]
    fold = order.argsort() % FOLDS
    for number in range(min(FOLDS, len(labels)) if len(labels) > 1 else 0):
        yield fold == number
        if (fold <= number).sum() >= ENOUGH_HELD_OUT:
            return


def temperature_scale(scores: np.ndarray, labels: np.ndarray, usual: float) -> float:
    """The factor that gives the classes' scores their least cross-entropy. A few rows move it little from `usual`."""

    def cost(change: float) -> float:
        logits = scores.astype(np.float64) * usual * np.exp(change)
        return float((special.logsumexp(logits, 1) - logits[np.arange(len(labels)), labels]).sum()) + change**2

    return usual * float(np.exp(optimize.minimize_scalar(cost, bounds=(-3, 3)).x))


def scale_for_confidence(scores: np.ndarray, confidence: float) -> float:
    """The factor at which the likeliest class has this probability on average."""
    sample = scores[:: 1 + len(scores) // (2 * ENOUGH_HELD_OUT)]

    def gap(power: float) -> float:
        return abs(special.softmax(sample * np.exp(power), 1).max(1).mean() - confidence)

    return float(np.exp(optimize.minimize_scalar(gap, bounds=(-2, 3), options={"xatol": 0.01}).x))


def sigmoid_scales(scores: np.ndarray, labels: np.ndarray, usual: float) -> tuple[np.ndarray, np.ndarray]:
    """Platt's factor and offset for each label's scores. A few rows move them little from `usual` and 0."""

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change, offset = flat.reshape(2, -1)
        logits = scores * (usual + change) + offset
        errors = special.expit(logits) - labels
        total = (np.logaddexp(0, logits) - labels * logits).sum() + flat @ flat / 2
        return total, np.append((errors * scores).sum(0), errors.sum(0)) + flat

    change, offset = optimize.minimize(cost, np.zeros(2 * labels.shape[1]), jac=True, method="L-BFGS-B").x.reshape(
        2, -1
    )
    return usual + change, offset


def f1_offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What to add to each label's calibrated logit, so that a threshold of one half gives about the best F1.

    That F1 is reached where the probability is half of it. Otherwise a rare label would hardly ever be predicted.
    """
    ranked = np.take_along_axis(labels, np.argsort(-logits, 0, kind="stable"), 0)
    best = (2 * ranked.cumsum(0) / (labels.sum(0) + np.arange(1, len(labels) + 1)[:, None])).max(0)
    return -special.logit(np.maximum(best / 2, 0.1))


def logit_scales(task: str, scores: np.ndarray, labels: np.ndarray, usual: float) -> tuple[Any, Any]:
    """The factor and the offset that make the task's outputs of these scores."""
    if task == "classification":
        return temperature_scale(scores, labels, usual), 0.0
    if task == "regression":
        return 1.0, 0.0
    scale, offset = sigmoid_scales(scores, labels, usual)
    return scale, offset + f1_offsets(scores * scale + offset, labels)
