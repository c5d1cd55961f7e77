"""The multilayer perceptron."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from torch import Tensor, nn

from distill.errors import UserError

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "gelu": nn.GELU}


class MLP(nn.Module):
    accepts = ("vector", "image")

    def __init__(
        self,
        shape: Sequence[int],
        classes: int,
        hidden: int | list[int] = 32,
        activation: Literal["relu", "sigmoid", "tanh", "gelu"] = "relu",
        dropout: float = 0.0,
        init_range: float | None = None,
    ) -> None:
        super().__init__()
        widths = [math.prod(shape), *([hidden] if isinstance(hidden, int) else hidden)]
        if min(widths) < 1 or not 0 <= dropout < 1:
            raise UserError(f"An MLP needs hidden sizes from 1 and dropout from 0 to below 1, not {hidden}, {dropout}.")
        self.example_axes = len(shape)
        self.body = nn.Sequential()
        stages = []
        for before, after in pairwise(widths):
            self.body.extend([nn.Linear(before, after), ACTIVATIONS[activation]()])
            stages.append(f"body.{len(self.body) - 1}")
            if dropout:
                self.body.append(nn.Dropout(dropout))
        self.head = nn.Linear(widths[-1], classes)
        self.layers = {"pooled": stages[-1:], "last": stages[-1:], "hint": stages[(len(stages) - 1) // 2 :][:1]}
        if init_range is not None:
            for parameter in self.parameters():
                nn.init.uniform_(parameter, -init_range, init_range)

    def forward(self, inputs: Tensor) -> Tensor:
        # Axes count from the end, so that a stack of seeds can lead.
        return self.head(self.body(inputs.flatten(-self.example_axes)))
