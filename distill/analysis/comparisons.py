"""Verdicts on pairs of conditions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import pandas as pd

from distill.analysis.baselines import Pair
from distill.analysis.contrasts import Contrast, Test, correct, measure
from distill.analysis.groups import Group
from distill.analysis.statistics import ALPHA, MOST_SEEDS
from distill.results.runs import RunSet
from distill.results.settings import setting_columns

MARGIN = 0.5  # In points, or for a metric with a unit of its own, in percent of the baseline's score.
UNDECIDED = "no difference detected"
COLUMNS = [
    *("experiment", "dataset", "condition", "baseline", "difference", "ci_low", "ci_high", "p_holm", "verdict"),
    *("subset", "seeds", "p", "resampled_low", "resampled_high", "resampling_changes_verdict", "note"),
    *("metric", "seeds_needed", "margin", "p_equivalent", "sequential"),
]


@dataclass
class Comparison:
    group: Group
    runs: RunSet
    other: RunSet  # The baseline.
    contrast: Contrast
    differs: Test
    equivalent: Test
    alpha: float = ALPHA  # The level that Holm's correction will ask of it while it is undecided.

    @property
    def condition(self) -> str:
        return self.runs.condition.name

    @property
    def baseline(self) -> str:
        return self.other.condition.name

    @property
    def gain(self) -> float:
        """The difference, with the sign that makes an improvement positive."""
        return self.contrast.mean if self.group.metric.higher_is_better else -self.contrast.mean

    @property
    def verdict(self) -> str:
        """It is empty where nothing could be tested, and the contrast's note says why."""
        if self.differs.significant:
            return "better" if self.gain > 0 else "worse"
        return "equivalent" if self.equivalent.significant else UNDECIDED if self.contrast.estimate else ""

    @cached_property
    def seeds_needed(self) -> int | None:
        """The seeds in all that should decide it, if it is undecided and seeds can."""
        estimate = self.contrast.estimate
        if not estimate or self.verdict != UNDECIDED:
            return None
        needed = estimate.seeds_needed(self._distance, self.alpha)
        return needed and needed * (2 if self.group.metric.name == "churn" else 1)

    @property
    def advice(self) -> str:
        """What would decide it."""
        estimate = self.contrast.estimate
        if not estimate or self.verdict != UNDECIDED:
            return ""
        if self.seeds_needed:
            return f"needs about {self.seeds_needed} seeds"
        examples_alone = replace(estimate, sequential=True).example_margin(self.alpha)
        return "the test set is too small" if examples_alone >= self._distance else f"needs over {MOST_SEEDS} seeds"

    @property
    def note(self) -> str:
        return "; ".join(filter(None, [self.contrast.note, self.advice]))

    @property
    def _distance(self) -> float:
        """How narrow the interval must get to leave out zero, or else the margin."""
        return max(abs(self.contrast.mean), self.equivalent.bounds[1] - abs(self.contrast.mean))


def compare(pairs: Iterable[Pair], margin: float = MARGIN, sequential: bool = False) -> list[Comparison]:
    """Test each pair, with Holm's correction within an experiment and data set."""
    comparisons = [_compare(*pair, margin, sequential) for pair in pairs]
    families = [(one.group.experiment, one.group.dataset) for one in comparisons]
    correct(zip(families, (one.differs for one in comparisons), strict=True))
    correct(zip(families, (one.equivalent for one in comparisons), strict=True))
    left = Counter(family for family, one in zip(families, comparisons, strict=True) if one.verdict == UNDECIDED)
    for family, one in zip(families, comparisons, strict=True):
        one.alpha = ALPHA / max(1, left[family])
    return comparisons


def _compare(group: Group, runs: RunSet, other: RunSet, margin: float, sequential: bool) -> Comparison:
    # Agreement is measured with the same teacher on both sides.
    baseline = replace(other, teacher=runs.teacher) if group.metric.name == "agreement" else other
    contrast = measure([(1, runs), (-1, baseline)], group.metric, sequential)
    bound = margin / 100 * (1 if group.metric.scale == 100 else abs(baseline.score(group.metric)[0]))
    equivalent = Test(contrast.estimate, (-bound, bound))
    if contrast.estimate and not equivalent.inside:
        equivalent.p = 1.0
    return Comparison(group, runs, other, contrast, Test(contrast.estimate, (0.0, inf)), equivalent)


def comparisons_frame(comparisons: list[Comparison], swept: Sequence[str] = ()) -> pd.DataFrame:
    rows = [
        setting_columns(one.runs.condition, swept)
        | {"experiment": one.group.experiment, "dataset": one.group.dataset, "subset": one.group.subset}
        | {"condition": one.condition, "baseline": one.baseline, "difference": one.contrast.mean}
        | one.contrast.columns(one.differs, one.verdict)
        | {"metric": one.runs.condition.calls(one.group.metric.name), "seeds_needed": one.seeds_needed}
        | {"note": one.note, "margin": one.equivalent.bounds[1], "p_equivalent": one.equivalent.p_holm}
        for one in comparisons
    ]
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*COLUMNS, *swept]))).astype({"seeds_needed": float})
