"""A matrix product that a kernel can call, for a few rows times weights that stay the same over many calls.

BLAS would rearrange the weights and synchronise its threads again at every time step.
"""

from typing import Any

import numpy as np
from torch import Tensor

from distill.models.fast.lanes import LANES, load, padded, store
from distill.models.fast.runtime import array, helper, inline

# A tile of 3 rows by 4 × 8 columns takes 12 of AVX2's 16 registers, which leaves enough for its factors.
PANEL = 4 * LANES
_DEPTH = 160  # this many rows of a panel stay in the first-level cache


def as_panels(weights: Tensor) -> np.ndarray:
    """A matrix cut into upright strips of PANEL columns, each contiguous."""
    return array(padded(weights, 1, PANEL).unflatten(1, (-1, PANEL)).transpose(0, 1))


@inline
def _load_row(matrix: np.ndarray, row: int, column: int) -> Any:
    return (
        load(matrix, row, column),
        load(matrix, row, column + LANES),
        load(matrix, row, column + 2 * LANES),
        load(matrix, row, column + 3 * LANES),
    )


@inline
def _store_row(matrix: np.ndarray, row: int, column: int, values: Any) -> None:
    for i in range(4):
        store(matrix, row, column + i * LANES, values[i])


@inline
def _plus_scaled(sums: Any, scale: float, row: Any) -> Any:
    return sums[0] + row[0] * scale, sums[1] + row[1] * scale, sums[2] + row[2] * scale, sums[3] + row[3] * scale


@helper
def add_product(out: np.ndarray, left: np.ndarray, rows: int, panels: np.ndarray) -> None:
    """out[:rows] += left[:rows] @ weights, for `panels = as_panels(weights)`. `out` is as wide as the panels."""
    depth = panels.shape[1]
    for index in range(len(panels)):
        panel, column = panels[index], index * PANEL
        for top in range(0, depth, _DEPTH):
            for i in range(0, rows, 3):
                j, k = min(i + 1, rows - 1), min(i + 2, rows - 1)  # a last, short tile repeats a row
                a, b, c = _load_row(out, i, column), _load_row(out, j, column), _load_row(out, k, column)
                # Unsigned indices spare Numba's test for negative ones.
                for inner in range(np.uint64(top), np.uint64(min(top + _DEPTH, depth))):
                    weights = _load_row(panel, inner, 0)
                    a = _plus_scaled(a, left[np.uint64(i), inner], weights)
                    b = _plus_scaled(b, left[np.uint64(j), inner], weights)
                    c = _plus_scaled(c, left[np.uint64(k), inner], weights)
                _store_row(out, i, column, a)
                _store_row(out, j, column, b)
                _store_row(out, k, column, c)
