"""What is known about a learner just before each answer. Every feature uses their earlier answers only."""

import numpy as np
import pandas as pd
from scipy.special import logit, softmax

from distill.mastery.em import log_table
from distill.mastery.net import Net
from distill.mastery.outcomes import Log, did_well

FEATURE = np.float32  # a log's features are most of its memory


class History:
    """Each answer's earlier answers: on the same exercise (`tried`, `right`) and on any."""

    def __init__(self, log: Log) -> None:
        self.log = log
        pair = log.learner.astype(np.int64) * len(log.exercises) + log.exercise
        self.tried, self.right, self.on_exercise = _record(pair, log.correct)
        self.overall = _record(log.learner, log.correct)[2]

    def mastery(self, net: Net) -> np.ndarray:
        """How far the learner's earlier answers move the net's log odds of doing well on this exercise."""
        log, classes = self.log, len(net.shares)
        well = np.full((classes, len(log.exercises)), 0.5)  # an exercise that the net never saw says nothing
        well[:, pd.Index(log.exercises).get_indexer(net.exercises)] = net.well
        table = log_table(np.column_stack([net.shares, well]))
        evidence = np.stack([np.zeros_like(well), *np.split(table[:, 1:], 2, axis=1)]).transpose(0, 2, 1)
        # An answer can turn an exercise's outcome either way, so it replaces that exercise's evidence.
        before = did_well(self.right, self.tried, net.threshold)
        after = did_well(self.right + log.correct, self.tried + 1, net.threshold)
        change = pd.DataFrame(evidence[after, log.exercise] - evidence[before, log.exercise])
        so_far = change.groupby(log.learner).cumsum().groupby(log.learner).shift(fill_value=0).to_numpy()
        chances = well.T[log.exercise]
        expected = (softmax(table[:, 0] + so_far, axis=1) * chances).sum(axis=1)
        return logit(expected) - logit(chances @ net.shares)

    def fading(self, features: np.ndarray) -> np.ndarray:
        """The features, and a copy that fades as the learner's record on this exercise grows."""
        columns = features.reshape(len(self.tried), -1)
        return np.hstack([columns, columns / (1 + self.tried[:, None]).astype(FEATURE)], dtype=FEATURE)


def _record(key: np.ndarray, correct: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Among earlier answers with the same key: how many, how many right, and regressors that describe them."""
    answers = pd.Series(2 * correct.astype(np.int64) - 1).groupby(key)
    tried = answers.cumcount().to_numpy()
    right = (answers.cumsum().to_numpy() + tried + 1) // 2 - correct
    last = answers.shift(fill_value=0).to_numpy()
    share = (right + 1) / (tried + 2)
    regressors = [tried == 0, np.log1p(right), np.log1p(tried - right), share - 0.5, last]
    return tried, right, np.stack(regressors, axis=1, dtype=FEATURE)
