"""A bag of word pieces: a linear layer on the normalised mean of a text's piece vectors."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.data.dataset import Dataset, Inputs
from distill.errors import UserError
from distill.files import read_json
from distill.models.letters import dataset_letters, letters, once_per_dataset
from distill.models.pieces import INNER, RESERVED, SEPARATOR, Pieces, choose_pieces, word_counts
from distill.models.words import WordTable, require_positive, require_share, training_rows

PIECES_FILE = "pieces.json"
PAIR_UNITS = 256


class Bag(nn.Module):
    """The table has `pieces` rows, and starts from `encoder` if one is named. With `pairs`, a text has two parts."""

    accepts = ("text",)
    layers: ClassVar = {"pooled": ["dropout:input"], "hint": ["dropout:input"], "last": ["dropout:input"]}
    most_tokens = 2**17

    def __init__(
        self,
        classes: int,
        pieces: int = 30_000,
        width: int = 128,
        dropout: float = 0.1,
        encoder: str | None = None,
        max_length: int = 512,
        pairs: bool = False,
    ) -> None:
        super().__init__()
        require_positive(classes=classes, width=width, max_length=max_length)
        require_share(dropout=dropout)
        if pieces <= len(RESERVED):
            raise UserError(f"pieces must be more than {len(RESERVED)}, not {pieces}.")
        self.encoder, self.max_length, self.pairs = encoder, max_length, pairs
        self.pieces: Pieces | None = None
        self.embedding = WordTable(pieces, width)
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        self.head: nn.Module = nn.Linear(width, classes)
        if pairs:
            self.head = nn.Sequential(nn.Linear(4 * width, PAIR_UNITS), nn.ReLU(), nn.Linear(PAIR_UNITS, classes))

    def forward(self, tokens: Tensor) -> Tensor:
        if not self.pairs:
            return self.head(self.dropout(self._pooled(tokens)))
        second = (tokens == SEPARATOR).long().cumsum(1) > 0
        u, v = self._pooled(tokens * ~second), self._pooled(tokens * (second & (tokens != SEPARATOR)))
        return self.head(self.dropout(torch.cat([u, v, (u - v).abs(), u * v], 1)))

    def _pooled(self, tokens: Tensor) -> Tensor:
        return self.norm(F.normalize(self.embedding.sums(tokens), eps=1e-6))

    def prepare(self, data: Dataset) -> None:
        tokens = self.own_inputs(data)
        weight = self.embedding.weight.detach()
        if self.encoder is None:
            weight *= 0.1  # A piece that training never meets then adds next to nothing.
            return
        words = [piece.removeprefix(INNER) for piece in self._pieces.vocabulary]
        self.embedding.start_from(self.encoder, words, tokens, data)
        weight[: len(RESERVED)] = 0

    def own_inputs(self, data: Dataset) -> Inputs:
        """A fresh model chooses its pieces here, from the texts outside the test set."""
        if self.pieces is None:
            key = len(self.embedding.weight), self.encoder, self.max_length
            self._use(once_per_dataset(data, key, lambda: self._choose(data)))
        return once_per_dataset(data, self.pieces, lambda: self._pieces.cut(dataset_letters(data)))

    def encode(self, texts: Sequence[str]) -> Inputs:
        return self._pieces.cut(letters(texts))

    def tokenizer_json(self) -> str:
        return self._pieces.tokenizer_json()

    def save_extras(self, folder: Path) -> None:
        (folder / PIECES_FILE).write_text(json.dumps(self._pieces.vocabulary, ensure_ascii=False), encoding="utf-8")

    @classmethod
    def from_saved(cls, folder: Path, **arguments: Any) -> Self:
        if not (folder / PIECES_FILE).is_file():
            raise UserError(f"{folder} is incomplete: it has no {PIECES_FILE}.")
        model = cls(**arguments)
        model._use(Pieces(read_json(folder / PIECES_FILE), model.max_length))
        return model

    @property
    def _pieces(self) -> Pieces:
        if self.pieces is None:
            raise RuntimeError("This model has no pieces until `prepare` or `own_inputs` has seen the data.")
        return self.pieces

    def _use(self, pieces: Pieces) -> None:
        self.pieces = pieces

    def _choose(self, data: Dataset) -> Pieces:
        from distill.models.pretrained.encoder import load_encoder

        words = word_counts(dataset_letters(data), np.flatnonzero(training_rows(data)))
        encoder = None if self.encoder is None else load_encoder(self.encoder)
        return Pieces(choose_pieces(words, len(self.embedding.weight), encoder), self.max_length)
