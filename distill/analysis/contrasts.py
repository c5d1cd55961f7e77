"""A contrast is a weighted sum of conditions' test scores, taken seed by seed. Comparisons and claims are contrasts."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, isnan, nan

import numpy as np

from distill.analysis.statistics import ALPHA, holm, is_constant, p_value, shared_example_variance, widen
from distill.results.runs import RunSet, mean_and_margin
from distill.tasks.metrics import Metric


@dataclass
class Contrast:
    """Tests on which side of its bounds the true value lies. What could not be measured is NaN."""

    bounds: tuple[float, float] = (0.0, inf)
    seeds: int = 0
    mean: float = nan
    margin: float = nan  # half of the 95 % interval over seeds
    resampled_margin: float = nan  # over seeds and test examples
    p: float = nan
    p_holm: float = nan
    note: str = ""  # why there is no test, or what is unusual about it

    @property
    def tested(self) -> bool:
        return not isnan(self.p)

    @property
    def interval(self) -> tuple[float, float]:
        return self.mean - self.margin, self.mean + self.margin

    def verdict(self, inside: str, outside: str, undecided: str) -> str:
        if not self.p_holm < ALPHA:
            return undecided
        return inside if self.bounds[0] < self.mean < self.bounds[1] else outside

    @property
    def fragile(self) -> bool:
        """Whether resampling the test examples would undo the verdict."""
        return self.p_holm < ALPHA and any(abs(self.mean - bound) <= self.resampled_margin for bound in self.bounds)

    def columns(self) -> dict[str, object]:
        """What comparisons.csv and claims.csv have in common, after their own columns."""
        return {
            "seeds": self.seeds,
            "p": self.p,
            "resampled_low": self.mean - self.resampled_margin,
            "resampled_high": self.mean + self.resampled_margin,
            "resampling_changes_verdict": self.fragile,
            "note": self.note,
        }


def measure(terms: list[tuple[float, RunSet]], metric: Metric, bounds: tuple[float, float] = (0.0, inf)) -> Contrast:
    run_sets = [runs for _, runs in terms]
    if len({runs.condition.data_digest for runs in run_sets}) > 1:
        return Contrast(bounds, note="different data")
    if any(runs.errors for runs in run_sets):
        return Contrast(bounds, note="a seed failed")
    scores = [(weight, runs.scores(metric)) for weight, runs in terms]
    seeds = sorted(set.intersection(*(set(score) for _, score in scores)))
    if not seeds:
        return Contrast(bounds, note="no shared seed" if all(score for _, score in scores) else "no score")
    values = np.array([sum(weight * score[seed] for weight, score in scores) for seed in seeds])
    mean, margin = map(float, mean_and_margin(values))
    if len(seeds) == 1:
        return Contrast(bounds, 1, mean, note="one seed")

    examples = [
        (
            np.concatenate([runs.influence(metric, seed)[0] for runs in run_sets]),
            np.concatenate([weight * runs.influence(metric, seed)[1] for weight, runs in terms]),
        )
        for seed in seeds
    ]
    notes = ["same on every seed"] if is_constant(values) else []
    notes += ["seeds missing"] if any(runs.missing for runs in run_sets) else []
    return Contrast(
        bounds,
        len(seeds),
        mean,
        margin,
        widen(margin, shared_example_variance(examples)),
        p_value(values, null=min(bounds, key=lambda bound: abs(mean - bound))),
        note="; ".join(notes),
    )


def correct(contrasts: Iterable[tuple[object, Contrast]]) -> None:
    """Fill in `p_holm`, within each family. Takes pairs of a family's key and a contrast."""
    families: dict[object, list[Contrast]] = {}
    for family, contrast in contrasts:
        if contrast.tested:
            families.setdefault(family, []).append(contrast)
    for members in families.values():
        for contrast, p in zip(members, holm([contrast.p for contrast in members]), strict=True):
            contrast.p_holm = float(p)
