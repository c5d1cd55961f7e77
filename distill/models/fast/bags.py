"""The sum of each text's word vectors, and its gradient."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from distill.models.fast.distinct import Texts
from distill.models.fast.runtime import INTEGERS, MATRIX, array, helper, kernel


def sum_words(vectors: Tensor, texts: Texts) -> Tensor:
    """`vectors` are those of the texts' distinct words."""
    return _Sums.apply(vectors, texts)


def sum_table_rows(table: Tensor, tokens: Tensor) -> Tensor:
    """The same straight from the table, for when no gradient is needed."""
    out = torch.zeros(len(tokens), table.shape[1])
    _add_rows(array(table), array(tokens.long()), out.numpy())
    return out


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, texts: Texts) -> Tensor:
        ctx.texts, out = texts, torch.zeros(len(texts.starts) - 1, vectors.shape[1])
        _add_slots(array(vectors), texts.slots, texts.starts, out.numpy(), False)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        out = torch.zeros(len(ctx.texts.words), gradient.shape[1])
        _add_slots(out.numpy(), ctx.texts.slots, ctx.texts.starts, array(gradient), True)
        return out, None


@helper(_nrt=False, forceinline=True)
def _add(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += source[i]


@kernel((MATRIX, INTEGERS, INTEGERS, MATRIX, numba.boolean), _nrt=False)
def _add_slots(words: np.ndarray, slots: np.ndarray, starts: np.ndarray, texts: np.ndarray, back: bool) -> None:
    for text in range(len(texts)):
        for place in range(starts[text], starts[text + 1]):
            if back:
                _add(words[slots[place]], texts[text])
            else:
                _add(texts[text], words[slots[place]])


@kernel((MATRIX, numba.int64[:, ::1], MATRIX), _nrt=False)
def _add_rows(table: np.ndarray, tokens: np.ndarray, out: np.ndarray) -> None:
    for text in range(len(tokens)):
        for place in range(tokens.shape[1]):
            token = tokens[text, place]
            if not 0 <= token < len(table):
                raise IndexError("A word's number is outside the vocabulary.")
            if token:
                _add(out[text], table[token])
