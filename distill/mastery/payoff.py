"""Does knowing a learner's mastery help to predict their next answer?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from distill.errors import UserError
from distill.mastery.features import FEATURE, History
from distill.mastery.fit import fit
from distill.mastery.logistic import fit_logistic, log_loss
from distill.mastery.outcomes import THRESHOLD, Log

FOLDS = 5
LEAST_LEARNERS = 20  # resampling fewer gives intervals that are too narrow
RESAMPLES = 2000
BASELINES = ("exercise record", "overall record")
EARLIER = {"0": (0, 0), "1": (1, 1), "2": (2, 2), "3 to 4": (3, 4), "5 to 9": (5, 9), "10+": (10, np.inf)}

Ratio = tuple[np.ndarray, np.ndarray]  # a mean over answers, as each learner's sum and count


@dataclass
class Payoff:
    """Every answer's log odds of being right, from models that never saw its learner."""

    log: Log
    earlier: np.ndarray  # the learner's earlier problems of that exercise
    without: dict[str, np.ndarray]  # by baseline
    with_mastery: dict[str, np.ndarray]
    seed: int

    def table(self) -> pd.DataFrame:
        """A row per baseline and number of earlier problems. A positive gain favours the mastery feature."""
        rows, gains = [], []
        for baseline in BASELINES:
            for name, (least, most) in {"all": (0, np.inf), **EARLIER}.items():
                if (chosen := self.between(least, most)).any():
                    row, row_gains = self._score(baseline, chosen)
                    rows.append({"baseline": baseline, "earlier_problems": name, **row})
                    gains += row_gains
        table = pd.DataFrame(rows)
        limits = np.percentile(self.resample(gains), [2.5, 97.5], axis=0)
        for offset, score in enumerate(["log_loss", "auc"]):
            known = (table.learners >= LEAST_LEARNERS) & table[f"{score}_gain"].notna()
            at = list(table).index(f"{score}_gain")
            for side, name in enumerate(["low", "high"]):
                table.insert(at + 1 + side, f"{score}_gain_{name}", np.where(known, limits[side, offset::2], np.nan))
        return table

    def between(self, least: float, most: float) -> np.ndarray:
        return (self.earlier >= least) & (self.earlier <= most)

    def log_loss_gain(self, baseline: str, chosen: np.ndarray) -> Ratio:
        before, after = (log_loss(logits, self.log.correct[chosen]) for logits in self._logits(baseline, chosen))
        return self._ratio(chosen, before - after)

    def resample(self, statistics: list[list[Ratio]]) -> np.ndarray:
        """Resamples × statistics, drawing learners with replacement. A statistic is the mean of its ratios."""
        ratios = np.array([ratio for statistic in statistics for ratio in statistic])
        ratios = ratios[..., np.unique(self.log.learner)]
        random, learners = np.random.default_rng(self.seed), ratios.shape[-1]
        draws = (np.bincount(random.integers(learners, size=learners), minlength=learners) for _ in range(RESAMPLES))
        totals = np.array([ratios.reshape(-1, learners) @ draw for draw in draws])
        means = totals[:, 0::2] / np.maximum(totals[:, 1::2], 1)
        ends = np.cumsum([len(statistic) for statistic in statistics])[:-1]
        return np.column_stack([part.mean(axis=1) for part in np.split(means, ends, axis=1)])

    def _score(self, baseline: str, chosen: np.ndarray) -> tuple[dict[str, float], list[list[Ratio]]]:
        correct, pair = self.log.correct[chosen], self._logits(baseline, chosen)
        losses = [log_loss(logits, correct).mean() for logits in pair]
        before, after = (placements(logits, correct) for logits in pair)
        row = {
            "answers": len(correct),
            "learners": len(np.unique(self.log.learner[chosen])),
            "log_loss": losses[0],
            "log_loss_with_mastery": losses[1],
            "log_loss_gain": losses[0] - losses[1],
            "auc": before.mean(),
            "auc_with_mastery": after.mean(),
            "auc_gain": (after - before).mean(),
        }
        # To first order a resample's AUC moves by as much as the right answers' mean placement moves, plus as much
        # as the wrong answers' does (DeLong). That saves ranking every resample.
        moves = np.nan_to_num(2 * (after - before) - row["auc_gain"])
        sides = [self._ratio(np.flatnonzero(chosen)[side], moves[side]) for side in (correct, ~correct)]
        return row, [[self.log_loss_gain(baseline, chosen)], sides]

    def _logits(self, baseline: str, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.without[baseline][chosen], self.with_mastery[baseline][chosen]

    def _ratio(self, chosen: np.ndarray, values: np.ndarray) -> Ratio:
        learner, learners = self.log.learner[chosen], len(self.log.learners)
        return np.bincount(learner, values, learners), np.bincount(learner, minlength=learners)


def placements(scores: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """For each answer, the share of the opposite answers that it is ranked rightly against. Their mean is the AUC."""
    if correct.all() or not correct.any():
        return np.full(len(scores), np.nan)
    below = rankdata(scores)
    for side in (correct, ~correct):
        below[side] = (below[side] - rankdata(scores[side])) / np.count_nonzero(~side)
    return np.where(correct, below, 1 - below)


def payoff(log: Log, threshold: float = THRESHOLD, classes: int = 2, seed: int = 0) -> Payoff:
    """Hold out each fifth of the learners in turn, fitting the net and the regressions on the others."""
    if (learners := len(np.unique(log.learner))) < LEAST_LEARNERS:
        raise UserError(f"Holding out learners needs at least {LEAST_LEARNERS} with answers; this log has {learners}.")
    fold = (np.random.default_rng(seed).permutation(len(log.learners)) % FOLDS)[log.learner]
    history = History(log)
    # Columns: mastery, a constant and the record on the exercise, the overall record. Each model takes a stretch.
    features = np.hstack([np.ones((len(fold), 3), FEATURE), history.on_exercise, history.fading(history.overall)])
    ends = dict(zip(BASELINES, [3 + history.on_exercise.shape[1], features.shape[1]], strict=True))
    without, with_mastery = ({name: np.empty(len(fold)) for name in BASELINES} for _ in range(2))
    for held_out in (fold == number for number in range(FOLDS)):
        training = log.take(~held_out)
        net = fit(training.outcomes(threshold), classes, seed=seed).net
        features[:, :2] = history.fading(history.mastery(net.cautious()))
        for name, end in ends.items():
            for logits, used in [(without, slice(2, end)), (with_mastery, slice(end))]:
                model = fit_logistic(training.exercise, features[~held_out, used], training.correct, len(log.exercises))
                logits[name][held_out] = model.logits(log.exercise[held_out], features[held_out, used])
    return Payoff(log, history.tried, without, with_mastery, seed)
