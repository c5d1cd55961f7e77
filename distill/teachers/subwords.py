"""Texts as a Hugging Face tokenizer cuts them."""

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from distill.data.dataset import PAIR_SEPARATOR, Inputs, tensor_digest

TEXTS_AT_ONCE = 4096
PADDING = "<distill padding \x00>"


class Subwords(Inputs):
    """All texts' token ids end to end, each plus 1, so that 0 is padding here as in every text batch."""

    lengths: Tensor

    def __init__(self, ids: Tensor, lengths: Tensor) -> None:
        self.ids, self.lengths = ids, lengths
        self.starts = lengths.cumsum(0) - lengths
        self.form = {"kind": "text", "tokenizer": "huggingface"}

    @classmethod
    def encode(cls, texts: Sequence[str], tokenizer: Any, max_length: int, filler: int, pairs: bool = False) -> Self:
        """A text without tokens becomes `filler`, since attention needs something to attend to."""
        ids, lengths = [np.empty(0, np.int32)], list[int]()
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            chunk = list(texts[start : start + TEXTS_AT_ONCE])
            parts = [[text.partition(PAIR_SEPARATOR)[at] for text in chunk] for at in (0, 2)] if pairs else [chunk]
            rows = [row or [filler] for row in tokenizer(*parts, truncation=True, max_length=max_length)["input_ids"]]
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


def shifted_tokenizer(tokenizer: Tokenizer, max_length: int) -> Tokenizer:
    """A copy that gives each id plus 1, cuts texts at `max_length`, and pads them on the right with 0."""
    content = json.loads(tokenizer.to_str())
    model = content["model"]
    if isinstance(model["vocab"], dict):
        model["vocab"] = {PADDING: 0} | {piece: number + 1 for piece, number in model["vocab"].items()}
    else:  # A Unigram model lists its pieces in order, each with its score.
        model["vocab"].insert(0, [PADDING, min(score for _, score in model["vocab"])])
        model["unk_id"] = None if model["unk_id"] is None else model["unk_id"] + 1
    for token in content["added_tokens"]:
        token["id"] += 1
    last = content["post_processor"] or {}
    for processor in last.get("processors", [last]):
        for token in processor.get("special_tokens", {}).values():
            token["ids"] = [number + 1 for number in token["ids"]]
        for key in processor.keys() & {"cls", "sep"}:
            processor[key][1] += 1
    shifted = Tokenizer.from_str(json.dumps(content))
    shifted.enable_truncation(max_length)
    shifted.enable_padding(pad_id=0, pad_token=PADDING)
    return shifted
