"""Coordinate descent on the dual of a linear model with a penalty on its weights, for all outputs at once.

Self-training refits many times. This solver starts from its last solution, reads sparse and dense inputs side by side,
and takes probabilities as targets, which scikit-learn's solvers do not.
"""

import numba
import numpy as np

from distill.models.fast.lanes import LANES, load, spread, store
from distill.models.fast.runtime import INTEGERS, MATRIX, helper, kernel

SQUARED, SIGMOID, SOFTMAX = range(3)
_REALS, _SMALL = numba.float32[::1], numba.int32[::1]


@helper(_nrt=False)
def _score(values: np.ndarray, columns: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for lane in range(0, weights.shape[1], LANES):
        even, odd = load(out, 0, lane), spread(0.0)  # Two sums, so that an addition need not wait for the last.
        for i in range(0, len(values) - 1, 2):
            even = even + load(weights, columns[i], lane) * values[i]
            odd = odd + load(weights, columns[i + 1], lane) * values[i + 1]
        if len(values) % 2:
            even = even + load(weights, columns[-1], lane) * values[-1]
        store(out, 0, lane, even + odd)


@helper(_nrt=False)
def _move(values: np.ndarray, columns: np.ndarray, weights: np.ndarray, change: np.ndarray) -> None:
    for lane in range(0, weights.shape[1], LANES):
        step = load(change, 0, lane)
        for i in range(len(values)):
            store(weights, columns[i], lane, load(weights, columns[i], lane) + step * values[i])


@helper(_nrt=False)
def _step(scores: np.ndarray, targets: np.ndarray, duals: np.ndarray, cost: float, square: float, loss: int) -> None:
    """Replace a row's scores by the change of its duals, which at the optimum are cost × (target - prediction)."""
    outputs, top, total = len(targets), -np.inf, 0.0
    for i in range(outputs):
        top = max(top, scores[i])
    for i in range(outputs):
        if loss == SOFTMAX:
            scores[i] = np.exp(max(scores[i] - top, -30.0))  # Smaller ones would lead to slow, denormal numbers.
            total += scores[i]
        elif loss == SIGMOID:
            scores[i] = 1 / (1 + np.exp(min(-scores[i], 30.0)))
    # A Newton step, with the loss's curvature here or halfway to the duals' own prediction, whichever is greater.
    steepest = 0.0
    for i in range(outputs):
        p = scores[i] / total if loss == SOFTMAX else scores[i]
        halfway = (p + targets[i] - duals[i] / cost) / 2
        curvature = 1.0 if loss == SQUARED else 1.5 * max(p * (1 - p), halfway * (1 - halfway))
        steepest = max(steepest, curvature)
        scores[i] = (cost * (targets[i] - p) - duals[i]) / (1 if loss == SOFTMAX else 1 + cost * square * curvature)
    for i in range(outputs):
        scores[i] /= 1 + cost * square * steepest if loss == SOFTMAX else 1
        duals[i] += scores[i]


@kernel((INTEGERS, _REALS, _SMALL, _SMALL, MATRIX, _REALS, MATRIX, _REALS, numba.int64, MATRIX, MATRIX))
def sweep(
    order: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    dense: np.ndarray,
    squares: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    loss: int,
    duals: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Improve each row's duals in turn, keeping `weights` equal to the inputs' transpose times `duals`.

    The objective is half the squared weights plus each row's cost times its loss. The dense inputs have the last rows
    of `weights`, whose width is a multiple of LANES. `squares` are the inputs' squared lengths.
    """
    last = np.arange(len(weights) - dense.shape[1], len(weights)).astype(np.int32)
    work = np.empty((1, weights.shape[1]), np.float32)
    for row in order:
        part = slice(starts[row], starts[row + 1])
        work[:] = 0
        _score(values[part], columns[part], weights, work)
        _score(dense[row], last, weights, work)
        _step(work[0], targets[row], duals[row], max(costs[row], 1e-9), squares[row], loss)
        _move(values[part], columns[part], weights, work)
        _move(dense[row], last, weights, work)
