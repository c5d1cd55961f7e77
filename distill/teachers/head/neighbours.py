"""Letting each text's guess lean on those of the texts that are most like it."""

import numpy as np
import torch
from scipy import sparse

NEIGHBOURS = 10
ONE_WAY = 0.2  # The weight of a link where only one of two texts has the other among its nearest.
PASSES = 5


def neighbour_means(vectors: np.ndarray) -> sparse.csr_array:
    """A matrix that averages over each row and its nearest neighbours. The vectors have length 1."""
    every, count = torch.from_numpy(vectors), min(NEIGHBOURS + 1, len(vectors))
    nearest = torch.cat([(block @ every.T).topk(count, sorted=False).indices for block in every.split(256)])
    ones, starts = np.ones(nearest.numel(), np.float32), np.arange(len(vectors) + 1) * count
    links = sparse.csr_array((ones, nearest.flatten().numpy(), starts), (len(vectors), len(vectors)))
    links = links + links.T
    links.data = np.where(links.data > 1, 1, ONE_WAY).astype(np.float32)
    return sparse.csr_array(sparse.diags_array(1 / links.sum(1)) @ links)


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
