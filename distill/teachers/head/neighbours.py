"""Letting each text's guess lean on those of the texts that are most like it."""

import numpy as np
import torch
from scipy import sparse

NEIGHBOURS = 10
PASSES = 5


def neighbour_means(vectors: np.ndarray) -> sparse.csr_array:
    """A matrix that averages over each row and its nearest neighbours. The vectors have length 1."""
    every, count = torch.from_numpy(vectors), min(NEIGHBOURS + 1, len(vectors))
    nearest = torch.cat([(block @ every.T).topk(count, sorted=False).indices for block in every.split(256)])
    weights, starts = np.full(nearest.numel(), 1 / count, np.float32), np.arange(len(vectors) + 1) * count
    return sparse.csr_array((weights, nearest.flatten().numpy(), starts), (len(vectors), len(vectors)))


def smoothed(
    guesses: np.ndarray, means: sparse.csr_array, strength: float, rows: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """`strength` is the neighbours' share in each guess. The `rows` keep their `truth`, and pass it on."""
    found = guesses.copy()
    for _ in range(PASSES):
        found[rows] = truth
        found = (1 - strength) * guesses + strength * (means @ found)
    found[rows] = truth
    return found
