"""A cell is one condition's students, or its teachers, over all seeds. The seed is the unit of every mean."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from distill.results.records import Condition, Result
from distill.results.study import Study


@dataclass(eq=False)
class Cell:
    study: Study
    condition: Condition
    role: str
    results: list[Result]
    errors: dict[int, str]  # by seed

    @cached_property
    def by_seed(self) -> dict[int, list[Result]]:
        """The learners of each seed that ended well."""
        seeds = defaultdict(list)
        for result in self.results:
            if result.seed not in self.errors:
                seeds[result.seed].append(result)
        return dict(seeds)

    @property
    def missing(self) -> list[int]:
        return [seed for seed in self.condition.seeds if seed not in self.by_seed and seed not in self.errors]

    def values(self, field: str) -> dict[int, float]:
        """A field of `Result` by seed. Peers count as their mean."""
        seeds = {seed: [getattr(peer, field) for peer in peers] for seed, peers in self.by_seed.items()}
        return {seed: sum(values) / len(values) for seed, values in seeds.items() if None not in values}

    def score(self, field: str) -> tuple[float, float]:
        """A field's mean and margin. NaN once a seed has failed, as the survivors' mean would flatter."""
        values = list(self.values(field).values())
        if self.errors or not values:
            return np.nan, np.nan
        mean, margin = mean_and_margin(np.array(values))
        return float(mean), float(margin)

    def cost(self, field: str) -> float:
        """What one learner used on a seed that ended well."""
        values = self.values(field).values()
        return sum(values) / len(values) if values else np.nan

    @property
    def learners(self) -> int:
        return len({result.peer for result in self.results})

    def unlike_peers(self) -> dict[int, "Cell"]:
        """A cell for each peer if they differ in size, when their mean describes none of them."""
        if len({result.parameters for peers in self.by_seed.values() for result in peers}) < 2 or self.learners < 2:
            return {}
        peers = sorted({result.peer for result in self.results})
        return {peer: replace(self, results=[one for one in self.results if one.peer == peer]) for peer in peers}

    @cached_property
    def residuals(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """By seed, the test examples' indices and how far each one moves the accuracy from its mean."""
        found = {}
        for seed, peers in self.by_seed.items():
            test = self.study.outputs(self.condition, seed)
            assert test
            right = np.mean(
                [test.logits[peer.learner].argmax(1) == test.labels for peer in peers], axis=0, dtype=np.float32
            )
            found[seed] = test.rows, (right - right.mean()) / len(test.rows)
        return found


def read_cells(study: Study, condition: Condition) -> list[Cell]:
    """The condition's cells, the one that it is judged by first. That one exists before any seed ends."""
    results = study.results(condition)
    errors = {result.seed: result.error for result in reversed(results) if result.error is not None}
    roles = [role for role in ("student", "reference", "teacher") if any(result.role == role for result in results)]
    if len(errors) == len({result.seed for result in results}) and "student" not in roles:
        roles = ["teacher"] if condition.strategy == "teacher_only" else ["student", *roles]
    cells = []
    for role in roles:
        own = [result for result in results if result.role == role]
        # A teacher that ended well keeps its score when its student fails; never the other way round.
        sound = {one.seed for one in own} - {one.seed for one in own if one.error is not None}
        failed = {seed: error for seed, error in errors.items() if role == "student" or seed not in sound}
        cells.append(Cell(study, condition, role, own, failed))
    return cells


def mean_and_margin(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the first axis and half the width of its 95 % t interval, which is NaN for one value."""
    count, mean = len(values), values.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan
    return mean, stdtrit(count - 1, 0.975) * values.std(axis=0, ddof=1) / np.sqrt(count)
