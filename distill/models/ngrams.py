"""The mean of two models: a bag of word pieces, and a linear one of hashed pieces, pairs and character n-grams."""

import zlib
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.errors import UserError
from distill.models import fast
from distill.models.bag import Bag
from distill.models.pieces import RESERVED, Pieces, spelled
from distill.models.words import WordTable, require_share

WIDEST = 16  # With more classes than this, an n-gram's values pass through a linear layer.
SPELLING_ROWS = 2**15 - 1  # The first rows of the table, so that a key fits in 16 bits. Pairs have the others.
SPELLING_KEYS = 6  # For each piece.
GRAM = 4  # Characters.
MIXER = 2_654_435_761
GAIN = 3.0  # It sets how fast the n-grams learn, beside the pieces' vectors.
ALONE = 0.8
BIAS_GAIN = 8.0  # The bias must reach a rare label's low odds before the n-grams are spent on that.


class Ngrams(Bag):
    """The n-grams share `hashed` weights. In training, the share `alone` of the texts meets only one of the two."""

    spellings: Tensor

    def __init__(
        self,
        classes: int,
        pieces: int = 30_000,
        width: int = 96,
        hashed: int = 1_400_000,
        dropout: float = 0.1,
        alone: float | None = None,
        encoder: str | None = None,
        max_length: int = 512,
        pairs: bool = False,
    ) -> None:
        super().__init__(classes, pieces, width, dropout, encoder, max_length, pairs)
        # N-grams alone cannot tell how a pair's texts relate, so there they only add to the bag.
        self.alone = alone if alone is not None else 0.0 if pairs else ALONE
        require_share(alone=self.alone)
        values = min(classes, WIDEST)
        if hashed < 2**16 * values:
            raise UserError(f"hashed must be at least {2**16 * values:,} for {classes} classes, not {hashed}.")
        self.ngrams = WordTable(hashed // values, values, _weight=torch.zeros(hashed // values, values))
        self.spread = nn.Linear(values, classes, bias=False) if classes > values else nn.Identity()
        self.bias = nn.Parameter(torch.zeros(classes))
        self.register_buffer("spellings", torch.zeros(pieces, SPELLING_KEYS, dtype=torch.int16), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        lengths = (tokens != 0).sum(1, keepdim=True).clamp(min=1)
        linear = self.spread(self.ngrams.sums(self._keys(tokens)) * (GAIN / lengths.sqrt()))
        share: Tensor | float = 0.5
        if self.training and self.alone:  # Otherwise one part fits the training texts, and the other learns little.
            draws = torch.rand(len(tokens), 1, device=tokens.device)
            share = 0.5 + 0.5 * (draws < self.alone / 2) - 0.5 * (draws > 1 - self.alone / 2)
        return share * super().forward(tokens) + (1 - share) * linear + BIAS_GAIN * self.bias

    def _keys(self, tokens: Tensor) -> Tensor:
        """The rows of each text's n-grams, each once, and zeros."""
        pair_rows = len(self.ngrams.weight) - SPELLING_ROWS
        if fast.applies(self.ngrams):
            from distill.models.fast.spelling import piece_ngrams

            arrays = tokens.long().contiguous().numpy(), self.spellings.numpy()
            return torch.from_numpy(piece_ngrams(*arrays, MIXER, SPELLING_ROWS, pair_rows))
        following = F.pad(tokens, (0, 1))[:, 1:]
        pairs = (SPELLING_ROWS + (tokens * MIXER + following) % pair_rows) * (following != 0)
        keys = torch.cat([F.embedding(tokens, self.spellings).flatten(1).long(), pairs], 1).sort(1).values
        return keys * (keys != F.pad(keys, (1, 0))[:, :-1])

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        state_dict.setdefault(f"{prefix}bias", torch.zeros_like(self.bias))  # Earlier models had none.
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _read_vocabulary(self) -> None:
        super()._read_vocabulary()
        self.spellings[: len(self.pieces.vocabulary)] = spelling_keys(self.pieces)


@lru_cache(4)
def spelling_keys(pieces: Pieces) -> Tensor:
    """For each piece, its own key, and those of character n-grams that are spread evenly over it. 0 is no key."""
    keys = np.zeros((len(pieces.vocabulary), SPELLING_KEYS), np.int16)
    for number, piece in enumerate(pieces.vocabulary[len(RESERVED) :], len(RESERVED)):
        text = spelled(piece)
        grams = [text[start : start + GRAM] for start in range(len(text) - GRAM + 1)]
        # The lowest hashes are kept, so two pieces with a part in common tend to keep the same n-grams of it.
        hashes = [number, *sorted({zlib.crc32(gram.encode()) for gram in grams})[: SPELLING_KEYS - 1]]
        keys[number, : len(hashes)] = [1 + value % (SPELLING_ROWS - 1) for value in hashes]
    return torch.from_numpy(keys)
