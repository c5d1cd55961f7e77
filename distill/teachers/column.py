"""Another model's answers in a column of the data, as a teacher."""

from collections import Counter
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from distill.data.dataset import Dataset, Inputs, Tensors
from distill.errors import UserError, require
from distill.teachers.probabilities import from_probabilities
from distill.wording import listed

VALUES_AT_ONCE = 2**20
MOST_UNUSABLE = 0.2  # A larger share of the answers means that the column is misread, and not that the model slipped.


class Column(nn.Module):
    """Its inputs are the answers as logits, which it passes on."""

    leaves_gaps = True

    def __init__(self, column: str | None = None, fine_tune: bool = False) -> None:
        super().__init__()
        require(not fine_tune, "A column of answers cannot be trained. Leave out teacher.train=true.")
        require(column is not None, "teacher=column needs teacher.column=NAME, the column with a model's answers.")
        self.column = column
        self.notes: list[str] = []

    def own_inputs(self, data: Dataset) -> Inputs:
        from distill.data.labels.answers import Answers

        if data.answers is None:
            raise UserError("teacher=column reads your own table, so it needs dataset=text_files or dataset=table.")
        answers, cells = Answers(data.classes), iter(data.answers())
        position = {name: index for index, name in enumerate(data.classes)}
        logits = torch.empty(len(data.labels), len(position))
        unusable: Counter[str] = Counter()
        for block in logits.split(max(1, VALUES_AT_ONCE // len(position))):
            shares = np.zeros(block.shape, np.float32)
            for row, cell in enumerate(islice(cells, len(block))):
                own = answers.shares(cell)
                # If its first choice is no class, the answer's other choices are too poor a guess to teach with.
                if max(own, key=own.__getitem__, default=None) in position:
                    for name in own.keys() & position.keys():
                        shares[row, position[name]] = own[name]
                elif not answers.is_blank(cell):
                    unusable[cell[:40]] += 1
            block.copy_(from_probabilities(torch.from_numpy(shares)))
        self.notes = self.describe(logits, unusable, data)
        return Tensors(logits)

    def describe(self, logits: Tensor, unusable: Counter[str], data: Dataset) -> list[str]:
        answered, bad = int(logits[:, 0].isfinite().sum()), unusable.total()
        examples = ", ".join(repr(cell) for cell, _ in unusable.most_common(3))
        require(answered + bad > 0, f"The column {self.column!r} of {data.name} holds no answers.")
        if bad > MOST_UNUSABLE * (answered + bad):
            raise UserError(
                f"{bad:,} of the {answered + bad:,} answers in {self.column!r} name no class, such as {examples}. "
                f"The classes are {listed(data.classes)}. Correct those answers, or leave their cells blank."
            )
        notes = [f"The column {self.column!r} has an answer for {answered:,} of {len(logits):,} rows."]
        return notes + [f"{bad:,} more cells name no class, such as {examples}, and teach nothing."] * bool(bad)

    def forward(self, logits: Tensor) -> Tensor:
        return logits
