"""A run set is one condition's students, or its teachers, over all seeds. The seed is the unit of every mean."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from distill.results.records import Condition, Outputs, Result
from distill.results.study import Study
from distill.tasks.metrics import Metric, find_metric, is_built_in, log_probabilities, own_metric


@dataclass(eq=False)
class RunSet:
    study: Study
    condition: Condition
    role: str
    results: list[Result]
    errors: dict[int, str]  # By seed.
    teacher: "RunSet | None" = None  # The one that agreement is measured with.
    _scores: dict[tuple[str, int], list[float]] = field(default_factory=dict, init=False)
    _influence: dict[tuple[str, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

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

    @property
    def learners(self) -> int:
        return len({result.peer for result in self.results})

    def unlike_peers(self) -> dict[int, "RunSet"]:
        """A run set for each peer if they differ in size, when their mean describes none of them."""
        if len({result.parameters for peers in self.by_seed.values() for result in peers}) < 2 or self.learners < 2:
            return {}
        peers = sorted({result.peer for result in self.results})
        return {peer: replace(self, results=[one for one in self.results if one.peer == peer]) for peer in peers}

    def cost(self, name: str) -> float:
        """The mean of a field of `Result` over the seeds that ended well."""
        values = [getattr(result, name) for peers in self.by_seed.values() for result in peers]
        return float(np.mean(values)) if values and None not in values else np.nan

    def score(self, by: Metric | str) -> tuple[float, float]:
        """The mean and margin of a metric, or of a field of `Result`.

        Both are NaN once a seed has failed, since the other seeds alone would flatter the condition.
        """
        if isinstance(by, str):
            values = [np.array([getattr(peer, by) for peer in peers], float).mean() for peers in self.by_seed.values()]
        else:
            values = list(self.scores(by).values())
        if self.errors or not values:
            return np.nan, np.nan
        mean, margin = mean_and_margin(np.array(values))
        return float(mean), float(margin)

    def scores(self, metric: Metric) -> dict[int, float]:
        """The test score of each seed that has one. Peers count as their mean."""
        return {seed: sum(peers) / len(peers) for seed in self.by_seed if (peers := self.peer_scores(metric, seed))}

    def peer_scores(self, metric: Metric, seed: int) -> list[float]:
        if (metric.name, seed) not in self._scores:
            peers = self.by_seed[seed]
            # A user's function that was imported for this report may have been edited since it was stored.
            if all(metric.name in peer.scores for peer in peers) and (is_built_in(metric.name) or _is_stored(metric)):
                scores = [peer.scores[metric.name] for peer in peers]
            else:
                scores = [metric(logits, labels) for logits, labels, _ in self._examples(metric, seed)]
            self._scores[metric.name, seed] = scores if np.isfinite(scores).all() else []
        return self._scores[metric.name, seed]

    def influence(self, metric: Metric, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """`Metric.influence` on one seed's score."""
        if (metric.name, seed) not in self._influence:
            if _is_stored(metric):
                stored = [np.array(peer.influence[metric.name]) for peer in self.by_seed[seed]]
                peers = [(np.arange(len(moves)), moves) for moves in stored]
            else:
                peers = [metric.influence(*examples) for examples in self._examples(metric, seed)]
            self._influence[metric.name, seed] = (
                peers[0][0],
                np.array([moves for _, moves in peers], np.float32).mean(0),
            )
        return self._influence[metric.name, seed]

    def _examples(self, metric: Metric, seed: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each peer's outputs, what they are scored against, and the rows. It is empty if the study lacks any."""
        test = None if _is_stored(metric) else self._outputs(seed)
        if not test or (metric.needs_logits and test.classes_only):
            return []
        if metric.selects:
            return [(logits, test.labels, test.rows) for logits in test.logits.values()]
        if metric.name == "churn":
            # Seeds are taken in separate pairs, so that their scores are independent.
            partner = dict(zip(self.condition.seeds[::2], self.condition.seeds[1::2], strict=False)).get(seed)
            other = self._outputs(partner)
            answers = list(other.logits.values()) if other else []
        else:
            other = self.teacher._outputs(seed) if self.teacher else None
            votes = [np.exp(log_probabilities(one)) for one in other.logits.values()] if other else []
            answers = [np.sum(votes, 0)] * len(test.logits)
        rows, ours, theirs = np.intersect1d(test.rows, other.rows if other else [], return_indices=True)
        pairs = zip(test.logits.values(), answers, strict=True) if len(rows) else ()
        return [(logits[ours], answer[theirs].argmax(1), rows) for logits, answer in pairs]

    def _outputs(self, seed: int | None) -> Outputs | None:
        """The test outputs of this run set's own learners."""
        test = self.study.outputs(self.condition, seed) if seed in self.by_seed else None
        learners = [peer.learner for peer in self.by_seed[seed]] if seed in self.by_seed else []
        if test and set(learners) <= set(test.logits):
            return replace(test, logits={learner: test.logits[learner] for learner in learners})
        return None


def read_run_sets(study: Study, condition: Condition) -> list[RunSet]:
    """The condition's run sets, the one that it is judged by first. That one exists before any seed ends."""
    results = study.results(condition)
    errors = {result.seed: result.error for result in reversed(results) if result.error is not None}
    roles = [role for role in ("student", "reference", "teacher") if any(result.role == role for result in results)]
    if len(errors) == len({result.seed for result in results}) and roles in ([], ["teacher"]):
        own_role = {"teacher_only": "teacher", "majority": "reference"}.get(condition.strategy, "student")
        roles = list(dict.fromkeys([own_role, *roles]))
    run_sets = []
    for role in roles:
        own = [result for result in results if result.role == role]
        # A teacher that ended well keeps its score when its student fails, but never the other way round.
        sound = {one.seed for one in own} - {one.seed for one in own if one.error is not None}
        failed = {seed: error for seed, error in errors.items() if role == "student" or seed not in sound}
        run_sets.append(RunSet(study, condition, role, own, failed))
    return run_sets


def stored_metric(name: str, condition: Condition) -> Metric:
    """A metric that a study names. A user's function is never imported for it: only its stored scores are read."""
    if not is_built_in(name):
        return own_metric(name, name not in condition.lower_is_better, _not_imported)
    metric = find_metric(name, condition.task)
    return replace(metric, title=condition.calls(metric.title))


def _not_imported(outputs: np.ndarray, labels: np.ndarray) -> float:
    raise NotImplementedError


def _is_stored(metric: Metric) -> bool:
    return metric.total is _not_imported


def mean_and_margin(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the first axis and half the width of its 95 % t interval, which is NaN for one value."""
    count, mean = len(values), values.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan
    return mean, stdtrit(count - 1, 0.975) * values.std(axis=0, ddof=1) / np.sqrt(count)
