"""Losses between two transformers that read the same tokens. The first layer of each is its mask of real tokens."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from distill.errors import require
from distill.losses.common import precise
from distill.tasks.task import CLASSIFICATION

HEAD_WIDTH = 64
Shapes = Sequence[Sequence[int]]


class TinyBERT(nn.Module):
    """Block m of M learns the hidden states and attention scores of the teacher's block m·N/M (Jiao et al. 2020).

    After the mask, the layers are the embeddings and then each block's queries, keys and output.
    """

    def __init__(
        self,
        student_shapes: Shapes,
        teacher_shapes: Shapes,
        hidden_weight: float = 1.0,
        attention_weight: float = 1.0,
        heads: int | None = None,
    ) -> None:
        super().__init__()
        own, theirs = (len(student_shapes) - 2) // 3, (len(teacher_shapes) - 2) // 3
        require(1 <= own <= theirs, f"tinybert needs a teacher with at least the student's {own} blocks, not {theirs}.")
        self.blocks = [(block, (block + 1) * theirs // own - 1) for block in range(own)]
        self.heads = _heads(heads, student_shapes[2][-1], teacher_shapes[2][-1])
        self.weights = hidden_weight, attention_weight
        widths = student_shapes[1][-1], teacher_shapes[1][-1]
        self.widen = nn.Identity() if widths[0] == widths[1] else nn.Linear(*widths)

    def forward(self, student: list[Tensor], teacher: list[Tensor]) -> Tensor:
        mask = _shared_mask(student, teacher)
        states = [(1, 1), *((4 + 3 * own, 4 + 3 * theirs) for own, theirs in self.blocks)]
        hidden = sum((self.widen(precise(student[own])) - teacher[theirs]).square().mean(-1) for own, theirs in states)
        gaps = (
            _scores(student[2 + 3 * own], student[3 + 3 * own], self.heads)
            - _scores(teacher[2 + 3 * theirs], teacher[3 + 3 * theirs], self.heads)
            for own, theirs in self.blocks
        )
        attention = sum(gap.square().mean(1) for gap in gaps)
        pairs = mask[:, :, None] * mask[:, None, :]
        return self.weights[0] * _masked_mean(hidden, mask) + self.weights[1] * _masked_mean(attention, pairs)


class MiniLM(nn.Module):
    """The KL divergences of the last block's attention, and of its values' relations (Wang et al. 2020).

    After the mask, the layers are that block's queries, keys and values. The widths may differ.
    """

    def __init__(self, student_shapes: Shapes, teacher_shapes: Shapes, heads: int | None = None) -> None:
        super().__init__()
        self.heads = _heads(heads, student_shapes[1][-1], teacher_shapes[1][-1])

    def forward(self, student: list[Tensor], teacher: list[Tensor]) -> Tensor:
        mask = _shared_mask(student, teacher)

        def relations(layers: list[Tensor]) -> Tensor:
            _, queries, keys, values = layers
            scores = torch.stack([_scores(queries, keys, self.heads), _scores(values, values, self.heads)])
            return scores.masked_fill(mask[:, None, None, :] == 0, -1e9)

        return _masked_mean(CLASSIFICATION.divergence(relations(student), relations(teacher)).sum(0).mean(1), mask)


def _heads(wanted: int | None, own: int, theirs: int) -> int:
    """Both models' widths are cut into equally many heads, whatever their own numbers are."""
    heads = wanted or math.gcd(max(1, own // HEAD_WIDTH), theirs)
    require(heads > 0 and not (own % heads or theirs % heads), f"loss.heads={heads} must divide {own} and {theirs}.")
    return heads


def _shared_mask(student: list[Tensor], teacher: list[Tensor]) -> Tensor:
    require(student[0].shape == teacher[0].shape, "This loss compares token by token, so both need the same tokenizer.")
    return student[0]


def _scores(first: Tensor, second: Tensor, heads: int) -> Tensor:
    """Scaled dot products, as (batch, heads, tokens, tokens)."""
    first, second = (precise(it).unflatten(-1, (heads, -1)).transpose(1, 2) for it in (first, second))
    return first @ second.mT / math.sqrt(first.shape[-1])


def _masked_mean(values: Tensor | int, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum()
