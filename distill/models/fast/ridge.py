"""Coordinate descent on the dual of a linear model with a squared loss, for all outputs at once.

Self-training refits many times. This solver starts from its last solution, reads sparse and dense inputs side by side,
and visits an input's weights for all classes together, none of which scikit-learn's solvers do.
"""

import numba
import numpy as np

from distill.models.fast.lanes import LANES, load, spread, store
from distill.models.fast.runtime import INTEGERS, MATRIX, helper, kernel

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
        moves = False
        for output in range(lane, lane + LANES):
            moves |= change[0, output] != 0
        if moves:
            step = load(change, 0, lane)
            for i in range(len(values)):
                store(weights, columns[i], lane, load(weights, columns[i], lane) + step * values[i])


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
    hinge: int,
    duals: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Solve for each row's duals in turn, keeping `weights` equal to the inputs' transpose times `duals`.

    The objective is the squared weights plus each row's cost times its squared errors. With `hinge`, a score beyond
    its target is no error. The dense inputs have the last rows of `weights`. `squares` are the rows' squared lengths.
    """
    last = np.arange(len(weights) - dense.shape[1], len(weights)).astype(np.int32)
    work = np.empty((1, weights.shape[1]), np.float32)
    for row in order:
        part = slice(starts[row], starts[row + 1])
        work[:] = 0
        _score(values[part], columns[part], weights, work)
        _score(dense[row], last, weights, work)
        if hinge > 1:
            top = work[0, :hinge].max()
            total = 0.0
            for o in range(hinge):
                work[0, o] = np.exp(work[0, o] - top)
                total += work[0, o]
            c = costs[row]
            h = 0.0
            for o in range(hinge):
                p = work[0, o] / total
                q = min(1.0, max(0.0, targets[row, o] - duals[row, o] / max(c, 1e-9)))
                m = (p + q) / 2
                h = max(h, p * (1 - p), m * (1 - m))
                work[0, o] = c * (targets[row, o] - p) - duals[row, o]
            for o in range(hinge):
                work[0, o] /= 1 + 1.5 * c * squares[row] * h
                duals[row, o] += work[0, o]
        for output in range(weights.shape[1] * (hinge < 2)):
            target, old = targets[row, output], duals[row, output]
            new = costs[row] * (target - work[0, output] + squares[row] * old) / (1 + costs[row] * squares[row])
            duals[row, output] = 0 if hinge and new * target < 0 else new
            work[0, output] = duals[row, output] - old
        _move(values[part], columns[part], weights, work)
        _move(dense[row], last, weights, work)
