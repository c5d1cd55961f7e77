"""The classes' shares among the unlabelled texts: estimating them, and holding guesses to them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

ITERATIONS = 30
MOST_DOUBT = 0.1


@dataclass
class Shares:
    """`doubt` is how far the shares move towards each set of guesses that is held to them."""

    values: np.ndarray
    doubt: float

    def hold(self, logits: np.ndarray) -> np.ndarray:
        values = self.values ** (1 - self.doubt) * special.softmax(logits, 1).mean(0) ** self.doubt
        self.values = values / values.sum()
        return with_shares(logits, self.values)


def estimate_shares(held_out: np.ndarray, labels: np.ndarray, known: np.ndarray, unlabeled: np.ndarray) -> Shares:
    """The labels' shares, `known`, corrected as far as a model's guesses show that the unlabelled texts differ.

    `held_out` are its probabilities for rows with these `labels`, and `unlabeled` its mean ones for the unlabelled.
    People often label equally many texts of each class, however rare some are.
    """
    counts = np.bincount(labels, minlength=len(known))
    guesses = np.eye(len(known))[labels].T @ held_out
    confusion = np.where(counts[:, None] > 0, guesses / np.maximum(counts, 1)[:, None], np.eye(len(known)))
    shifted = known
    for _ in range(ITERATIONS):  # EM for the shares that would give the unlabelled texts' mean guess.
        shifted = shifted * (confusion @ (unlabeled / np.maximum(shifted @ confusion, 1e-12)))
    # As in the James-Stein estimator, a difference counts as far as it exceeds what chance would give.
    chance = np.square(held_out - confusion[labels]).sum() / max(1, len(labels) - (counts > 0).sum()) / len(labels)
    trust = max(0.0, 1 - 2 * chance / max(np.square(unlabeled - known @ confusion).sum(), 1e-12))
    corrected = known + trust * (shifted / shifted.sum() - known)
    # In between, the few labels of each class make the correction noisy, and the mean guess itself is nearer the truth.
    mixed = 4 * trust * (1 - trust)
    return Shares(corrected + mixed * (unlabeled - corrected), MOST_DOUBT * mixed)


def with_shares(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Probabilities from the logits plus an offset for each class, such that they average to the shares."""
    odds, factors = special.softmax(logits, 1) + np.float32(1e-12), np.ones(len(shares), np.float32)
    for _ in range(ITERATIONS):
        factors = (shares * len(odds) / ((1 / (odds @ factors)) @ odds)).astype(np.float32)
        factors /= factors.max()
    return odds * factors / (odds @ factors)[:, None]
