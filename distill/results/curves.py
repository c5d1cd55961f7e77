"""Mean learning curves over seeds that stop at different steps.

Lessons are aligned at their starts, and a seed that has stopped keeps its last value. Every point
is therefore a mean over all seeds, not over those that happened to train longest.
"""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

import numpy as np

from distill.results.runs import RunSet, mean_and_margin

MOST_POINTS = 200  # in one lesson


class Segment(NamedTuple):
    """One lesson of a mean curve."""

    start: float  # where it begins if each earlier lesson is as long as its longest seed
    x: np.ndarray  # from the lesson's start
    mean: np.ndarray
    margin: np.ndarray  # half of the 95 % interval; NaN for one seed


def mean_curve(runs: RunSet, metric: str, against: str = "step") -> list[Segment]:
    """A segment per lesson that recorded `metric`; none if a seed failed."""
    if runs.errors:
        return []
    lessons: dict[int, dict[int, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    lengths: dict[int, float] = defaultdict(float)
    for result in runs.results:
        for place, (_, group) in enumerate(groupby(result.curve, key=lambda point: point["lesson"])):
            points = list(group)
            start = points[0][against]
            lengths[place] = max(lengths[place], points[-1][against] - start)
            line = [(point[against] - start, point[metric]) for point in points if point.get(metric) is not None]
            if line:
                lessons[place][result.seed].append(np.array(line).T)
    return [
        _average(sum(lengths[earlier] for earlier in range(place)), list(seeds.values()))
        for place, seeds in sorted(lessons.items())
    ]


def _average(start: float, seeds: list[list[np.ndarray]]) -> Segment:
    x = np.unique(np.concatenate([line[0] for peers in seeds for line in peers]))
    if len(x) > MOST_POINTS:
        x = x[np.linspace(0, len(x) - 1, MOST_POINTS).round().astype(int)]
    values = np.array([sum(np.interp(x, *line) for line in peers) / len(peers) for peers in seeds])
    return Segment(start, x, *mean_and_margin(values))
