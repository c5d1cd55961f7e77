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
from distill.models.alignment import align, alignment_sizes
from distill.models.letters import dataset_letters, letters, once_per_dataset
from distill.models.pieces import RESERVED, SEPARATOR, Pieces, choose_pieces, word_counts
from distill.models.resizable import Resizable
from distill.models.words import WordTable, pair_features, pair_layers, require_positive, require_share, training_rows

WHOLE_TEXTS = 0.1  # At full scale, a pair's head learns its texts by heart before it learns how they match.


class Bag(Resizable):
    """The table has `pieces` rows, and starts from `encoder` if one is named. With `pairs`, a text has two parts."""

    accepts = ("text",)
    layers: ClassVar = {name: ["dropout:input"] for name in ("pooled", "hint", "last")}
    most_tokens = 2**17
    usual_epochs = 6
    usual_drop = 0.2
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
            self.head = nn.Sequential(*pair_layers(4 * width + sum(alignment_sizes(width)), classes))
            self.most_tokens = 2**13  # Aligning takes memory for every two pieces of a pair.

    def forward(self, tokens: Tensor) -> Tensor:
        if not self.pairs:
            return self.head(self.dropout(self._pooled(self.embedding.sums(tokens))))
        second = (tokens == SEPARATOR).long().cumsum(1) > 0
        vectors, words = self.embedding.vectors(tokens), (tokens != 0) & (tokens != SEPARATOR)
        sides = torch.stack([words & ~second, words & second], 1).to(vectors.dtype)
        whole = WHOLE_TEXTS * pair_features(*self._pooled(sides @ vectors).unbind(1))
        unmatched, matches = align(vectors, sides)
        return self.head(torch.cat([self.dropout(torch.cat([whole, unmatched], 1)), matches], 1))

    def _pooled(self, sums: Tensor) -> Tensor:
        return self.norm(F.normalize(sums, dim=-1, eps=1e-6))

    def prepare(self, data: Dataset) -> None:
        """Choose the pieces, from the texts outside the test set, and start their vectors."""
        chosen = once_per_dataset(data, (len(self.embedding.weight), self.encoder), lambda: self._choose(data))
        self.vocabulary = torch.tensor(np.frombuffer("\n".join(chosen).encode(), np.uint8))
        self._read_vocabulary()
        if self.encoder is None:
            self.embedding.weight.detach().mul_(0.1)  # A piece that training never meets then adds next to nothing.
        else:
            self.embedding.start_from(self.encoder, chosen, self.own_inputs(data), data)
            self.embedding.weight.detach().mul_(3)  # Longer vectors turn more slowly, and keep what the encoder knew.
        self.embedding.weight.detach()[: len(RESERVED)] = 0

    def own_inputs(self, data: Dataset) -> Inputs:
        return once_per_dataset(data, self.pieces, lambda: self.pieces.cut(dataset_letters(data)))

    def encode(self, texts: Sequence[str]) -> Inputs:
        return self.pieces.cut(letters(texts))

    def tokenizer_json(self) -> str:
        return self.pieces.tokenizer_json()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        first, width = state_dict.get(f"{prefix}head.0.weight"), self.embedding.embedding_dim
        if first is not None and first.shape[1] == 4 * width:  # It was saved without the alignment's features.
            state_dict[f"{prefix}head.0.weight"] = F.pad(first / WHOLE_TEXTS, (0, sum(alignment_sizes(width))))
        super()._load_from_state_dict(state_dict, prefix, *others)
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
