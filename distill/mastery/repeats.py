"""Exports often give one answer a row for each skill that it is tagged with. This finds such rows by their outcomes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from distill.mastery.outcomes import Log
from distill.wording import listed

AGREEMENT = 0.98  # Now and then two skills that share problems follow each other as separate answers.
FALSE_ALARMS = 0.001  # This is for a whole log.
APART = 4  # Rows this far apart are taken to be different answers.


def join_repeats(log: Log) -> Log:
    """The log with a note that names any repeats, and with one moment for the rows of a repeated answer.

    Two exercises repeat an answer if, where one directly follows the other, the outcomes nearly always agree, and more
    often than both the exercises' difficulty and the learners' consistency explain.
    """
    order = np.argsort(log.learner, kind="stable")
    learner, exercise, correct, moment = (
        values[order] for values in (log.learner, log.exercise, log.correct, log.moment)
    )
    follows, apart = learner[1:] == learner[:-1], learner[APART:] == learner[:-APART]
    joined = follows & (moment[1:] == moment[:-1])
    # Where every row of an exercise is doubled, only each second row of a run agrees with the one before.
    same, position = follows & (exercise[1:] == exercise[:-1]), np.arange(len(follows), dtype=np.int32)
    second = (position - np.maximum.accumulate(np.where(same, -1, position))) % 2 == 1
    rows = np.flatnonzero(follows & ~joined & (second | ~same))
    pair, keys = pd.factorize(exercise[rows].astype(np.int64) * len(log.exercises) + exercise[rows + 1])
    count, agree = np.bincount(pair), np.bincount(pair, correct[rows] == correct[rows + 1]).astype(int)
    right = np.bincount(pair, correct[rows]) / count
    consistency = (np.count_nonzero(apart & (correct[APART:] == correct[:-APART])) + 1) / (apart.sum() + 1)
    by_chance = np.maximum(right**2 + (1 - right) ** 2, consistency)
    repeats = (agree >= AGREEMENT * count) & (bdtrc(agree - 1, count, by_chance) * len(count) < FALSE_ALARMS)
    if not repeats.any():
        return log
    joined[rows[repeats[pair]]] = True
    moments = np.empty_like(moment)
    moments[order] = np.cumsum(np.r_[True, ~joined])
    commonest = keys[repeats][np.argsort(-count[repeats], kind="stable")]
    names = [
        f"{log.exercises[a]} then {log.exercises[b]}"
        for a, b in zip(*np.divmod(commonest, len(log.exercises)), strict=True)
    ]
    total = count[repeats].sum()
    note = (
        f"Warning: {total:,} rows ({100 * total / len(order):.1f} %) seem to repeat the answer in the row before, "
        f"since their outcomes nearly always agree: {listed(names, 40)}. Each row counts as evidence on its own "
        "exercise, and `payoff` predicts them together."
    )
    return replace(log, moment=moments, notes=[*log.notes, note])
