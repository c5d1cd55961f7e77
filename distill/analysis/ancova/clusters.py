"""Standard errors for people whose scores are not independent, because they discussed in the same group.

Experiments have few clusters, where the usual sandwich finds too many effects. So residuals are rescaled to remove
its bias (CR2), and each test gets the degrees of freedom of the Wishart with the sandwich's mean and total variance.
"""

from itertools import product

import numpy as np


class ClusterRobust:
    def __init__(self, design: np.ndarray, residuals: np.ndarray, clusters: np.ndarray) -> None:
        order = np.argsort(clusters, kind="stable")
        self.starts = np.flatnonzero(np.diff(clusters[order], prepend=-1))
        self.basis, self.triangle = np.linalg.qr(design[order])
        self.residuals = residuals[order]
        self.rescaled = np.vstack([_rescale(rows) for rows in np.split(self.basis, self.starts[1:])])

    def spread(self, contrasts: np.ndarray) -> tuple[np.ndarray, float]:
        """The covariance of the contrasts' estimates, and its degrees of freedom."""
        in_basis = np.linalg.solve(self.triangle.T, contrasts.T)
        scores = self._by_cluster(self.rescaled @ in_basis * self.residuals[:, None])
        return scores.T @ scores, self._degrees(self.rescaled @ np.linalg.qr(in_basis)[0])

    def _degrees(self, weights: np.ndarray) -> float:
        """`weights` turn residuals into each cluster's score, for contrasts of variance 1 and covariance 0."""
        terms = weights.shape[1]
        fitted = [self._by_cluster(self.basis * column[:, None]) for column in weights.T]
        # With independent errors, cluster i's score s and cluster j's score t have the covariance
        # own[s, t][i] if i is j, less fitted[s][i] · fitted[t][j].
        pairs = list(product(range(terms), repeat=2))
        own = {(s, t): self._by_cluster(weights[:, s] * weights[:, t]) for s, t in pairs}
        shared = {(s, t): (fitted[s] * fitted[t]).sum(axis=1) for s, t in pairs}

        def inner(a: int, b: int, c: int, d: int) -> float:
            diagonal = own[a, b] @ (own[c, d] - shared[c, d]) - own[c, d] @ shared[a, b]
            return diagonal + np.sum((fitted[a].T @ fitted[c]) * (fitted[b].T @ fitted[d]))

        return terms * (terms + 1) / sum(inner(s, t, t, s) + inner(s, s, t, t) for s, t in pairs)

    def _by_cluster(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=0)


def _rescale(rows: np.ndarray) -> np.ndarray:
    """(I − rows rowsᵀ)^(−1/2) rows, without the square matrix. A direction that is fitted exactly gets zero."""
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    room = 1 - sizes**2
    return (left * np.where(room > 1e-9, sizes / np.sqrt(np.maximum(room, 1e-9)), 0)) @ right
