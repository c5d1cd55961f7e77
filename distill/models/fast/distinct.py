"""A padded batch of texts as its distinct words and, for each token, which of them it is."""

from typing import NamedTuple

import numba
import numpy as np
from torch import Tensor

from distill.models.fast.runtime import array, kernel


class Texts(NamedTuple):
    words: np.ndarray  # the batch's distinct words
    slots: np.ndarray  # each token's place in `words`, text after text, without padding
    starts: np.ndarray  # text i is slots[starts[i] : starts[i + 1]]


def distinct(tokens: Tensor, vocabulary_size: int) -> Texts:
    if tokens.ndim != 2 or tokens.is_floating_point():
        raise ValueError(f"Expected word numbers as (texts, length), not {tokens.dtype} {tuple(tokens.shape)}.")
    return Texts(*_distinct(array(tokens.long()), vocabulary_size))


@kernel((numba.int64[:, ::1], numba.int64))
def _distinct(tokens: np.ndarray, vocabulary_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.empty(len(tokens) + 1, np.int64)
    starts[0] = total = 0
    for text in range(len(tokens)):
        for place in range(tokens.shape[1]):
            total += tokens[text, place] != 0
        starts[text + 1] = total

    # A hash table, as a table by word would make the cost grow with the vocabulary.
    most, size = min(total, vocabulary_size), 1
    while size <= 2 * most:
        size *= 2
    table, words, slots = np.empty(size, np.int32), np.empty(most, np.int64), np.empty(total, np.int64)
    table[:] = -1
    count = 0
    for text in range(len(tokens)):
        slot = starts[text]
        for word in tokens[text]:
            if word == 0:
                continue
            if not 0 <= word < vocabulary_size:
                raise IndexError("A word's number is outside the vocabulary.")
            cell = (word * 40503) & (size - 1)
            while table[cell] >= 0 and words[table[cell]] != word:
                cell = (cell + 1) & (size - 1)
            if table[cell] < 0:
                table[cell], words[count] = count, word
                count += 1
            slots[slot] = table[cell]
            slot += 1
    return words[:count], slots, starts
