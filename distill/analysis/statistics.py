"""The tests behind every verdict. docs/statistics.md derives them."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri, stdtr

ALPHA = 0.05
ROUNDING = 5e-7  # accuracies closer than this are equal: one example in a million moves them more


def is_constant(values: np.ndarray) -> bool:
    return bool(np.ptp(values) < ROUNDING)


def p_value(values: np.ndarray, null: float = 0.0) -> float:
    """The two-sided t test of the hypothesis that two or more values have the mean `null`."""
    count, distance = len(values), abs(values.mean() - null)
    if distance < ROUNDING:
        return 1.0
    if is_constant(values):
        # Accuracy moves in steps, so a few seeds tie by chance. The t test would call that certainty.
        return 2.0 ** (1 - count)
    return float(2 * stdtr(count - 1, -distance * np.sqrt(count) / values.std(ddof=1)))


def holm(p_values: Sequence[float]) -> Sequence[float]:
    """Holm's step-down adjustment, in the order given."""
    if len(p_values) < 2:
        return p_values  # This spares a slow import.
    from statsmodels.stats.multitest import multipletests

    return multipletests(p_values, method="holm")[1]


def shared_example_variance(seeds: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
    """The variance of a mean over seeds that their spread cannot show, as it moves them all together.

    Each seed gives its test examples' indices and their centred contributions to its score. If examples are
    resampled by index, two seeds' scores covary by the sum of the products of their contributions. The result
    is that covariance averaged over pairs of seeds, exactly, with no draws. A seed is never paired with
    itself: that part is in the seeds' spread already.
    """
    first = min(int(rows.min()) for rows, _ in seeds)
    total = np.zeros(max(int(rows.max()) for rows, _ in seeds) - first + 1)
    products = 0.0
    for rows, contributions in seeds:
        own = np.bincount(rows - first, contributions, len(total))
        products += float(own @ total)
        total += own
    return max(0.0, products / (len(seeds) * (len(seeds) - 1) / 2))


def widen(margin: float, variance: float) -> float:
    """A 95 % margin that also covers an independent, normal source of noise."""
    return float(np.hypot(margin, ndtri(1 - ALPHA / 2) * np.sqrt(variance)))
