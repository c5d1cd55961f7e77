"""An optimizer's settings, and their use on one learner in one lesson."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from distill.errors import UserError
from distill.recipe import Recipe
from distill.training.lbfgs import LBFGS

FUSED = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)


@dataclass(frozen=True)
class Optimizer:
    recipe: Recipe  # a torch.optim class, or LBFGS
    l2: float = 0.0  # λ: adds λ / (2 × examples) times the squared weights, biases apart, to the loss
    schedule: Literal["constant", "cosine", "linear", "step"] = "constant"
    milestones: Sequence[int] = ()  # the epochs after which "step" multiplies the rate by gamma
    gamma: float = 0.1
    warmup: float = 0.0  # epochs over which the rate rises from 0

    def __post_init__(self) -> None:
        if self.recipe.target is torch.optim.LBFGS:
            raise UserError("Use optimizer=lbfgs (distill.training.lbfgs.LBFGS) in place of torch.optim.LBFGS.")
        if min(self.l2, self.gamma, self.warmup) < 0:
            raise UserError("An optimizer's l2, gamma and warmup cannot be negative.")
        if self.schedule == "step" and not self.milestones:
            raise UserError("optimizer.schedule=step needs optimizer.milestones, a list of epochs.")

    @property
    def full_batch_steps(self) -> int | None:
        """For L-BFGS, which sees all examples at every step, the steps that count as an epoch."""
        return self.recipe.options.get("iterations", LBFGS.ITERATIONS) if self.recipe.target is LBFGS else None

    @property
    def elementwise(self) -> bool:
        """Whether it is known to keep stacked seeds apart."""
        return self.recipe.target in (*FUSED, LBFGS)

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


class Updater:
    """Updates a model, which may be a stack of seeds, and the parameters of its loss terms."""

    def __init__(self, settings: Optimizer, model: nn.Module, extra: Iterable[Tensor], seeds: int, fast: bool) -> None:
        self.settings = settings
        recipe = settings.recipe
        parameters = [parameter for parameter in (*model.parameters(), *extra) if parameter.requires_grad]
        self.parts: list[Any] = []
        if fast and not settings.l2 and any(isinstance(module, nn.Embedding) for module in model.modules()):
            from distill.training.deferred_adam import defer

            if deferred := defer(model, recipe.target, dict(recipe.options)):
                self.parts.append(deferred)
                parameters = [ours for ours in parameters if all(ours is not its for its in deferred.parameters)]
        fusable = fast and recipe.target in FUSED and all(_fusable(parameter) for parameter in parameters)
        fusable &= not any(getattr(module, "sparse", False) for module in model.modules())
        changes = {key: value for key, value in recipe.options.items() if value}
        if fusable and recipe.target is torch.optim.SGD and list(changes) == ["lr"] and changes["lr"] > 0:
            self.parts.append(PlainSGD(parameters, changes["lr"]))
        else:
            self.parts.append(recipe.build(parameters, seeds=seeds, **({"fused": True} if fusable else {})))
        self.rates = [[group["lr"] for group in part.param_groups] for part in self.parts]

    def prepare(self, rate_factor: float) -> None:
        """Call before each forward pass."""
        for part, rates in zip(self.parts, self.rates, strict=True):
            part.zero_grad()
            for group, rate in zip(part.param_groups, rates, strict=True):
                group["lr"] = rate * rate_factor

    def step(self, losses: Tensor) -> None:
        for part in self.parts:
            if isinstance(part, LBFGS):
                part.step(losses)
            else:
                part.step()

    def settle(self) -> None:
        """Bring the model's weights up to date, before anything reads them."""
        for part in self.parts:
            if hasattr(part, "settle"):
                part.settle()

    def release(self) -> None:
        for part in self.parts:
            if hasattr(part, "release"):
                part.release()
        self.parts.clear()

    def state_dict(self) -> list[Any]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[Any]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)


class PlainSGD:
    """SGD with no option but its rate. On a small model, torch.optim's bookkeeping costs more than the update."""

    def __init__(self, parameters: Sequence[Tensor], lr: float) -> None:
        self.parameters, self.param_groups = parameters, [{"lr": lr}]
        self.values = [parameter.detach() for parameter in parameters]

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def step(self) -> None:
        rate = self.param_groups[0]["lr"]
        for parameter, values in zip(self.parameters, self.values, strict=True):
            if (gradient := parameter.grad) is not None:
                values.add_(gradient, alpha=-rate)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """It has no state."""


def _fusable(parameter: Tensor) -> bool:
    # The fused kernels walk raw memory, so they need gradients laid out like their parameters.
    return parameter.device.type in ("cpu", "cuda") and parameter.is_floating_point() and parameter.is_contiguous()
