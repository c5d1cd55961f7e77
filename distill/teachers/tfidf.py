"""A teacher that needs no pretrained model: a linear model on TF-IDF, which also learns from unlabelled texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from distill.data.dataset import Dataset, Inputs
from distill.models.letters import dataset_letters, letter_tokenizer, letters
from distill.models.linear import sample
from distill.models.resizable import Resizable
from distill.models.tfidf import MOST_LETTERS, Tfidf

MOST_LABELLED = 200_000
MOST_WITH_UNLABELED = 30_000  # Unlabelled rows are added up to this total, since finding neighbours is quadratic.
CONSTANT = 0.5  # The input that carries the bias.


class TfidfTeacher(Resizable):
    """A subclass may give each text dense inputs as well, and neighbours."""

    accepts = ("text",)
    most_tokens = 2**19
    ngram_scale = 1.0
    weight: Tensor
    bias: Tensor

    def __init__(self, classes: int, task: str = "classification") -> None:
        super().__init__()
        self.task, self.ngrams = task, Tfidf(classes)
        self.register_buffer("weight", torch.zeros(0, classes))
        self.register_buffer("bias", torch.zeros(classes))

    def own_inputs(self, data: Dataset) -> Inputs:
        return dataset_letters(data)

    def encode(self, texts: Sequence[str]) -> Inputs:
        return letters(texts)

    def tokenizer_json(self) -> str:
        return letter_tokenizer(MOST_LETTERS).to_str()

    def forward(self, batch: Tensor) -> Tensor:
        return self.ngrams(batch) + self.bias

    def fit_to_labels(self, inputs: Any, rows: Tensor, labels: Tensor, unlabeled: Tensor) -> None:
        from distill.teachers.head.fit import fit_head, has_rounds
        from distill.teachers.head.solver import Features

        kept, outputs = sample(len(rows), MOST_LABELLED), len(self.bias)
        rows, answers = rows.cpu().numpy()[kept], labels.cpu().numpy()[kept]
        others = unlabeled.cpu().numpy()[sample(len(unlabeled), max(0, MOST_WITH_UNLABELED - len(rows)))]
        rounds = has_rounds(self.task, outputs, len(rows), len(others))
        pool = np.sort(np.concatenate([rows, others]) if rounds else rows)

        ngrams = self.ngrams.count(inputs, torch.from_numpy(pool))
        ngrams.data *= self.ngram_scale
        dense, means = self._dense_inputs(inputs, pool, rounds)
        features = Features(ngrams, np.column_stack([dense, np.full(len(pool), CONSTANT, np.float32)]))
        fitted = fit_head(features, pool.searchsorted(rows), answers, outputs, self.task, means)

        of_ngrams, of_dense = (part * fitted.scale for part in fitted.solver.weights)
        self.ngrams.weight.copy_(torch.from_numpy(of_ngrams * self.ngram_scale))
        self.weight = self.weight.new_tensor(of_dense[:-1])
        self.bias.copy_(torch.from_numpy(of_dense[-1] * CONSTANT + fitted.offset))

    def _dense_inputs(
        self, inputs: Any, pool: np.ndarray, neighbours: bool
    ) -> tuple[np.ndarray, sparse.csr_array | None]:
        """The dense inputs of the rows that are fitted on, and a matrix that averages over their neighbours."""
        return np.zeros((len(pool), 0), np.float32), None
