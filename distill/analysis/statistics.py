"""The tests behind every verdict. docs/statistics.md derives them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import exp, hypot, inf, log, sqrt
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 1000  # No larger number is suggested.
# The sequential test's prior on the mean, in standard deviations, has this precision. It suits 5 to 30 seeds.
PRIOR_PRECISION = 0.5


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with the noise of the seeds and that of the test examples."""

    seeds: int
    mean: float
    spread: float  # The standard deviation between seeds.
    example_error: float = 0.0  # The standard error from the choice of test examples, which no seed shrinks.
    sequential: bool = False  # Its intervals then hold at every number of seeds at once.

    def seed_margin(self, alpha: float = ALPHA) -> float:
        """Half the width of the interval that takes the test examples as fixed."""
        count = self.seeds
        if self.spread == 0:
            # Scores move in steps, so a few seeds tie by chance. The sign test says how many must.
            return 0.0 if 2.0 ** (1 - count) < alpha else inf
        critical = sequential_t(count, alpha) if self.sequential else -stdtrit(count - 1, alpha / 2)
        return float(critical * self.spread / sqrt(count))

    def example_margin(self, alpha: float = ALPHA) -> float:
        """A mean that is near the edge may cross it at any look, so the sequential test allows half the level."""
        return float(-ndtri(alpha / (4 if self.sequential else 2)) * self.example_error)

    def margin(self, alpha: float = ALPHA) -> float:
        """Half the width of the interval that covers both seeds and test examples."""
        return hypot(self.seed_margin(alpha), self.example_margin(alpha))

    def p_value(self, null: float = 0.0) -> float:
        """The smallest alpha at which the interval leaves out `null`, found by bisection."""
        low, high = log(1e-100), 0.0
        for _ in range(48):
            middle = (low + high) / 2
            low, high = (low, middle) if self.margin(exp(middle)) < abs(self.mean - null) else (middle, high)
        return exp(high)

    def seeds_needed(self, distance: float, alpha: float) -> int | None:
        """How many seeds in all should tell the mean from a value at this distance, if no spread changes."""
        if replace(self, sequential=True).example_margin(alpha) >= distance:
            return None
        for count in range(self.seeds + 1, MOST_SEEDS + 1):
            later = replace(self, seeds=count, sequential=True)
            if later.margin(alpha) + ndtri(POWER) * self.spread / sqrt(count) < distance:
                return count
        return None


def sequential_t(count: int, alpha: float) -> float:
    """The t statistic at which the scale-invariant mixture martingale of Wang and Ramdas (2023) reaches 1 / alpha."""
    total = count + PRIOR_PRECISION
    ratio = total * (1 - (alpha**2 * PRIOR_PRECISION / total) ** (1 / count))
    return sqrt(ratio * (count - 1) / (count - ratio)) if ratio < count else inf


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    """The 95 % limits of a share of `count` cases, or of arrays of them. They stay apart at a share of 0 or 1."""
    z = ndtri(1 - ALPHA / 2)
    centre, radius = count * share + z**2 / 2, z * np.sqrt(count * share * (1 - share) + z**2 / 4)
    return np.clip((centre - radius) / (count + z**2), 0, share), np.clip((centre + radius) / (count + z**2), share, 1)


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
