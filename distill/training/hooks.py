"""What may run after each step of a lesson."""

from typing import Any, Protocol

import torch
from torch import nn


class Hook(Protocol):
    """Its state is checkpointed. An `nn.Module` whose `forward` takes the step is one."""

    def __call__(self, step: int) -> None: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> Any: ...


class MovingAverage(nn.Module):
    """Moves the weights of `average` towards those of `model`. Early on it is their plain mean over the steps."""

    def __init__(self, average: nn.Module, model: nn.Module, decay: float) -> None:
        super().__init__()
        self.average, self.decay = average, decay
        self.pairs = list(zip(average.state_dict().values(), model.state_dict().values(), strict=True))

    def forward(self, step: int) -> None:
        share = max(1 - self.decay, 1 / (step + 2))
        with torch.no_grad():
            for mean, value in self.pairs:
                mean.lerp_(value, share) if mean.is_floating_point() else mean.copy_(value)
