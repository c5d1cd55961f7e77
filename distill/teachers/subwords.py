"""Texts as a Hugging Face tokenizer cuts them."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from distill.data.dataset import PAIR_SEPARATOR
from distill.models.letters import OwnTokens

TEXTS_AT_ONCE = 4096
TOKENS_WORTH_A_CALL = 150
IDS_ONLY = {"return_attention_mask": False, "return_token_type_ids": False}
PADDING = "<distill padding \x00>"


def subwords(texts: Sequence[str], tokenizer: Any, max_length: int, filler: int, pairs: bool) -> OwnTokens:
    """Each token's id plus 1, so that 0 is padding here as in every text batch.

    A text without tokens becomes `filler`, since attention needs something to attend to.
    """
    parts = []
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        chunk = list(texts[start : start + TEXTS_AT_ONCE])
        columns = [[text.partition(PAIR_SEPARATOR)[at] for text in chunk] for at in (0, 2)] if pairs else [chunk]
        found = tokenizer(*columns, truncation=True, max_length=max_length, **IDS_ONLY)
        rows = [row or [filler] for row in found["input_ids"]]
        parts.append((np.fromiter(chain.from_iterable(rows), np.int32) + 1, np.fromiter(map(len, rows), np.int64)))
    tokens = OwnTokens.joined(parts, np.int32)
    tokens.form["tokenizer"] = "huggingface"
    return tokens


def similar_lengths(lengths: Tensor) -> list[int]:
    """The sizes of groups to run these falling lengths in. Over half of a random batch is often padding."""
    spared, cut = ((lengths[0] - lengths) * torch.arange(len(lengths), 0, -1)).max(0)
    if spared < TOKENS_WORTH_A_CALL:
        return [len(lengths)]
    return similar_lengths(lengths[:cut]) + similar_lengths(lengths[cut:])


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
