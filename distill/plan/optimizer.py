"""An optimizer's settings and its learning-rate schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from distill.errors import require
from distill.recipe import Recipe


@dataclass(frozen=True)
class Optimizer:
    recipe: Recipe  # A torch.optim class, or distill's LBFGS.
    l2: float = 0.0  # λ, which adds λ / (2 × examples) times the squared weights, biases apart, to the loss.
    schedule: Literal["constant", "cosine", "linear", "step"] | None = None  # See `distill.runner.defaults`.
    milestones: Sequence[int] = ()  # The epochs after which "step" multiplies the rate by gamma.
    gamma: float = 0.1
    warmup: float = 0.0  # The epochs over which the rate rises from 0.

    def __post_init__(self) -> None:
        require(
            self.recipe.target is not torch.optim.LBFGS,
            "Use optimizer=lbfgs (distill.training.lbfgs.LBFGS) in place of torch.optim.LBFGS.",
        )
        require(min(self.l2, self.gamma, self.warmup) >= 0, "An optimizer's l2, gamma and warmup cannot be negative.")
        require(
            (self.schedule == "step") <= bool(self.milestones),
            "optimizer.schedule=step needs optimizer.milestones, a list of epochs.",
        )

    def rate_factor(self, step: int, steps: int, per_epoch: int) -> float:
        factor = min(1.0, (step + 1) / (self.warmup * per_epoch)) if self.warmup else 1.0
        match self.schedule:
            case "cosine":
                return factor * (1 + math.cos(math.pi * step / steps)) / 2
            case "linear":
                return factor * (1 - step / steps)
            case "step":
                return factor * self.gamma ** sum(step // per_epoch >= epoch for epoch in self.milestones)
        return factor
