"""Logistic regression on a few features and an intercept for each of many exercises."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from distill.mastery.outcomes import row_slices

RIDGE = 1.0  # It keeps the intercept finite for an exercise that everybody gets right.


@dataclass
class Logistic:
    intercepts: np.ndarray
    slopes: np.ndarray

    def logits(self, exercise: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.intercepts[exercise] + np.einsum("ij,j->i", features, self.slopes)  # makes no float64 copy


def log_loss(logits: np.ndarray, correct: np.ndarray) -> np.ndarray:
    return np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0) - logits * correct


def fit_logistic(exercise: np.ndarray, features: np.ndarray, correct: np.ndarray, exercises: int) -> Logistic:
    """Newton's method. The intercepts' block of the Hessian is diagonal, so it is eliminated rather than inverted."""

    def assess(model: Logistic) -> tuple[np.ndarray, float]:
        logits = model.logits(exercise, features)
        penalty = RIDGE / 2 * (model.intercepts @ model.intercepts + model.slopes @ model.slopes)
        return logits, log_loss(logits, correct).sum() + penalty

    rows, width = features.shape
    model = Logistic(np.zeros(exercises), np.zeros(width))
    logits, cost = assess(model)
    gain = np.inf
    while gain > 1e-7 * rows:
        sums, moments = np.zeros((exercises, 2 + width)), np.zeros((width, 2 + width))
        for block in row_slices(rows, 2 + width):
            chance, inputs = expit(logits[block]), features[block].astype(float)
            weight, size = chance * (1 - chance), len(chance)
            terms = np.column_stack([chance - correct[block], weight, inputs * weight[:, None]])
            sums += sparse.csc_array((np.ones(size), exercise[block], np.arange(size + 1)), (exercises, size)) @ terms
            moments += inputs.T @ terms
        diagonal, cross = sums[:, 1] + RIDGE, sums[:, 2:]
        alone = (sums[:, 0] + RIDGE * model.intercepts) / diagonal
        hessian = moments[:, 2:] + RIDGE * np.eye(width) - (cross.T / diagonal) @ cross
        slopes = np.linalg.solve(hessian, moments[:, 0] + RIDGE * model.slopes - alone @ cross)
        intercepts = alone - cross @ slopes / diagonal
        for length in 0.5 ** np.arange(30):
            trial = Logistic(model.intercepts - length * intercepts, model.slopes - length * slopes)
            logits, trial_cost = assess(trial)
            if trial_cost <= cost:
                break
        model, cost, gain = trial, trial_cost, cost - trial_cost
    return model
