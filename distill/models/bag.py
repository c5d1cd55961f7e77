"""A bag of word pieces: a linear layer on the normalised mean of a text's piece vectors."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.data.dataset import Dataset, Inputs
from distill.errors import UserError
from distill.models.letters import dataset_letters, letters, once_per_dataset
from distill.models.pieces import INNER, RESERVED, SEPARATOR, Pieces, choose_pieces, word_counts
from distill.models.resizable import Resizable
from distill.models.words import WordTable, pair_features, pair_layers, require_positive, require_share, training_rows


class Bag(Resizable):
    """The table has `pieces` rows, and starts from `encoder` if one is named. With `pairs`, a text has two parts."""

    accepts = ("text",)
    layers: ClassVar = {"pooled": ["dropout:input"], "hint": ["dropout:input"], "last": ["dropout:input"]}
    most_tokens = 2**17
    usual_epochs = 4
    vocabulary: Tensor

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
        self.pieces = Pieces(RESERVED, max_length)
        self.register_buffer("vocabulary", torch.zeros(0, dtype=torch.uint8))  # The pieces as lines of UTF-8.
        self.embedding = WordTable(pieces, width)
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        self.head: nn.Module = nn.Linear(width, classes)
        if pairs:
            self.head = nn.Sequential(*pair_layers(4 * width, classes))

    def forward(self, tokens: Tensor) -> Tensor:
        if not self.pairs:
            return self.head(self.dropout(self._pooled(tokens)))
        second = (tokens == SEPARATOR).long().cumsum(1) > 0
        u, v = self._pooled(tokens * ~second), self._pooled(tokens * (second & (tokens != SEPARATOR)))
        return self.head(self.dropout(pair_features(u, v)))

    def _pooled(self, tokens: Tensor) -> Tensor:
        return self.norm(F.normalize(self.embedding.sums(tokens), eps=1e-6))

    def prepare(self, data: Dataset) -> None:
        """Choose the pieces, from the texts outside the test set, and start their vectors."""
        chosen = once_per_dataset(data, (len(self.embedding.weight), self.encoder), lambda: self._choose(data))
        self.vocabulary = torch.tensor(np.frombuffer("\n".join(chosen).encode(), np.uint8))
        self._read_vocabulary()
        if self.encoder is None:
            self.embedding.weight.detach().mul_(0.1)  # A piece that training never meets then adds next to nothing.
        else:
            words = [piece.removeprefix(INNER) for piece in chosen]
            self.embedding.start_from(self.encoder, words, self.own_inputs(data), data)
            self.embedding.weight.detach().mul_(3)  # Longer vectors turn more slowly, and keep what the encoder knew.
        self.embedding.weight.detach()[: len(RESERVED)] = 0

    def own_inputs(self, data: Dataset) -> Inputs:
        return once_per_dataset(data, self.pieces, lambda: self.pieces.cut(dataset_letters(data)))

    def encode(self, texts: Sequence[str]) -> Inputs:
        return self.pieces.cut(letters(texts))

    def tokenizer_json(self) -> str:
        return self.pieces.tokenizer_json()

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        self._read_vocabulary()

    def _read_vocabulary(self) -> None:
        self.pieces = _shared_pieces(self.vocabulary.cpu().numpy().tobytes(), self.max_length)

    def _choose(self, data: Dataset) -> list[str]:
        from distill.models.pretrained.encoder import load_encoder

        words = word_counts(dataset_letters(data), np.flatnonzero(training_rows(data)))
        encoder = None if self.encoder is None else load_encoder(self.encoder)
        return choose_pieces(words, len(self.embedding.weight), encoder)


@lru_cache(4)
def _shared_pieces(vocabulary: bytes, max_length: int) -> Pieces:
    """The seeds' models have the same pieces, and so can share the work of cutting the texts."""
    return Pieces(vocabulary.decode().split("\n"), max_length)
