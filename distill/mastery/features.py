"""What is known about a learner just before each answer. Every feature uses answers of earlier moments only."""

import numpy as np
import pandas as pd
from scipy.special import logit, softmax

from distill.mastery.baum_welch import compiled
from distill.mastery.em import log_table
from distill.mastery.net import Net
from distill.mastery.outcomes import POOR, WELL, Log, did_well, discount
from distill.mastery.tracing import Tracer

FEATURE = np.float32  # Features are most of a log's memory.
DECAYS = 0.5, 0.8, 0.95  # Each answer multiplies the weight of those before it by this.


class Earlier:
    """Sums over each answer's earlier answers that have the same key, such as the same learner."""

    def __init__(self, key: np.ndarray, moment: np.ndarray) -> None:
        self.key, self.last = key, _last_earlier(key, moment)

    def latest(self, values: np.ndarray, default: np.ndarray | float = 0) -> np.ndarray:
        return np.where(self.last >= 0, values[self.last], default)

    def running(self, values: np.ndarray, decay: float = 1.0) -> np.ndarray:
        """The sum up to and including each answer, and so not yet a feature."""
        return _running_sum(self.key, values.astype(float), decay)

    def running_max(self, values: np.ndarray) -> np.ndarray:
        return pd.Series(values).groupby(self.key, sort=False).cummax().to_numpy()

    def total(self, values: np.ndarray, decay: float = 1.0) -> np.ndarray:
        return self.latest(self.running(values, decay)).astype(FEATURE)


class History:
    def __init__(self, log: Log) -> None:
        self.log, self.ones = log, np.ones(len(log.correct), bool)
        self.on_exercise, self.overall = Earlier(log.sequences()[0], log.moment), Earlier(log.learner, log.moment)
        self.tried = self.on_exercise.total(self.ones)

    def record(self, earlier: Earlier) -> np.ndarray:
        """Regressors for the numbers of right and wrong answers so far, their share, and the last one."""
        tried, right = earlier.total(self.ones), earlier.total(self.log.correct)
        last = earlier.latest(np.where(self.log.correct, 1, -1))
        regressors = [tried == 0, np.log1p(right), np.log1p(tried - right), (right + 1) / (tried + 2) - 0.5, last]
        return np.stack(regressors, axis=1, dtype=FEATURE)

    def recent(self, training: np.ndarray) -> list[np.ndarray]:
        """Records that weigh recent answers most, against what is usual among the `training` rows."""
        log, exercise, overall = self.log, self.on_exercise, self.overall
        number = exercise.running(self.ones)
        usual = self._share(log.exercise, log.correct, training, log.correct[training].mean())
        stage = log.exercise.astype(np.int64) * 5 + np.digitize(self.tried, [1, 2, 4, 8])
        usual_now = self._share(stage, log.correct, training, usual)
        surprise = log.correct - usual_now
        columns = [usual, usual_now, np.bincount(log.exercise[training], minlength=len(log.exercises))[log.exercise]]
        for earlier in (exercise, overall):
            columns += [
                earlier.total(surprise, decay) / (earlier.total(self.ones, decay) + 1) for decay in (*DECAYS, 1.0)
            ]
            count = earlier.running(self.ones)  # The next two are the answers since the last right and wrong ones.
            columns += [
                earlier.latest(count - earlier.running_max(count * side)) for side in (log.correct, ~log.correct)
            ]
        first = number == 1
        columns.append(overall.total(surprise * first) / (overall.total(first) + 1))
        answered = overall.running(self.ones)
        columns.append(overall.latest(answered) - exercise.latest(answered, -1e6))  # answers since this exercise
        columns += [overall.latest(number), overall.latest(usual), overall.total(first)]
        return [column.astype(FEATURE) for column in columns]

    @staticmethod
    def _share(group: np.ndarray, correct: np.ndarray, training: np.ndarray, default: np.ndarray | float) -> np.ndarray:
        """The share right among the training rows of each row's group, drawn towards `default` by 20 answers."""
        right, count = (np.bincount(group, values * training)[group] for values in (correct, 1))
        return (right + 20 * default) / (count + 20)

    def mastery(self, net: Net) -> np.ndarray:
        """How far the learner's earlier answers move the net's log odds of doing well on this exercise."""
        log, classes = self.log, len(net.shares)
        well = np.full((classes, len(log.exercises)), 0.5)  # An exercise that the net never saw says nothing.
        well[:, pd.Index(log.exercises).get_indexer(net.exercises)] = net.well
        table = log_table(np.column_stack([net.shares, well]))

        def evidence(right: np.ndarray, tried: np.ndarray) -> np.ndarray:
            if net.correlation is not None:
                return np.stack([tried - right, right]) * discount(tried, net.correlation)
            return 1.0 * (did_well(right, tried, net.threshold) == np.array([[POOR], [WELL]]))

        # An answer changes the weight of the earlier ones to its exercise, so it replaces that exercise's evidence.
        right, tried = self.on_exercise.running(log.correct), self.on_exercise.running(self.ones)
        poor, good = evidence(right, tried) - evidence(right - log.correct, tried - 1)
        joint = np.empty((classes, len(poor)))
        for k, (if_poor, if_well) in enumerate(table[:, 1:].reshape(classes, 2, -1)):
            change = poor * if_poor[log.exercise] + good * if_well[log.exercise]
            joint[k] = table[k, 0] + self.overall.latest(self.overall.running(change))
        expected = (softmax(joint, axis=0) * well[:, log.exercise]).sum(axis=0)
        return logit(expected) - logit(net.shares @ well)[log.exercise]

    def tracing(self, tracer: Tracer) -> np.ndarray:
        """Tracing's log odds of a right answer, and its probability of mastery."""
        log = self.log
        following = tracer.advance(log.exercise, tracer.follow(log)[1])
        mastered = self.on_exercise.latest(following, tracer.parameters[log.exercise, 0])
        return np.stack([logit(tracer.chance(log.exercise, mastered)), mastered], axis=1, dtype=FEATURE)

    def fading(self, features: np.ndarray) -> np.ndarray:
        """The features, and a copy that fades as the learner's record on this exercise grows."""
        columns = features.reshape(len(self.tried), -1)
        return np.hstack([columns, columns / (1 + self.tried[:, None])], dtype=FEATURE)


@compiled
def _last_earlier(key: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """The last row with the same key and an earlier moment, or −1."""
    newest, last = np.full(key.max() + 1, -1, np.int32), np.empty(len(key), np.int32)
    for row in range(len(key)):
        before = newest[key[row]]
        last[row] = last[before] if before >= 0 and moment[before] == moment[row] else before
        newest[key[row]] = row
    return last


@compiled
def _running_sum(key: np.ndarray, values: np.ndarray, decay: float) -> np.ndarray:
    totals, sums = np.zeros(key.max() + 1), np.empty(len(key))
    for row in range(len(key)):
        sums[row] = totals[key[row]] = decay * totals[key[row]] + values[row]
    return sums
