"""A contrast is a weighted sum of conditions' test scores, taken seed by seed. Comparisons and claims are contrasts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import isnan, nan, sqrt

import numpy as np

from distill.analysis.statistics import ALPHA, Estimate, holm, shared_example_variance
from distill.results.runs import RunSet
from distill.tasks.metrics import Metric

ROUNDING = 5e-7  # Scores that differ by less than this share of their size are equal.


@dataclass
class Test:
    """Tests on which side of its bounds an estimate's true value lies. Without an estimate, `p` is NaN."""

    estimate: Estimate | None
    bounds: tuple[float, float]
    p_holm: float = nan

    def __post_init__(self) -> None:
        self.p = self.estimate.p_value(self.nearest_bound) if self.estimate else nan

    @property
    def nearest_bound(self) -> float:
        return min(self.bounds, key=lambda bound: abs(self.estimate.mean - bound) if self.estimate else 0)

    @property
    def inside(self) -> bool:
        return self.estimate is not None and self.bounds[0] < self.estimate.mean < self.bounds[1]

    @property
    def significant(self) -> bool:
        return self.p_holm < ALPHA


@dataclass
class Contrast:
    """What could not be measured is NaN."""

    seeds: int = 0
    mean: float = nan
    estimate: Estimate | None = None
    note: str = ""  # It says why there is no estimate, or what is unusual about it.

    @property
    def margin(self) -> float:
        """Half of the 95 % interval over seeds and test examples, on which verdicts rest."""
        return self.estimate.margin() if self.estimate else nan

    @property
    def seed_margin(self) -> float:
        return self.estimate.seed_margin() if self.estimate else nan

    @property
    def sequential(self) -> bool:
        return self.estimate is not None and self.estimate.sequential

    def columns(self, test: Test, verdict: str) -> dict[str, object]:
        """What comparisons.csv and claims.csv have in common."""
        return {
            "ci_low": self.mean - self.seed_margin,
            "ci_high": self.mean + self.seed_margin,
            "p_holm": test.p_holm,
            "verdict": verdict,
            "seeds": self.seeds,
            "p": test.p,
            "resampled_low": self.mean - self.margin,
            "resampled_high": self.mean + self.margin,
            "resampling_changes_verdict": self.seed_margin < abs(self.mean - test.nearest_bound) <= self.margin,
            "sequential": self.sequential,
            "note": self.note,
        }


def measure(terms: list[tuple[float, RunSet]], metric: Metric, sequential: bool = False) -> Contrast:
    """The test is sequential if that is asked for, or if someone could have stopped at an earlier result."""
    run_sets = [runs for _, runs in terms]
    if len({runs.condition.data_digest for runs in run_sets}) > 1:
        return Contrast(note="different data")
    if any(runs.errors for runs in run_sets):
        return Contrast(note="a seed failed")
    scores = [runs.scores(metric) for runs in run_sets]
    seeds = sorted(set.intersection(*map(set, scores)))
    if not seeds:
        return Contrast(note="no shared seed" if all(scores) else "no score")
    table = np.array([[score[seed] for score in scores] for seed in seeds])
    values, rounding = table @ [weight for weight, _ in terms], ROUNDING * np.abs(table).max()
    mean = float(values.mean()) if abs(values.mean()) > rounding else 0.0
    if len(seeds) == 1:
        return Contrast(1, mean, note="one seed")

    examples = [
        (
            np.concatenate([runs.influence(metric, seed)[0] for runs in run_sets]),
            np.concatenate([weight * runs.influence(metric, seed)[1] for weight, runs in terms]),
        )
        for seed in seeds
    ]
    spread = float(values.std(ddof=1)) if np.ptp(values) > rounding else 0.0
    unfinished = any(runs.missing for runs in run_sets)
    sequential = sequential or unfinished or _gained_seeds(run_sets)
    estimate = Estimate(len(seeds), mean, spread, sqrt(shared_example_variance(examples)), sequential)
    notes = ["same on every seed"] * (spread == 0) + ["seeds missing"] * unfinished
    return Contrast(len(seeds), mean, estimate, "; ".join(notes))


def _gained_seeds(run_sets: list[RunSet]) -> bool:
    """Whether these conditions were all in the study at a time when they had enough seeds for a test, but fewer."""
    conditions = [runs.condition for runs in run_sets]
    shared = len(set.intersection(*(set(condition.seeds) for condition in conditions)))
    newest = max(condition.order for condition in conditions)
    return any(2 <= seeds < shared and newest <= last for one in conditions for seeds, last in one.extensions)


def correct(tests: Iterable[tuple[object, Test]]) -> None:
    """Fill in `p_holm`, within each family. Takes pairs of a family's key and a test."""
    families = defaultdict(list)
    for family, test in tests:
        if not isnan(test.p):
            families[family].append(test)
    for members in families.values():
        for test, p in zip(members, holm([test.p for test in members]), strict=True):
            test.p_holm = float(p)
