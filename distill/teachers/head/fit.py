"""Fitting the head. Cross-validation on the labels chooses its settings, and then it teaches itself in rounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from distill.models.calibration import folds, logit_scales, scale_for_confidence, temperature_scale
from distill.teachers.head.neighbours import smoothed
from distill.teachers.head.shares import Shares, estimate_shares
from distill.teachers.head.solver import Features, Solver

COSTS = {"classification": (1, 3, 9), "multilabel": (0.5, 2, 8), "regression": (0.1, 0.3, 1, 3)}
STRENGTHS = (0.0, 0.4, 0.8)  # Of the smoothing over neighbours.
ROUNDS = (0.5, 0.8, 1.0)  # The surest share of each class that each round learns from.
SOFTER = 0.005  # Of two costs that score alike, the lower one gives softer outputs, which teach better.
GUESS_COST = 8.0
SHARPENING = 8.0
FEWEST_UNLABELED = 10  # For each class. The shares of fewer texts are mostly chance.


@dataclass(frozen=True)
class Fitted:
    """The outputs are the solver's scores times `scale`, plus `offset`."""

    solver: Solver
    scale: Any = 1.0
    offset: Any = 0.0


def has_rounds(task: str, outputs: int, labelled: int, unlabeled: int) -> bool:
    return task == "classification" and labelled > 1 and unlabeled >= FEWEST_UNLABELED * outputs


def fit_head(
    features: Features, rows: np.ndarray, labels: np.ndarray, outputs: int, task: str, means: sparse.csr_array | None
) -> Fitted:
    """`labels` belong to `rows`, and all other rows are unlabelled. `means` averages over each row's neighbours."""
    problem = _Problem(features, rows, labels, outputs, task)
    if len(rows) < 2:
        return Fitted(problem.solve(rows, COSTS[task][0]))
    cost, scale, offset = problem.choose_cost()
    first = Fitted(problem.solve(rows, cost, problem.solve(rows, cost)), scale, offset)  # Twice, to converge further.
    if not has_rounds(task, outputs, len(rows), len(features) - len(rows)):
        return first
    return problem.teach_itself(first, cost, means)


class _Problem:
    def __init__(self, features: Features, rows: np.ndarray, labels: np.ndarray, outputs: int, task: str) -> None:
        self.features, self.rows, self.labels, self.outputs, self.task = features, rows, labels, outputs, task
        self.targets = np.zeros((len(features), outputs), np.float32)
        if task == "classification":
            self.targets[rows, labels] = 1
        else:
            self.targets[rows] = labels
        self.unlabeled = np.setdiff1d(np.arange(len(features)), rows)
        self.folds = list(folds(labels))
        self.held_labels = np.concatenate([labels[held] for held in self.folds] or [labels])

    def solve(self, rows: np.ndarray, cost: float, solver: Solver | None = None) -> Solver:
        """A fit to the labels of these rows alone."""
        solver = solver or Solver(self.features, self.outputs, self.task)
        solver.fit(self.targets, cost * np.bincount(rows, minlength=len(self.features)))
        return solver

    def choose_cost(self) -> tuple[float, Any, Any]:
        """The cost with the best held-out scores, and the factor and offset that make outputs of them."""
        scores: dict[float, list[np.ndarray]] = {cost: [] for cost in COSTS[self.task]}
        for held in self.folds:
            solver = None
            for cost, found in scores.items():
                solver = self.solve(self.rows[~held], cost, solver)
                found.append(solver.scores(self.rows[held]))
        cost = min(scores, key=lambda cost: self._error(np.concatenate(scores[cost])) * cost**SOFTER)
        return cost, *logit_scales(self.task, np.concatenate(scores[cost]), self.held_labels, usual=1.5)

    def teach_itself(self, first: Fitted, cost: float, means: sparse.csr_array | None) -> Fitted:
        strength, shares = self._judge_guesses(cost, first.scale, means)
        solver, scale, logits = first.solver, first.scale, first.scale * first.solver.scores()
        # No labels are held out from here on, so each round is made as sure of itself as the calibrated first fit.
        confidence = special.softmax(logits[self.unlabeled], 1).max(1).mean()
        targets, costs = self.targets.copy(), np.zeros(len(self.features))
        # The labels weigh more among many guesses, which would otherwise drown them.
        costs[self.rows] = cost * (1 + 2 * len(self.unlabeled) / len(self.features))
        for share in ROUNDS:
            targets[self.unlabeled] = shares.hold(logits[self.unlabeled])
            if strength:
                targets = smoothed(targets, means, strength, self.rows, self.targets[self.rows])
            targets[self.unlabeled] = shares.hold(SHARPENING * np.log(targets[self.unlabeled] + 1e-9))
            costs[self.unlabeled] = GUESS_COST * _surest(targets[self.unlabeled], share)
            solver.fit(targets, costs)
            scores = solver.scores_from_others()
            scale = scale_for_confidence(scores[self.unlabeled], confidence)
            logits = scale * scores
        return Fitted(solver, scale)

    def _judge_guesses(self, cost: float, scale: float, means: sparse.csr_array | None) -> tuple[float, Shares]:
        """How much smoothing helps held-out labels, and the classes' shares among the unlabelled rows.

        An encoder's neighbours share a topic, which says little about a label such as a review's stars.
        """
        found: dict[float, list[np.ndarray]] = {strength: [] for strength in (STRENGTHS if means is not None else [0])}
        averages = []
        for held in self.folds:
            known = self.rows[~held]
            guesses = special.softmax(scale * self.solve(known, cost).scores(), 1)
            averages.append(guesses[self.unlabeled].mean(0))
            for strength, parts in found.items():
                leaning = smoothed(guesses, means, strength, known, self.targets[known]) if strength else guesses
                parts.append(leaning[self.rows[held]])
        strength = min(found, key=lambda strength: self._error(np.log(np.concatenate(found[strength]) + 1e-9)))
        shares = self.targets[self.rows].mean(0)
        return strength, estimate_shares(np.concatenate(found[0]), self.held_labels, shares, np.mean(averages, 0))

    def _error(self, scores: np.ndarray) -> float:
        """The squared error of held-out predictions. It is steadier than accuracy, and nearer to it than log loss."""
        if self.task == "classification":
            guesses = special.softmax(scores * temperature_scale(scores, self.held_labels, usual=1.5), 1)
            return float(np.square(guesses - np.eye(self.outputs)[self.held_labels]).sum())
        return float(
            np.square((scores if self.task == "regression" else special.expit(scores)) - self.held_labels).sum()
        )


def _surest(guesses: np.ndarray, share: float) -> np.ndarray:
    """A mask of the rows that are among the surest of their class, for this share of each class."""
    classes, confidence = guesses.argmax(1), guesses.max(1)
    mask = np.zeros(len(guesses), bool)
    for members in (classes == label for label in np.unique(classes)):
        mask[members] = confidence[members] >= np.quantile(confidence[members], 1 - share)
    return mask
