"""A linear model of sparse and dense inputs side by side, which can be refitted cheaply."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from distill.models.fast import dual
from distill.models.fast.lanes import LANES

LOSSES = {"classification": dual.SOFTMAX, "multilabel": dual.SIGMOID, "regression": dual.SQUARED}
SWEEPS = 3
FEWEST_VISITS = 4000  # Few rows get more sweeps, as those cost little.


@dataclass(frozen=True)
class Features:
    ngrams: sparse.csr_array
    dense: np.ndarray

    def __len__(self) -> int:
        return len(self.dense)

    @cached_property
    def squares(self) -> np.ndarray:
        return (self.ngrams.power(2).sum(1) + np.einsum("ij,ij->i", self.dense, self.dense)).astype(np.float32)


class Solver:
    """Each fit starts from the last."""

    def __init__(self, features: Features, outputs: int, task: str) -> None:
        self.features, self.loss, self.random = features, LOSSES[task], np.random.default_rng(0)
        self.duals = np.zeros((len(features), outputs), np.float32)
        inputs = features.ngrams.shape[1] + features.dense.shape[1]
        self.padded = np.zeros((inputs, outputs + -outputs % LANES), np.float32)

    def fit(self, targets: np.ndarray, costs: np.ndarray) -> None:
        """Each row has its targets and the weight of its loss, which is 0 for a row that is left out."""
        rows, ngrams = np.flatnonzero((costs > 0) | self.duals.any(1)), self.features.ngrams
        inputs = ngrams.data, ngrams.indices, ngrams.indptr, self.features.dense, self.features.squares
        problem = np.ascontiguousarray(targets, np.float32), costs.astype(np.float32), self.loss
        for _ in range(min(10 * SWEEPS, max(SWEEPS, FEWEST_VISITS // len(rows)))):
            dual.sweep(self.random.permutation(rows), *inputs, *problem, self.duals, self.padded)

    @property
    def weights(self) -> list[np.ndarray]:
        """Those of the n-grams, and those of the dense inputs."""
        return np.split(self.padded[:, : self.duals.shape[1]], [self.features.ngrams.shape[1]])

    def scores(self, rows: np.ndarray | None = None) -> np.ndarray:
        ngrams, dense = self.features.ngrams, self.features.dense
        if rows is not None:
            ngrams, dense = ngrams[rows], dense[rows]
        first, second = np.split(self.padded, [ngrams.shape[1]])
        return (ngrams @ first + dense @ second)[:, : self.duals.shape[1]]

    def scores_from_others(self) -> np.ndarray:
        """Each row's scores without what it added to the weights itself, so that a wrong target can be undone."""
        return self.scores() - self.features.squares[:, None] * self.duals
