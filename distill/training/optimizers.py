"""Updating one learner in one lesson."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from distill.plan.optimizer import Optimizer
from distill.training.lbfgs import LBFGS

FUSED = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)


@runtime_checkable
class Settles(Protocol):
    """An optimizer that leaves weights out of date between steps."""

    def settle(self) -> None: ...


@runtime_checkable
class Releases(Protocol):
    """An optimizer that attaches itself to a model."""

    def release(self) -> None: ...


def full_batch_steps(optimizer: Optimizer) -> int | None:
    """For L-BFGS, which sees all examples at every step, the steps that count as an epoch."""
    recipe = optimizer.recipe
    return recipe.options.get("iterations", LBFGS.ITERATIONS) if recipe.target is LBFGS else None


def is_elementwise(optimizer: Optimizer) -> bool:
    """Whether it is known to keep stacked seeds apart."""
    return optimizer.recipe.target in (*FUSED, LBFGS)


class Updater:
    """Updates a model, which may be a stack of seeds, and the parameters of its loss terms."""

    def __init__(self, settings: Optimizer, model: nn.Module, extra: Iterable[Tensor], seeds: int, fast: bool) -> None:
        self.settings = settings
        recipe = settings.recipe
        parameters = [parameter for parameter in (*model.parameters(), *extra) if parameter.requires_grad]
        self.parts: list[Any] = []
        if fast and not settings.l2 and any(isinstance(module, nn.Embedding) for module in model.modules()):
            from distill.training.deferred_adam import defer

            for deferred in defer(model, recipe.target, dict(recipe.options)):
                self.parts.append(deferred)
                parameters = [ours for ours in parameters if all(ours is not its for its in deferred.parameters)]
        fusable = fast and recipe.target in FUSED and all(_fusable(parameter) for parameter in parameters)
        fusable &= not any(getattr(module, "sparse", False) for module in model.modules())
        changes = {key: value for key, value in recipe.options.items() if value}
        if fusable and recipe.target is torch.optim.SGD and list(changes) == ["lr"] and changes["lr"] > 0:
            self.parts.append(PlainSGD(parameters, changes["lr"]))
        else:
            self.parts.append(recipe.build(parameters, seeds=seeds, **({"fused": True} if fusable else {})))
        self.lazy_parts = [part for part in self.parts if isinstance(part, Settles)]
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
        for part in self.lazy_parts:
            part.settle()

    def release(self) -> None:
        for part in self.parts:
            if isinstance(part, Releases):
                part.release()
        self.parts, self.lazy_parts = [], []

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
