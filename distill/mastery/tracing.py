"""Bayesian knowledge tracing: mastery of each skill may be gained or lost between one answer and the next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from distill.errors import UserError
from distill.mastery import baum_welch
from distill.mastery.baum_welch import NAMES
from distill.mastery.fit import check_restarts
from distill.mastery.outcomes import Log, row_slices
from distill.mastery.status import statuses

RESTARTS = 5
TYPICAL = [0.5, 0.1, 0.05, 0.3, 0.15]  # This is the first start, and what a skill with no answers gets.
SMOOTHING = 5.0  # Each parameter is drawn towards the typical one as if by this many cases, which a class's log needs.
LEAST_GAIN, MOST_SLIP = 0.15, 0.4  # A status needs mastery to mean clearly more right answers, and mostly right ones.
ROUGH, FINE = 0.03, 1e-4  # Every start climbs until a round gains less than the first; the best goes on to the second.


@dataclass
class Tracer:
    """Each skill's parameters, in the order of the log's exercises and of `NAMES`."""

    parameters: np.ndarray
    converged: np.ndarray

    def follow(self, log: Log) -> tuple[np.ndarray, np.ndarray]:
        """For each answer, its chance of being right given the earlier ones, and of mastery given it too."""
        sequence, _, skill_of = log.sequences()
        return baum_welch.follow(sequence, skill_of, log.correct, self.parameters)

    def advance(self, skill: np.ndarray, mastered: np.ndarray) -> np.ndarray:
        """The chance of mastery at the next answer, from that at the last."""
        learn, forget = self.parameters[skill, 1], self.parameters[skill, 2]
        return learn + (1 - forget - learn) * mastered

    def chance(self, skill: np.ndarray, mastered: np.ndarray) -> np.ndarray:
        """The chance of a right answer, given the chance of mastery."""
        guess, slip = self.parameters[skill, 3], self.parameters[skill, 4]
        return guess + (1 - slip - guess) * mastered


def fit_tracer(
    log: Log, forgets: bool = True, restarts: int = RESTARTS, seed: int = 0, smoothing: float = SMOOTHING
) -> Tracer:
    """Fit every skill. With no `smoothing`, the result is the maximum of the likelihood."""
    check_restarts(restarts)
    if not 0 <= smoothing < np.inf:
        raise UserError(f"The smoothing is a number of cases, from 0; got {smoothing:g}.")
    if not len(log.correct):
        raise UserError("There are no answers to fit.")
    starts = np.random.default_rng(seed).uniform(
        [0.05, 0.01, 0.01, 0.02, 0.02], [0.95, 0.4, 0.2, 0.6, 0.3], (restarts, 5)
    )
    starts[0] = TYPICAL
    starts[:, 2] *= forgets
    imagined = smoothing * np.array([TYPICAL, 1 - np.array(TYPICAL)])
    tracer = Tracer(np.tile(starts[0], (len(log.exercises), 1)), np.ones(len(log.exercises), bool))
    for skill, tree in _trees(log):
        scale = max(1.0, tree[2][0] / 1000)  # A gain matters less among very many learners.
        rough = [baum_welch.climb(tree, start, imagined, ROUGH * scale) for start in starts]
        best = max(rough, key=lambda run: run[1])[0]
        tracer.parameters[skill], _, tracer.converged[skill] = baum_welch.climb(tree, best, imagined, FINE * scale)
    return tracer


def _trees(log: Log) -> Iterator[tuple[int, tuple]]:
    """Each answered skill's tree: its nodes' parents and answers, and how many learners reach each and end there."""
    sequence, _, skill_of = log.sequences()
    skill, parent, answer, learners, depth = baum_welch.grow_tree(sequence, skill_of, log.correct, len(log.exercises)).T
    # A parent has at least as many learners as its child and less depth, so it still comes first.
    order = np.lexsort((depth - learners.astype(np.int64) * (depth.max() + 1), skill))
    firsts = np.r_[0, np.cumsum(np.bincount(skill))]
    place = np.empty(len(order), np.uint32)
    place[order] = np.arange(len(order)) - firsts[skill[order]]
    endings = learners - np.bincount(parent, learners * (depth > 0), len(order))
    for number in np.flatnonzero(np.diff(firsts) > 1).tolist():
        nodes = order[firsts[number] : firsts[number + 1]]
        yield (
            number,
            (place[parent[nodes]], answer[nodes].astype(np.uint8), learners[nodes].astype(float), endings[nodes]),
        )


class Trace:
    """A log followed answer by answer, as the tables that `distill mastery trace` writes."""

    def __init__(self, log: Log, tracer: Tracer) -> None:
        self.log, self.tracer = log, tracer
        self.sequence, self.learner_of, self.skill_of = log.sequences()
        self.p_right, self.p_mastered = baum_welch.follow(self.sequence, self.skill_of, log.correct, tracer.parameters)
        self.number = pd.Series(self.sequence).groupby(self.sequence, sort=False).cumcount().to_numpy(np.int32) + 1
        self.skills = self._skills()

    def _skills(self) -> pd.DataFrame:
        log, size = self.log, len(self.log.exercises)
        table = pd.DataFrame(self.tracer.parameters, columns=NAMES)
        table.insert(0, "skill", log.exercises)
        chances = np.where(log.correct, self.p_right, 1 - self.p_right)
        return table.assign(
            learners=np.bincount(self.skill_of, minlength=size),
            answers=np.bincount(log.exercise, minlength=size),
            log_likelihood=np.bincount(log.exercise, np.log(chances, out=chances), size),
            separates=(1 - table.slip - table.guess >= LEAST_GAIN) & (table.slip <= MOST_SLIP),
        )

    def learners(self) -> pd.DataFrame:
        """A row for each learner and each skill that they tried, as of their last answer."""
        answers, last = np.bincount(self.sequence), np.zeros(len(self.skill_of), int)
        np.maximum.at(last, self.sequence, np.arange(len(self.sequence)))
        mastered = self.p_mastered[last]
        table = self._names(self.learner_of, self.skill_of).assign(
            answers=answers,
            right=np.bincount(self.sequence, self.log.correct).astype(int),
            p_mastered=mastered,
            status=statuses(mastered, answers, self.skills.separates.to_numpy()[self.skill_of]),
            p_right_next=self.tracer.chance(self.skill_of, self.tracer.advance(self.skill_of, mastered)),
        )
        return table.iloc[np.lexsort((self.skill_of, self.learner_of))]

    def trajectories(self) -> Iterator[pd.DataFrame]:
        """A row for each answer, by learner and then skill, some at a time."""
        log = self.log
        order = np.lexsort((log.exercise, log.learner))
        for rows in (order[part] for part in row_slices(len(order), 6)):
            yield self._names(log.learner[rows], log.exercise[rows]).assign(
                answer=self.number[rows],
                correct=log.correct[rows].astype(np.int8),
                p_right=self.p_right[rows].round(6),
                p_mastered=self.p_mastered[rows].round(6),
            )

    def _names(self, learner: np.ndarray, skill: np.ndarray) -> pd.DataFrame:
        names = self.log.learners.learner.array.take(learner), self.skills.skill.array.take(skill)
        return pd.DataFrame({"learner": names[0], "skill": names[1]})
