"""Texts as a Hugging Face tokenizer cuts them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from distill.data.dataset import Inputs, tensor_digest

TEXTS_AT_ONCE = 4096


class Subwords(Inputs):
    """All texts' token ids end to end, each plus 1, so that 0 is padding here as in every text batch."""

    lengths: Tensor

    def __init__(self, ids: Tensor, lengths: Tensor) -> None:
        self.ids, self.lengths = ids, lengths
        self.starts = lengths.cumsum(0) - lengths
        self.form = {"kind": "text", "tokenizer": "huggingface"}

    @classmethod
    def encode(cls, texts: Sequence[str], tokenizer: Any, max_length: int, filler: int) -> Self:
        """A text without tokens becomes `filler`, since attention needs something to attend to."""
        ids, lengths = [np.empty(0, np.int32)], list[int]()
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            chunk = list(texts[start : start + TEXTS_AT_ONCE])
            rows = [row or [filler] for row in tokenizer(chunk, truncation=True, max_length=max_length)["input_ids"]]
            ids.append(np.fromiter(chain.from_iterable(rows), np.int32) + 1)
            lengths += map(len, rows)
        return cls(torch.from_numpy(np.concatenate(ids)), torch.tensor(lengths, dtype=torch.int64))

    @cached_property
    def digest(self) -> str:
        return tensor_digest(self.ids, self.lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, rows: Tensor) -> Tensor:
        lengths, device = self.lengths[rows, None], self.ids.device
        places = torch.arange(int(lengths.max()))
        inside = places < lengths
        positions = (self.starts[rows, None] + places) * inside
        return self.ids[positions.to(device, non_blocking=True)].long() * inside.to(device, non_blocking=True)

    def to(self, device: torch.device) -> Self:
        return type(self)(self.ids.to(device), self.lengths)
