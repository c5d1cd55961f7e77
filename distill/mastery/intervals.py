"""Intervals for the net's probabilities that allow for not knowing who is in which class."""

import numpy as np
from scipy import sparse

from distill.analysis.statistics import wilson
from distill.mastery.em import FLOOR
from distill.mastery.net import Net
from distill.mastery.outcomes import Cells, Counts, Indicators, Outcomes

JOINT_PARAMETERS = 600  # the information matrix is inverted in blocks of about this size


def intervals(net: Net, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """The 95 % limits, low and high, of `net.parameters`, for a net fitted to `outcomes`.

    Each is Wilson's interval at the number of learners of known class that would give the same standard error.
    Unlike a symmetric interval, it keeps its width at an estimate of 0 or 1.
    """
    posterior = net.posterior(outcomes)
    evidence = outcomes.evidence(net.correlation)
    estimate = np.clip(net.parameters, FLOOR, 1 - FLOOR)
    size = np.full_like(estimate, np.inf)
    group = JOINT_PARAMETERS // len(estimate)
    for first in range(0, len(net.exercises), group):
        columns = np.r_[0, 1 + np.arange(len(net.exercises))[first : first + group]]
        found = _effective_size(estimate[:, columns], evidence[:, first : first + group], posterior)
        size[:, columns] = np.minimum(size[:, columns], found)
    return wilson(estimate, size)


def _effective_size(estimate: np.ndarray, cells: Cells | Counts, posterior: np.ndarray) -> np.ndarray:
    """Louis's identity: observed information is that with known classes, less the scores' posterior covariance.

    The parameters are each class's log size and the logits of its probabilities.
    """
    classes, width = estimate.shape
    counts, lost = np.zeros((classes, 2 * width - 1)), np.zeros((classes, width, classes, width))
    scorers = [_scorer(row[1:]) for row in estimate]
    for rows, block in Indicators(cells):
        belief = posterior[rows].T
        counts += belief @ block
        scores = [block @ scorer for scorer in scorers]
        for k, m in zip(*np.triu_indices(classes), strict=True):
            covariance = belief[k] * ((k == m) - belief[m])
            product = (scores[k].T * covariance) @ scores[m]
            lost[k, :, m] += product.toarray() if sparse.issparse(product) else product
            lost[m, :, k] = lost[k, :, m].T
    tried = np.column_stack([counts[:, 0], counts[:, 1:width] + counts[:, width:]])
    spread = estimate * (1 - estimate)
    known = np.maximum(np.column_stack([tried[:, 0], (tried * spread)[:, 1:]]), 1e-100).ravel()
    scale = np.outer(known**-0.5, known**-0.5)
    kept, directions = np.linalg.eigh(np.eye(len(known)) - lost.reshape(scale.shape) * scale)
    # A direction that the data does not determine gets a huge variance, and its intervals span 0 to 1.
    inflation = (directions / np.clip(kept, 1e-9, 1)) @ directions.T
    size = tried / np.diag(inflation).reshape(classes, width)
    shares = estimate[:, 0]
    slope = np.diag(shares) - np.outer(shares, shares)  # The shares' derivatives with respect to the log sizes.
    size[:, 0] = spread[:, 0] / np.diag(slope @ (inflation * scale)[::width, ::width] @ slope)
    return size


def _scorer(well: np.ndarray) -> sparse.csr_array:
    """Maps a row of `Indicators` to its score, were the learner known to be in this class."""
    residuals = sparse.vstack([sparse.diags_array(-well), sparse.diags_array(1 - well)])
    return sparse.csr_array(sparse.block_diag([np.ones((1, 1)), residuals]))
