"""The word vectors of the text models. A batch is (texts, longest) word numbers, padded on the right with 0."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from distill.data.dataset import Dataset
from distill.errors import UserError

if TYPE_CHECKING:
    from distill.models.fast.distinct import Texts


class Keeper(Protocol):
    """An optimizer that leaves a table's rows out of date until they are read."""

    def fetch(self, words: np.ndarray) -> Tensor: ...

    def settle(self) -> None: ...


class WordTable(nn.Embedding):
    keeper: Keeper | None = None

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.1)

    def forward(self, input: Tensor) -> Tensor:
        if self.keeper is not None:
            self.keeper.settle()
        return super().forward(input)

    def distinct(self, tokens: Tensor) -> tuple[Tensor, "Texts"]:
        """For the fast path: the vectors of the batch's distinct words, and the texts in terms of those."""
        from distill.models.fast.distinct import distinct

        texts = distinct(tokens, len(self.weight))
        if self.keeper is not None:
            return self.keeper.fetch(texts.words), texts
        return self.weight.index_select(0, torch.from_numpy(texts.words)), texts


class TextModel(nn.Module):
    """What the text models share: a word table, which may start from a file of GloVe or word2vec vectors."""

    accepts = ("text",)

    def __init__(self, vocabulary_size: int, width: int, dropout: float, vectors: str | None) -> None:
        super().__init__()
        require_positive(vocabulary_size=vocabulary_size, width=width)
        if not 0 <= dropout < 1:
            raise UserError(f"dropout must be at least 0 and below 1, not {dropout}.")
        self.embedding = WordTable(vocabulary_size, width)
        self.dropout = nn.Dropout(dropout)
        self.vectors = vectors

    def prepare(self, data: Dataset) -> None:
        if self.vectors is None:
            return
        from distill.data.text.word_vectors import read_vectors

        found, matrix = read_vectors(Path(self.vectors), data.inputs.form["vocabulary"])
        weight = self.embedding.weight.detach()
        if matrix.shape[1] != weight.shape[1]:
            raise UserError(
                f"The vectors in {self.vectors} are {matrix.shape[1]} wide, but the model's width is "
                f"{weight.shape[1]}. Give the model width={matrix.shape[1]}."
            )
        weight[torch.as_tensor(found)] = torch.as_tensor(matrix).to(weight)


def require_positive(**sizes: int) -> None:
    for name, size in sizes.items():
        if size < 1:
            raise UserError(f"{name} must be at least 1, not {size}.")


def places_and_lengths(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """0, 1, 2, ... along the batch's width, and each text's length as a column."""
    return torch.arange(tokens.shape[1], device=tokens.device), (tokens != 0).sum(1, keepdim=True)
