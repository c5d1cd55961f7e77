"""Does knowing a learner's mastery help to predict their next answer?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from distill.errors import UserError
from distill.mastery.features import FEATURE, History
from distill.mastery.logistic import log_loss
from distill.mastery.outcomes import Log
from distill.mastery.predictors import ADDITIONS, BASELINES, predict_held_out

FOLDS = 5
LEAST_LEARNERS = 20  # Resampling fewer gives intervals that are too narrow.
RESAMPLES, RESAMPLES_AT_ONCE = 2000, 25
EARLIER = {"0": (0, 0), "1": (1, 1), "2": (2, 2), "3 to 4": (3, 4), "5 to 9": (5, 9), "10+": (10, np.inf)}

Ratio = tuple[np.ndarray, np.ndarray]  # a mean over answers, as each learner's sum and count


@dataclass
class Payoff:
    """Every answer's log odds of being right, from models that never saw its learner."""

    log: Log
    earlier: np.ndarray  # the learner's earlier problems of that exercise
    logits: dict[tuple[str, str | None], np.ndarray]  # by baseline and what is added to it
    seed: int

    def table(self) -> pd.DataFrame:
        """A row per baseline and number of earlier problems. A positive gain favours what was added."""
        baselines = [baseline for baseline, addition in self.logits if addition is None]
        ranges = {name: self.between(*limits) for name, limits in {"all": (0, np.inf), **EARLIER}.items()}
        return pd.DataFrame(
            {"baseline": baseline, "earlier_problems": name, **self._score(baseline, np.flatnonzero(chosen))}
            for baseline in baselines
            for name, chosen in ranges.items()
            if chosen.any()
        )

    def between(self, least: float, most: float) -> np.ndarray:
        return (self.earlier >= least) & (self.earlier <= most)

    def log_loss_gain(self, baseline: str, addition: str, chosen: np.ndarray) -> Ratio:
        before, after = (
            log_loss(self.logits[baseline, key][chosen], self.log.correct[chosen]) for key in (None, addition)
        )
        return self._ratio(chosen, before - after)

    def resample(self, ratios: list[Ratio]) -> np.ndarray:
        """Resamples × ratios, drawing learners with replacement."""
        answered = np.flatnonzero(np.bincount(self.log.learner))
        parts = np.column_stack([part[answered] for ratio in ratios for part in ratio])
        random, learners = np.random.default_rng(self.seed), len(answered)

        def some_totals() -> np.ndarray:
            draws = random.integers(learners, size=(RESAMPLES_AT_ONCE, learners))
            return np.array([np.bincount(draw, minlength=learners) for draw in draws], float) @ parts

        totals = np.vstack([some_totals() for _ in range(RESAMPLES // RESAMPLES_AT_ONCE)])
        return totals[:, 0::2] / np.maximum(totals[:, 1::2], 1)

    def _score(self, baseline: str, chosen: np.ndarray) -> dict[str, float]:
        correct, learners = self.log.correct[chosen], np.count_nonzero(np.bincount(self.log.learner[chosen]))
        alone = self.logits[baseline, None][chosen].astype(float)
        before = placements(alone, correct)
        row = {
            "answers": len(correct),
            "learners": learners,
            "log_loss": log_loss(alone, correct).mean(),
            "auc": before.mean(),
        }
        ratios = []
        for addition in ADDITIONS:
            logits = self.logits[baseline, addition][chosen].astype(float)
            after = placements(logits, correct)
            row |= {f"log_loss_with_{addition}": log_loss(logits, correct).mean(), f"auc_with_{addition}": after.mean()}
            # To first order a resample's AUC moves by as much as the right answers' mean placement moves, plus as
            # much as the wrong answers' does (DeLong). That saves ranking every resample.
            moves = np.nan_to_num(after - before - (after - before).mean() / 2)
            ratios.append(self.log_loss_gain(baseline, addition, chosen))
            ratios += [self._ratio(chosen[side], moves[side]) for side in (correct, ~correct)]
        resampled = self.resample(ratios).T.reshape(len(ADDITIONS), 3, -1)
        for addition, (losses, right, wrong) in zip(ADDITIONS, resampled, strict=True):
            for score, sign, draws in [("log_loss", -1, losses), ("auc", 1, right + wrong)]:
                name, gain = gain_column(addition, score), sign * (row[f"{score}_with_{addition}"] - row[score])
                known = learners >= LEAST_LEARNERS and not np.isnan(gain)
                low, high = np.percentile(draws, [2.5, 97.5]) if known else (np.nan, np.nan)
                row |= {name: gain, f"{name}_low": low, f"{name}_high": high}
        return row

    def _ratio(self, chosen: np.ndarray, values: np.ndarray) -> Ratio:
        learner, learners = self.log.learner[chosen], len(self.log.learners)
        return np.bincount(learner, values, learners), np.bincount(learner, minlength=learners)


def gain_column(addition: str, score: str) -> str:
    return f"{score}_gain" if addition == "mastery" else f"{addition}_{score}_gain"


def placements(scores: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """For each answer, the share of the opposite answers that it is ranked rightly against. Their mean is the AUC."""
    if correct.all() or not correct.any():
        return np.full(len(scores), np.nan)
    below = rankdata(scores)
    for side in (correct, ~correct):
        below[side] = (below[side] - rankdata(scores[side])) / np.count_nonzero(~side)
    return np.where(correct, below, 1 - below)


def payoff(
    log: Log, threshold: float | None = None, classes: int = 2, seed: int = 0, baselines: Sequence[str] = BASELINES
) -> Payoff:
    """Hold out each fifth of the learners in turn, and fit every model on the others."""
    if (learners := len(np.unique(log.learner))) < LEAST_LEARNERS:
        raise UserError(f"Holding out learners needs at least {LEAST_LEARNERS} with answers; this log has {learners}.")
    fold = (np.random.default_rng(seed).permutation(len(log.learners)) % FOLDS)[log.learner]
    history = History(log)
    logits: dict[tuple[str, str | None], np.ndarray] = {}
    for held_out in (fold == number for number in np.unique(fold)):
        for model, values in predict_held_out(history, held_out, baselines, threshold, classes, seed):
            logits.setdefault(model, np.empty(len(fold), FEATURE))[held_out] = values
    return Payoff(log, history.tried, logits, seed)
