"""A sparse matrix times a dense one, with every sum in a fixed order."""

import numba
import numpy as np
import torch
from torch import Tensor

from distill.models.fast.runtime import INTEGERS, kernel


def sum_rows(source: Tensor, sources: np.ndarray, targets: np.ndarray, scales: np.ndarray, count: int) -> Tensor:
    """A matrix of `count` rows, where row targets[i] has gained scales[i] * source[sources[i]] for every i."""
    rows, starts, weights = map(torch.from_numpy, _by_target(sources, targets, scales, count))
    return torch.nn.functional.embedding_bag(rows, source.detach(), starts, mode="sum", per_sample_weights=weights)


@kernel((INTEGERS, INTEGERS, numba.float32[::1], numba.int64))
def _by_target(
    sources: np.ndarray, targets: np.ndarray, scales: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort: the sources, where each target's start, and the scales."""
    starts, rows, weights = np.zeros(count, np.int64), np.empty_like(sources), np.empty_like(scales)
    for target in targets:
        starts[target] += 1
    for target in range(1, count):
        starts[target] += starts[target - 1]
    for i in range(len(targets) - 1, -1, -1):
        place = starts[targets[i]] = starts[targets[i]] - 1
        rows[place], weights[place] = sources[i], scales[i]
    return rows, starts, weights
