"""A matrix product, for where BLAS is slow.

A kernel calls it for a few rows times weights that stay the same, which BLAS would rearrange at every time step.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from distill.models.fast.lanes import LANES, load, padded, spread, store
from distill.models.fast.runtime import FEATURES, MATRIX, helper, inline, kernel, scratch, threads

# A tile of 3 rows by 4 × LANES columns takes 12 of AVX2's 16 registers, which leaves enough for its factors.
PANEL = 4 * LANES
_DEPTH = 1280 // LANES  # this many rows of a panel stay in the first-level cache
_BLOCK = 192  # this many rows of a product stay in the second-level cache
PANELS = numba.float32[:, :, ::1]
# PyTorch's BLAS, MKL, leaves AVX-512 unused on AMD's processors, which alone have SSE4a. That halves its rate.
SLOW_BLAS = LANES == 16 and "+sse4a" in FEATURES


def product(left: Tensor, right: Tensor, purpose: str) -> Tensor:
    """`left @ right`, in scratch memory for this purpose."""
    out = scratch(purpose, len(left), right.shape[1])
    if not SLOW_BLAS:
        return torch.mm(left, right, out=out)
    _multiply(threads(), out.numpy(), left.detach().numpy(), as_panels(right))
    return out


def as_panels(weights: Tensor) -> np.ndarray:
    """A matrix cut into upright strips of PANEL columns, each contiguous."""
    strips = padded(weights.detach(), 1, PANEL).unflatten(1, (-1, PANEL)).transpose(0, 1)
    return scratch("panels", len(strips) * len(weights), PANEL).view(strips.shape).copy_(strips).numpy()


@inline
def _load_tile(matrix: np.ndarray, rows: Any, column: int) -> Any:
    return load(matrix, rows[0], column), load(matrix, rows[1], column), load(matrix, rows[2], column)


@inline
def _store_tile(matrix: np.ndarray, rows: Any, column: int, sums: Any) -> None:
    for i in range(3):
        store(matrix, rows[i], column, sums[i])


@inline
def _plus_products(sums: Any, factors: Any, weights: Any) -> Any:
    return sums[0] + factors[0] * weights, sums[1] + factors[1] * weights, sums[2] + factors[2] * weights


@helper(_nrt=False)  # it allocates nothing, so its views need no reference counts
def add_product(out: np.ndarray, left: np.ndarray, count: int, panels: np.ndarray) -> None:
    """out[:count] += left[:count] @ weights, for `panels = as_panels(weights)`. `out` is as wide as the panels."""
    depth = panels.shape[1]
    for index in range(len(panels)):
        panel, column = panels[index], index * PANEL
        for top in range(0, depth, _DEPTH):
            for row in range(0, count, 3):
                rows = row, min(row + 1, count - 1), min(row + 2, count - 1)  # a last, short tile repeats a row
                x, y, z = left[rows[0]], left[rows[1]], left[rows[2]]
                a, b = _load_tile(out, rows, column), _load_tile(out, rows, column + LANES)
                c, d = _load_tile(out, rows, column + 2 * LANES), _load_tile(out, rows, column + 3 * LANES)
                # Unsigned indices spare Numba's test for negative ones.
                for inner in range(np.uint64(top), np.uint64(min(top + _DEPTH, depth))):
                    factors = spread(x[inner]), spread(y[inner]), spread(z[inner])
                    a = _plus_products(a, factors, load(panel, inner, 0))
                    b = _plus_products(b, factors, load(panel, inner, LANES))
                    c = _plus_products(c, factors, load(panel, inner, 2 * LANES))
                    d = _plus_products(d, factors, load(panel, inner, 3 * LANES))
                _store_tile(out, rows, column, a)
                _store_tile(out, rows, column + LANES, b)
                _store_tile(out, rows, column + 2 * LANES, c)
                _store_tile(out, rows, column + 3 * LANES, d)


@kernel((numba.int64, MATRIX, numba.float32[:, :], PANELS), parallel=True)
def _multiply(parts: int, out: np.ndarray, left: np.ndarray, panels: np.ndarray) -> None:
    for part in numba.prange(parts):
        block = np.empty((_BLOCK, len(panels) * PANEL), np.float32)
        end = len(out) * (part + 1) // parts
        for first in range(len(out) * part // parts, end, _BLOCK):
            count = min(_BLOCK, end - first)
            block[:count] = 0
            add_product(block, left[first:], count, panels)
            for row in range(count):
                for column in range(np.uint64(out.shape[1])):
                    out[first + row, column] = block[row, column]
