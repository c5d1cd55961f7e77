"""Altered copies of the training texts, as unlabelled rows for a teacher to label (after Tang et al. 2019)."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import torch

from distill.data.dataset import PAIR_SEPARATOR, Dataset
from distill.data.tokens import Tokens, encode
from distill.errors import require

DROPPED, REPLACED = 0.1, 0.1  # The shares of a copy's words.
SPANS, LONGEST_SPAN = 0.25, 5  # The share of copies that are cut down to a few words.
INSERTIONS = 0.5  # The share of copies that gain a few words of another text.
FEWEST_FOLLOWERS = 5  # After a word that fewer different words follow, any word may come.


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
    sample = random.Random(0).sample(sources.tolist(), min(len(sources), 20_000))
    alter = _Alterer([part for row in sample for part in texts[row].split(PAIR_SEPARATOR)])
    origins = np.tile(sources, copies)
    altered = [alter(texts[row]) for row in origins]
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


class _Alterer:
    """It takes the words that it puts in from a sample of the texts."""

    def __init__(self, sample: Sequence[str]) -> None:
        self.draw = random.Random(0)
        self.texts = [text.split() for text in sample]
        self.words = [word for words in self.texts for word in words] or [""]
        followers = defaultdict(list)
        for before, word in dict.fromkeys(pair for words in self.texts for pair in pairwise(["", *words])):
            followers[before].append(word)
        self.followers = {before: words for before, words in followers.items() if len(words) >= FEWEST_FOLLOWERS}

    def __call__(self, text: str) -> str:
        parts = [part.split() for part in text.split(PAIR_SEPARATOR)]
        return PAIR_SEPARATOR.join(map(" ".join, self._pair(*parts) if len(parts) == 2 else map(self._text, parts)))

    def _text(self, words: list[str]) -> list[str]:
        words, chance = self._edited(words, DROPPED, REPLACED), self.draw.random()
        if chance < SPANS:
            return self._span(words, LONGEST_SPAN)
        if chance < SPANS + INSERTIONS:
            # The other text may be held out for validation, so most of it stays behind.
            other, place = self.draw.choice(self.texts), self.draw.randint(0, len(words))
            return words[:place] + self._span(other, min(LONGEST_SPAN, len(other) // 2)) + words[place:]
        return words

    def _pair(self, first: list[str], second: list[str]) -> list[list[str]]:
        """Texts that were altered apart would nearly always be unrelated, so most changes are made to both."""
        shared = {word: before for before, word in pairwise(["", *first]) if word in second}
        changes = {word: self._after(before) for word, before in shared.items() if self.draw.random() < REPLACED}
        pair = [[changes.get(word, word) for word in words] for words in (first, second)]
        side = self.draw.randrange(2)
        pair[side] = self._edited(pair[side], DROPPED / 2, REPLACED / 2)
        self.draw.shuffle(pair)
        return pair

    def _edited(self, words: list[str], dropped: float, replaced: float) -> list[str]:
        edited = []
        for before, word in pairwise(["", *words]):
            if (chance := self.draw.random()) >= dropped:
                edited.append(self._after(before) if chance < dropped + replaced else word)
        return edited or words

    def _after(self, before: str) -> str:
        """A word that follows this one elsewhere is usually the right part of speech."""
        return self.draw.choice(self.followers.get(before, self.words))

    def _span(self, words: list[str], longest: int) -> list[str]:
        length = self.draw.randint(min(1, longest), longest)
        start = self.draw.randint(0, max(0, len(words) - length))
        return words[start : start + length]
