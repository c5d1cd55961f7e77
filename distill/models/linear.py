"""The linear baseline, fitted by scikit-learn: an SVM on TF-IDF for texts, and logistic regression for the rest."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.data.dataset import Dataset, Inputs
from distill.data.tokens import Tokens
from distill.errors import UserError
from distill.models.letters import dataset_letters, letter_tokenizer, letters
from distill.models.tfidf import MOST_LETTERS, Tfidf

SVM_COST = 0.5
LARGEST_SIDE = 32  # Larger images are averaged down to about this many pixels a side.
MOST_VALUES = 2**28  # Beyond this many input values, a sample of the rows is fitted.
MOST_TEXTS = 200_000  # The same for texts.
ABSENT = -3.0  # The score of a class that no training row has. An SVM gives other wrong classes about -1.


class Linear(nn.Module):
    """It reads texts if it is given no `shape`. With `balanced`, each class weighs the same in the fit."""

    bias: Tensor
    weight: Tensor

    def __init__(
        self, classes: int, shape: Sequence[int] | None = None, task: str = "classification", balanced: bool = False
    ) -> None:
        super().__init__()
        if balanced and task == "regression":
            raise UserError("A regression has no classes to balance.")
        self.task, self.balanced = task, balanced
        self.register_buffer("bias", torch.zeros(classes))
        self.ngrams = Tfidf(classes) if shape is None else None
        if shape is not None:
            self.pooling = [max(1, side // LARGEST_SIDE) for side in shape[1:]] if len(shape) == 3 else []
            self.register_buffer("weight", torch.zeros(self._flat(torch.zeros(1, *shape)).shape[1], classes))

    def own_inputs(self, data: Dataset) -> Inputs:
        return data.inputs if self.ngrams is None else dataset_letters(data)

    def encode(self, texts: Sequence[str]) -> Inputs:
        return letters(texts)

    def tokenizer_json(self) -> str:
        return letter_tokenizer(MOST_LETTERS).to_str()

    def forward(self, batch: Tensor) -> Tensor:
        return (self._flat(batch) @ self.weight if self.ngrams is None else self.ngrams(batch)) + self.bias

    def fit_to_labels(self, inputs: Inputs, rows: Tensor, labels: Tensor, unlabeled: Tensor) -> None:
        """A baseline learns from the labelled rows alone."""
        rows, answers = rows.cpu(), labels.cpu().numpy()
        matrix: Any
        if self.ngrams is None:
            kept = sample(len(rows), MOST_VALUES // len(self.weight))
            batches = inputs.batches(rows[kept].split(256))
            matrix, answers = np.concatenate([self._flat(batch).cpu().numpy() for batch in batches]), answers[kept]
            centre = matrix.mean(0)
            matrix -= centre
            spread = math.sqrt(np.einsum("ij,ij->i", matrix, matrix).mean() / matrix.shape[1]) or 1.0
            matrix /= spread
            weight, bias = self._solve(matrix, answers)
            weight, bias = weight / spread, bias - centre @ weight / spread
        else:
            assert isinstance(inputs, Tokens)
            kept = sample(len(rows), MOST_TEXTS)
            rows, answers = rows[kept], answers[kept]
            scale, offset = self._calibration(inputs, rows, answers)
            weight, bias = self._solve(self.ngrams.count(inputs, rows), answers)
            weight, bias = weight * scale, bias * scale + offset
        (self.ngrams or self).weight.copy_(torch.from_numpy(weight))
        self.bias.copy_(torch.from_numpy(bias))

    def _flat(self, batch: Tensor) -> Tensor:
        return (F.avg_pool2d(batch, self.pooling) if math.prod(self.pooling) > 1 else batch).flatten(1)

    def _calibration(self, texts: Tokens, rows: Tensor, labels: np.ndarray) -> tuple[Any, Any]:
        """An SVM's margins are no logits until they are scaled."""
        from distill.models.calibration import folds, logit_scales

        if self.task == "regression" or len(labels) < 2:
            return 1.0, 0.0
        scores, truth, ngrams = [], [], Tfidf(len(self.bias))
        for held in folds(labels):
            weight, bias = self._solve(ngrams.count(texts, rows[~held]), labels[~held], tolerance=0.1)
            scores.append(ngrams.matrix(texts, rows[held]) @ weight + bias)
            truth.append(labels[held])
        return logit_scales(self.task, np.concatenate(scores), np.concatenate(truth), usual=4.0)

    def _solve(self, matrix: Any, labels: np.ndarray, tolerance: float = 0.01) -> tuple[np.ndarray, np.ndarray]:
        """Weights (inputs × outputs) and biases."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression, Ridge
        from sklearn.svm import LinearSVC

        if self.task == "regression":
            ridge = Ridge(1.0 if self.ngrams else max(1.0, matrix.shape[1] / 25)).fit(matrix, labels)
            return ridge.coef_.reshape(len(self.bias), -1).T, np.reshape(ridge.intercept_, -1)
        weighting = "balanced" if self.balanced else None
        if self.ngrams is None:  # Each input has a variance of about 1, so many of them need a stronger penalty.
            solver = LogisticRegression(alpha=max(1.0, matrix.shape[1] / 25), class_weight=weighting, max_iter=200)
        else:
            solver = LinearSVC(C=SVM_COST, class_weight=weighting, dual=True, tol=tolerance, random_state=0)
        absent = ABSENT if self.ngrams else 10 * ABSENT

        def fitted(answers: np.ndarray, classes: int) -> np.ndarray:
            """A row for each class: its weights, and then its bias."""
            found, seen = np.zeros((classes, matrix.shape[1] + 1), np.float32), np.unique(answers)
            found[:, -1] = absent
            found[seen] = 0
            if len(seen) > 1:
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    warnings.filterwarnings("ignore", "The number of unique classes")
                    solver.fit(matrix, answers)
                rows = np.column_stack([solver.coef_, solver.intercept_])
                found[seen] = np.concatenate([-rows, rows]) / 2 if len(seen) == 2 else rows
            return found

        if self.task == "multilabel":
            table = np.concatenate([np.diff(fitted(column, 2), axis=0) for column in labels.T.astype(int)])
        else:
            table = fitted(labels, len(self.bias))
        return table[:, :-1].T, table[:, -1]


def sample(size: int, most: int) -> np.ndarray:
    """At most `most` of the numbers below `size`, in order, and always the same ones."""
    return np.sort(np.random.default_rng(0).permutation(size)[:most])
