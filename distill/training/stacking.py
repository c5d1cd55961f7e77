"""Many MLPs as one, with a leading axis of seeds."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from distill.models.mlp import MLP

WIDE = 128  # units


def can_stack(architecture: object) -> bool:
    return architecture is MLP  # a subclass may have its own forward


def stack(models: Sequence[nn.Module]) -> nn.Module:
    """One model that maps (seeds, batch, ...) to (seeds, batch, classes).

    The given models' parameters become views of its own, so each can be evaluated and saved as it is.
    """
    stacked = copy.deepcopy(models[0])
    for path, module in models[0].named_modules():
        if isinstance(module, nn.Linear):
            stacked.set_submodule(path, StackedLinear([model.get_submodule(path) for model in models]))
        elif isinstance(module, nn.Dropout):
            stacked.set_submodule(path, StackedDropout(module.p))
    return stacked


class StackedLinear(nn.Module):
    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        weights, biases = ([layer.get_parameter(name) for layer in layers] for name in ("weight", "bias"))
        # BLAS narrows a wide input a third faster with the examples as columns. Elsewhere the transposes cost more.
        self.as_columns = weights[0].shape[1] > WIDE > weights[0].shape[0]
        turn = (lambda matrix: matrix) if self.as_columns else torch.t
        self.weight = nn.Parameter(torch.stack([turn(weight.detach()) for weight in weights]))
        self.bias = nn.Parameter(torch.stack([turn(bias.detach()[:, None]) for bias in biases]))
        for seed, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            weight.data, bias.data = turn(self.weight.data[seed]), self.bias.data[seed].view(-1)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.as_columns:
            return torch.baddbmm(self.bias, self.weight, inputs.mT).mT
        return torch.baddbmm(self.bias, inputs, self.weight)


class StackedDropout(nn.Module):
    """Each seed's mask comes from its own generator, so it does not depend on the other seeds."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.generators: list[torch.Generator] = []

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            return inputs
        noise = inputs.new_empty(inputs.shape, dtype=torch.float32)  # contiguous, whatever the inputs' layout
        for part, generator in zip(noise, self.generators, strict=True):
            part.uniform_(generator=generator)
        return inputs * noise.ge_(self.share).div_(1 - self.share)
