"""A learner's overall level, through which evidence on some topics bears on the others.

The level is normal. Each standard deviation of it adds `spread` to the log odds of having mastered any topic, so a
spread of 0 keeps the topics apart.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit, logit, softmax

from distill.mastery import em
from distill.mastery.fit import Fit
from distill.mastery.net import Net
from distill.mastery.outcomes import Counts, as_counts, row_slices

SPREADS = 0, 0.5, 1, 1.5, 2, 3, 4
LEVELS = np.linspace(-3, 3, 13)
LOG_WEIGHTS = np.log(softmax(-(LEVELS**2) / 2))
FOLDS = 5
MOST_PAIRS = 300_000  # Choosing the spread takes a sample of learners with this many learners × topics.


@dataclass
class Sharing:
    spread: float = 0.0
    log_loss_apart: float = np.nan  # These two are per held-out answer.
    log_loss_shared: float = np.nan


def log_ratios(net: Net, evidence: Counts) -> np.ndarray:
    """For each stored cell, how much likelier its answers are with mastery than without."""
    well = np.clip(net.well, em.FLOOR, 1 - em.FLOOR)[:, evidence.right.indices]
    return evidence.right.data * np.log(well[1] / well[0]) + evidence.wrong.data * np.log((1 - well[1]) / (1 - well[0]))


def prior_log_odds(ratios: np.ndarray, priors: np.ndarray, spread: float) -> np.ndarray:
    """The log odds of mastery, learners × topics, given only the log likelihood `ratios` of the other topics."""
    grid = np.linspace(-30, 30, 2401)
    shares = expit(grid[:, None] + spread * LEVELS) @ np.exp(LOG_WEIGHTS)
    odds = np.interp(priors, shares, grid) + spread * LEVELS[:, None]  # This keeps each topic's share of masters.
    result = np.empty_like(ratios)
    for rows in row_slices(len(ratios), odds.size):
        each = np.logaddexp(log_expit(odds) + ratios[rows, None], log_expit(-odds))
        level = softmax((each.sum(axis=2) + LOG_WEIGHTS)[..., None] - each, axis=1)
        result[rows] = logit((level * expit(odds)).sum(axis=1))
    return result


def choose_sharing(fits: list[Fit], seed: int) -> Sharing:
    """Try each spread on learners whom the nets were not fitted on, predicting each exercise from all their others."""
    if len(fits) < 2:
        return Sharing()
    learners = np.random.default_rng(seed).permutation(len(fits[0].outcomes.learners))[: MOST_PAIRS // len(fits)]
    evidence = [as_counts(fit.outcomes.evidence(fit.net.correlation))[learners] for fit in fits]
    # An exercise of several topics would be predicted from itself, so it is not scored.
    names, uses = np.unique([name for fit in fits for name in fit.net.exercises], return_counts=True)
    scored = [np.isin(fit.net.exercises, names[uses == 1]) for fit in fits]
    losses, answers = np.zeros((len(SPREADS), len(learners))), 0.0
    for held_out in (np.arange(len(learners)) % FOLDS == fold for fold in range(min(FOLDS, len(learners)))):
        nets = [_refit(fit.net, counts[np.flatnonzero(~held_out)]) for fit, counts in zip(fits, evidence, strict=True)]
        tests = [counts[np.flatnonzero(held_out)] for counts in evidence]
        cells = [log_ratios(net, test) for net, test in zip(nets, tests, strict=True)]
        ratios = np.column_stack([test.like(cell).sum(axis=1) for test, cell in zip(tests, cells, strict=True)])
        odds = ratios + np.array([prior_log_odds(ratios, np.array([net.prior for net in nets]), s) for s in SPREADS])
        for topic, (net, test) in enumerate(zip(nets, tests, strict=True)):
            learner, exercise = test.right.tocoo().coords
            right, wrong = (part.data * scored[topic][exercise] for part in (test.right, test.wrong))
            answers += right.sum() + wrong.sum()
            for at, mastered in enumerate(expit(odds[:, learner, topic] - cells[topic])):
                chance = net.well[0, exercise] * (1 - mastered) + net.well[1, exercise] * mastered
                losses[at, held_out] -= test.like(right * np.log(chance) + wrong * np.log1p(-chance)).sum(axis=1)
    if not answers:
        return Sharing()
    best = 1 + np.argmin(losses[1:].sum(axis=1))
    gains = losses[0] - losses[best]
    helps = gains.mean() > gains.std() / np.sqrt(len(gains))  # A gain within one standard error may be luck.
    return Sharing(SPREADS[best] * helps, losses[0].sum() / answers, losses[best].sum() / answers)


def _refit(net: Net, evidence: Counts) -> Net:
    """The net as these learners alone give it. It starts from one that has only its classes' order."""
    start = np.array([[0.5] + [chance] * len(net.exercises) for chance in (0.4, 0.8)])
    (run,) = em.EM(evidence).run(start[None], 90)
    tried = np.bincount(evidence.right.indices, minlength=len(net.exercises))
    return replace(net, shares=run.parameters[:, 0], well=run.parameters[:, 1:], tried=tried).cautious()
