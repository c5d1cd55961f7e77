"""Altered copies of the training texts, as unlabelled rows for a teacher to label (after Tang et al. 2019)."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from distill.data.dataset import PAIR_SEPARATOR, Dataset
from distill.data.tokens import Tokens, encode
from distill.errors import require

DROPPED, REPLACED = 0.1, 0.1  # The shares of a copy's words.
SPANS, LONGEST_SPAN = 0.25, 5  # The share of copies that are cut down to a few words.


def with_altered_copies(data: Dataset, copies: int) -> Dataset:
    """A copy keeps its original's hash, so a split that holds the original out leaves the copy out too."""
    require(copies >= 0, f"dataset.altered_copies={copies} must be at least 0.")
    tokens, read = data.inputs, data.texts
    if not copies or not isinstance(tokens, Tokens) or read is None:
        return data
    require(data.answers is None, "A column of answers has none for dataset.altered_copies. Use a live teacher.")
    from distill.data.text.tokenizer import split_words

    texts, tested = read(), data.hashes[data.test_rows]
    sources = np.flatnonzero(~np.isin(data.hashes, tested))
    origins, draw = np.tile(sources, copies), random.Random(0)
    others = [word for row in draw.choices(sources, k=20_000) for word in texts[row].split()] or [""]
    altered = [
        PAIR_SEPARATOR.join(_altered(part.split(), others, draw) for part in texts[row].split(PAIR_SEPARATOR))
        for row in origins
    ]
    # A short span can happen to be a test text, or be the same as its original or as another span.
    hashes = np.concatenate([split_words(altered[at : at + 4096], 1).hashes() for at in range(0, len(altered), 4096)])
    fresh = np.sort(np.unique(hashes, return_index=True)[1])
    fresh = fresh[~np.isin(hashes[fresh], data.hashes)]
    altered, more = [altered[at] for at in fresh], encode([altered[at] for at in fresh], tokens.form)
    offsets = np.concatenate([tokens.offsets, tokens.offsets[-1] + more.offsets[1:]])
    all_hashes = np.concatenate([data.hashes, data.hashes[origins[fresh]]])
    return replace(
        data,
        inputs=Tokens(np.concatenate([tokens.flat, more.flat]), offsets, tokens.form, text_hashes=all_hashes),
        labels=torch.cat([data.labels, data.task.no_labels(data.labels, len(altered))]),
        texts=cache(lambda: [*texts, *altered]),
        notes=[*data.notes, f"{len(altered):,} altered copies of the training texts were added as unlabelled rows."],
    )


def _altered(words: list[str], others: Sequence[str], draw: random.Random) -> str:
    chances = [draw.random() for _ in words]
    changed = [draw.choice(others) if it < REPLACED else word for word, it in zip(words, chances, strict=True)]
    words = [word for word, it in zip(changed, chances, strict=True) if it < 1 - DROPPED] or words
    if draw.random() < SPANS:
        length = draw.randint(1, LONGEST_SPAN)
        start = draw.randint(0, max(0, len(words) - length))
        words = words[start : start + length]
    return " ".join(words)
