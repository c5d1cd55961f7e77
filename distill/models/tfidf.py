"""A linear layer over TF-IDF of words, word pairs and character n-grams, which reads a text's bytes.

An n-gram is known by its hash and counts once in a text. Words with pairs, and character n-grams, each have length 1.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from distill.data.tokens import Tokens
from distill.models import fast
from distill.models.resizable import Resizable

BUCKETS = 2**22 - 3  # A prime. Words and pairs have keys below it, and character n-grams as many above it.
NO_KEY = 2 * BUCKETS
FACTORS = np.frombuffer(hashlib.shake_128(b"n-grams").digest(4 * 32), "<u4").astype(np.int64) % BUCKETS
SPACE = 32
MOST_LETTERS = 8192  # Of a text; the rest is not read.
MOST_SPELLED = 512  # Character n-grams come from the start of a text, since long texts have words enough.
SPELLED_IN_ALL = 16_000_000  # With many texts that start is shorter, which bounds the memory for fitting.
MOST_WEIGHTS = 2**24
MANY_TEXTS = 5000  # Among so many, an n-gram that only one text has is left out.
TEXTS_AT_ONCE = 4096


class Tfidf(Resizable):
    """`keys` is sorted. Row 0 stands for every unknown n-gram, and counts for nothing."""

    keys: Tensor
    idf: Tensor
    weight: Tensor
    spelled: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.tensor([-1], dtype=torch.int32))
        self.register_buffer("idf", torch.zeros(1))
        self.register_buffer("weight", torch.zeros(1, outputs))
        self.register_buffer("spelled", torch.tensor(MOST_SPELLED))
        self._columns: tuple[Tensor, np.ndarray] | None = None

    def count(self, texts: Tokens, rows: Tensor) -> sparse.csr_array:
        """Choose the n-grams and their IDF from these rows, and return the rows' matrix. The weights start at 0."""
        self.spelled.fill_(MOST_SPELLED)
        while (
            self.spelled and np.minimum(np.diff(texts.offsets)[rows.numpy()], int(self.spelled)).sum() > SPELLED_IN_ALL
        ):
            self.spelled //= 2
        bounds = texts.offsets[rows.numpy()], texts.offsets[rows.numpy() + 1]
        pieces, counts = list(self._hashed(texts.flat, *bounds)), np.zeros(NO_KEY, np.int32)
        for keys, _ in pieces:
            np.add.at(counts, keys, np.int32(1))
        known = np.flatnonzero(counts > (len(rows) >= MANY_TEXTS))
        known = np.sort(known[np.argsort(-counts[known], kind="stable")[: MOST_WEIGHTS // self.weight.shape[1]]])
        self.keys = self.keys.new_tensor(np.append(-1, known))
        self.idf = self.idf.new_tensor(np.append(0, 1 + np.log((1 + len(rows)) / (1 + counts[known]))))
        self.weight = self.weight.new_zeros(len(self.keys), self.weight.shape[1])
        return sparse.vstack([self._weighed(*pieces.pop(0)) for _ in range(len(pieces))], "csr")

    def matrix(self, texts: Tokens, rows: Tensor) -> sparse.csr_array:
        """The TF-IDF of any rows, with a column for each row of `weight`."""
        pieces = self._hashed(texts.flat, texts.offsets[rows.numpy()], texts.offsets[rows.numpy() + 1])
        return sparse.vstack([self._weighed(*piece) for piece in pieces], "csr")

    def forward(self, letters: Tensor) -> Tensor:
        letters = letters[:, :MOST_LETTERS]
        if letters.is_cpu and fast.applies(self):
            starts = np.arange(len(letters)) * letters.shape[1]
            flat = letters.to(torch.uint8).contiguous().numpy()
            pieces = self._hashed(flat.reshape(-1), starts, starts + np.count_nonzero(flat, axis=1))
            return torch.from_numpy(np.concatenate([self._weighed(*piece) @ self.weight.numpy() for piece in pieces]))
        words, spellings = ngram_keys(letters, self.spelled)
        return self._scores(words) + self._scores(spellings)

    def _scores(self, keys: Tensor) -> Tensor:
        keys = keys.sort(1).values
        column = torch.zeros_like(keys)
        for bit in reversed(range(len(self.keys).bit_length())):  # A binary search, which ONNX has no operator for.
            further = (column + 2**bit).clamp(max=len(self.keys) - 1)
            column = torch.where(self.keys[further] <= keys, further, column)
        first = keys != F.pad(keys, (1, 0), value=-1)[:, :-1]
        values = F.normalize(self.idf[column] * (first & (self.keys[column] == keys)), dim=1)
        return (values[:, None] @ F.embedding(column, self.weight))[:, 0]

    def _hashed(self, flat: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        from distill.models.fast.spelling import hash_ngrams

        ends = np.minimum(ends, starts + MOST_LETTERS)
        for first in range(0, len(starts), TEXTS_AT_ONCE):
            part = slice(first, first + TEXTS_AT_ONCE)
            yield hash_ngrams(flat, starts[part], ends[part], int(self.spelled), FACTORS, BUCKETS)

    def _weighed(self, keys: np.ndarray, offsets: np.ndarray) -> sparse.csr_array:
        from distill.models.fast.spelling import weigh_ngrams

        if self._columns is None or self._columns[0] is not self.keys:
            columns = np.zeros(NO_KEY, np.int32)
            columns[self.keys[1:].cpu().numpy()] = np.arange(1, len(self.keys))
            self._columns = self.keys, columns
        values, found, starts = weigh_ngrams(keys, offsets, self._columns[1], self.idf.cpu().numpy(), BUCKETS)
        return sparse.csr_array((values, found, starts.astype(np.int32)), (len(starts) - 1, len(self.keys)))


def ngram_keys(letters: Tensor, spelled: Tensor) -> tuple[Tensor, Tensor]:
    """The keys of the words and pairs, and those of the character n-grams, with repeats and with NO_KEY in the gaps.

    A hash is the sum of the bytes times FACTORS. A character n-gram has 3 to 5 bytes of one word and its spaces.
    """
    factors, length = letters.new_tensor(FACTORS.tolist()), letters.shape[1]
    places = torch.arange(length, device=letters.device).expand_as(letters)
    spaces, inside = letters == SPACE, letters > SPACE
    word = spaces.long().cumsum(1)  # Each byte's word, counted from 1.
    blank = F.pad(torch.zeros_like(letters), (0, 1))
    starts = blank.scatter_add(1, word, places * spaces).gather(1, word)
    terms = letters * inside * factors[(places - starts + len(factors) - 1) % len(factors)]
    words, present = blank.scatter_add(1, word, terms) % BUCKETS, blank.scatter_add(1, word, inside.long()) > 0
    pairs = (words[:, :-1] * factors[-1] + words[:, 1:] + 1) % BUCKETS
    whole = torch.cat([words.where(present, NO_KEY), pairs.where(present[:, :-1] & present[:, 1:], NO_KEY)], 1)

    padded = F.pad(letters, (0, 4))
    padded = padded.where(padded != 0, SPACE)
    shifted = [padded.gather(1, places + shift) for shift in range(5)]
    gram, valid, grams = shifted[0] * factors[0] + shifted[1] * factors[1], places < spelled, []
    for last in range(2, 5):
        gram, valid = gram + shifted[last] * factors[last], valid & (shifted[last - 1] != SPACE)
        grams.append((BUCKETS + gram % BUCKETS).where(valid, NO_KEY))
    return whole, torch.cat(grams, 1)
