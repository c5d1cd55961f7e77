"""Texts as a model's inputs: word numbers, end to end in one array."""

import copy
import hashlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from distill.data.dataset import Inputs

RESERVED = ["<pad>", "<unk>"]  # no text gives these words: < and > always stand alone
UNKNOWN = 1
TEXTS_AT_ONCE = 4096
SHORT = 48


def text_form(vocabulary: list[str], max_length: int) -> dict[str, Any]:
    return {"kind": "text", "vocabulary": vocabulary, "max_length": max_length}


class Tokens(Inputs):
    """Text i is `flat[offsets[i]:offsets[i + 1]]`. A batch is int64, padded on the right with 0."""

    lengths: Tensor

    def __init__(
        self,
        flat: np.ndarray,
        offsets: np.ndarray,
        form: dict[str, Any],
        digest: str | None = None,
        text_hashes: np.ndarray | None = None,
    ) -> None:
        self.flat, self.offsets, self.form = np.asarray(flat), offsets, form
        self._digest, self.text_hashes = digest, text_hashes
        self.lengths = torch.from_numpy(np.diff(offsets))
        self.resident: Tensor | None = None  # `flat` on an accelerator

    @property
    def digest(self) -> str:
        if self._digest is None:
            digest = hashlib.sha256(json.dumps(self.form["vocabulary"]).encode())
            digest.update(self.offsets.data)
            digest.update(self.flat.data)
            self._digest = digest.hexdigest()
        return self._digest

    def hashes(self) -> np.ndarray:
        """Those of the raw texts are better, since they do not depend on the vocabulary."""
        return super().hashes() if self.text_hashes is None else self.text_hashes

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, rows: Tensor) -> Tensor:
        chosen = rows.numpy()
        starts, ends = self.offsets[chosen], self.offsets[chosen + 1]
        width = int((ends - starts).max(initial=1))
        if self.resident is not None:
            device = self.resident.device
            bounds = torch.from_numpy(np.stack([starts, ends])).to(device, non_blocking=True)[:, :, None]
            places = bounds[0] + torch.arange(width, device=device)
            return self.resident[places.where(places < bounds[1], -1)].long()
        batch, flat = np.zeros((len(chosen), width), np.int64), self.flat
        if width <= SHORT:  # For short texts, a loop costs more than indexing every token.
            places = starts[:, None] + np.arange(width)
            inside = places < ends[:, None]
            batch[inside] = flat[places[inside]]
            return torch.from_numpy(batch)
        for row, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            batch[row, : end - start] = flat[start:end]
        return torch.from_numpy(batch)

    def to(self, device: torch.device) -> Self:
        moved = copy.copy(self)
        moved.resident = None if device.type == "cpu" else self.with_padding(device)
        return moved

    def with_padding(self, device: torch.device) -> Tensor:
        """`flat` and then one 0, which every padded place reads."""
        return torch.from_numpy(np.append(self.flat, np.int32(0))).to(device)


def encode(texts: Sequence[str], form: dict[str, Any]) -> Tokens:
    """New texts in the form that a saved model reads."""
    return encoder(form)(texts)


def encoder(form: dict[str, Any]) -> Callable[[Sequence[str]], Tokens]:
    """`encode` for many calls: indexing the vocabulary takes far longer than one text does."""
    return partial(_encode, form, {word: number for number, word in enumerate(form["vocabulary"])})


def _encode(form: dict[str, Any], numbers: dict[str, int], texts: Sequence[str]) -> Tokens:
    from distill.data.text.tokenizer import split_words

    flat, lengths = [np.zeros(0, np.int32)], [np.zeros(1, np.int64)]
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        words = split_words(texts[start : start + TEXTS_AT_ONCE], form["max_length"])
        flat.append(np.array([numbers.get(word, UNKNOWN) for word in words.distinct], np.int32)[words.indices])
        lengths.append(words.lengths)
    return Tokens(np.concatenate(flat), np.concatenate(lengths).cumsum(), form)
