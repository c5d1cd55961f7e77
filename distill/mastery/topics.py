"""All topics at once: a net for each, and for each learner a status and an exercise to practise next."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from distill.data.tables import read_table
from distill.data.tables.names import label_key
from distill.errors import UserError
from distill.mastery.columns import EXERCISE, find_column
from distill.mastery.fit import USUAL_CORRELATION, Fit
from distill.mastery.level import Sharing, choose_sharing, log_ratios, prior_log_odds
from distill.mastery.outcomes import WELL, Outcomes, as_counts, dense, row_slices
from distill.mastery.status import MASTERED, statuses
from distill.wording import listed

MAX_PAIRS = 20_000_000  # learners × topics
LEAST_EXERCISES = 3  # Fewer leave a net under-determined.


def read_topics(path: Path) -> dict[str, list[str]]:
    """Each topic's exercises, in the file's order. An exercise may be in several topics."""
    table = read_table(path, expect=["exercise", "topic"])
    exercise, topic = find_column(table, None, EXERCISE), find_column(table, None, ["topic", "topicname", "topicid"])
    if not exercise or not topic:
        raise UserError(
            f"{path} needs the columns `exercise` and `topic`. It has: {listed(list(table.frame.columns))}."
        )
    spellings: dict[str, str] = {}
    topics: dict[str, list[str]] = {}
    for row, name, heading in table.frame.loc[table.frame[exercise] != "", [exercise, topic]].itertuples():
        if not heading:
            raise UserError(f"{path}, row {row}: {name[:40]!r} has no topic. Fill it in or delete the row.")
        topics.setdefault(spellings.setdefault(label_key(heading), heading), []).append(name)
    if not topics:
        raise UserError(f"{path} lists no exercises.")
    return topics


@dataclass
class Topics:
    fits: dict[str, Fit]
    p_mastered: np.ndarray  # learners × topics
    sharing: Sharing
    warnings: list[str]

    def tables(self) -> Iterator[pd.DataFrame]:
        """A row for each learner and topic, some learners at a time."""
        totals = [fit.outcomes.totals() for fit in self.fits.values()]
        answers, right = (np.column_stack([total[name] for total in totals]) for name in ("answers", "right"))
        practise = np.column_stack(list(map(_practise_next, self.fits.values(), self.p_mastered.T)))
        separates = np.array([fit.net.separates for fit in self.fits.values()])
        learners = next(iter(self.fits.values())).outcomes.learners.learner.to_numpy()
        for rows in row_slices(len(learners), 7 * len(self.fits)):
            size, p_mastered = len(learners[rows]), self.p_mastered[rows].ravel()
            status = statuses(p_mastered, answers[rows].ravel(), np.tile(separates, size))
            yield pd.DataFrame(
                {
                    "learner": np.repeat(learners[rows], len(self.fits)),
                    "topic": list(self.fits) * size,
                    "p_mastered": p_mastered,
                    "status": status,
                    "practise_next": np.where(status == MASTERED, "", practise[rows].ravel()),
                    "answers": answers[rows].ravel(),
                    "right": right[rows].ravel(),
                }
            )


def fit_topics(
    outcomes: Outcomes, topics: dict[str, list[str]], fit: Callable[[Outcomes], Fit], seed: int = 0
) -> Topics:
    """`fit` gives one topic's net of two classes. A topic that it refuses is named in the warnings."""
    if len(outcomes.learners) * len(topics) > MAX_PAIRS:
        raise UserError(
            f"Learners × topics may be {MAX_PAIRS:,} at most; got {len(outcomes.learners):,} × {len(topics):,}."
        )
    found, warnings = _match(outcomes.exercises, topics)
    answered = set(compress(outcomes.exercises, outcomes.answers(axis=0)))
    fits = {}
    for topic, exercises in found.items():
        try:
            if (count := len(answered.intersection(exercises))) < LEAST_EXERCISES:
                raise UserError(f"It needs answers to {LEAST_EXERCISES} exercises, and has them for {count}.")
            fits[topic] = fit(outcomes.select(exercises))
        except UserError as error:
            warnings.append(f"The topic {topic!r} is left out. {error}")
    if not fits:
        raise UserError(f"No topic could be fitted. {' '.join(warnings[:4])}")

    ratios = np.empty((len(outcomes.learners), len(fits)))
    for at, result in enumerate(fits.values()):
        evidence = as_counts(result.outcomes.evidence(result.net.correlation))
        ratios[:, at] = evidence.like(log_ratios(result.net.cautious(), evidence)).sum(axis=1)
    priors = np.array([result.net.prior for result in fits.values()])
    # A topic with no separate groups says nothing about a learner's level.
    telling = np.array([result.net.separates for result in fits.values()])
    sharing = choose_sharing([result for result in fits.values() if result.net.separates], seed)
    return Topics(fits, expit(ratios + prior_log_odds(ratios * telling, priors, sharing.spread)), sharing, warnings)


def _match(exercises: list[str], topics: dict[str, list[str]]) -> tuple[dict[str, list[str]], list[str]]:
    """Each topic's exercises as the answers spell them, and warnings about names that only one of the files has."""
    spelling = {label_key(name): name for name in exercises}
    found = {topic: dict.fromkeys(spelling.get(label_key(name)) for name in names) for topic, names in topics.items()}
    used, warnings = set().union(*found.values()), []
    if spare := [name for name in exercises if name not in used]:
        warnings.append(f"These exercises have no topic, so their answers are not used: {listed(spare, 20)}.")
    if absent := [name for names in topics.values() for name in names if label_key(name) not in spelling]:
        warnings.append(f"These exercises have a topic but no answers: {listed(absent, 20)}.")
    return {topic: [name for name in names if name] for topic, names in found.items()}, warnings


def _practise_next(result: Fit, p_mastered: np.ndarray) -> np.ndarray:
    """For each learner, the exercise on which they are furthest below those who have mastered the topic."""
    net, outcomes = result.net.cautious(), result.outcomes
    evidence = as_counts(outcomes.evidence(net.correlation))
    choices = np.empty(len(p_mastered), int)
    for rows in row_slices(*evidence.shape):
        right, wrong = evidence.right[rows].toarray(), evidence.wrong[rows].toarray()
        chance = net.well[0] + p_mastered[rows, None] * (net.well[1] - net.well[0])
        # The learner's own record on an exercise takes over from the net's guess as it grows.
        chance += (net.correlation or USUAL_CORRELATION) * (right - (right + wrong) * chance)
        # An exercise that is already done well comes after all others, and one that runs backwards comes last.
        done_well = dense(outcomes.cells[rows]) == WELL
        best = np.argmax(net.well[1] - chance - 2 * done_well - 4 * (net.backwards & net.separates), axis=1)
        # Without a status to settle, doing well on everything leaves nothing to practise.
        choices[rows] = np.where(done_well.all(axis=1) & (not net.separates), -1, best)
    return np.array([*net.exercises, ""], object)[choices]
