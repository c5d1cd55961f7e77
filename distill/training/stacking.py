"""Many seeds' models as one, whose parameters have a leading axis of seeds.

An MLP reads a batch as (seeds, examples, ...). Any other model reads the seeds' examples end to end, as one batch,
and only its layers with parameters tell the seeds apart.
"""

import copy
import random
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from distill.models.mlp import MLP
from distill.seeding import random_state_kept

WIDE = 128  # In units.
MOST_PARAMETERS = 200_000  # A larger model's time goes into arithmetic, which stacking does not save.
SIMPLE_LAYERS = (nn.Linear, nn.LayerNorm, nn.RMSNorm, nn.Embedding, nn.PReLU)


def reads_seed_axis(model: nn.Module) -> bool:
    return type(model) is MLP  # A subclass may have its own forward.


def stacks_exactly(models: Sequence[nn.Module], batch: Tensor) -> bool:
    """Whether a stack of these throwaway models gives each one's own outputs, and draws no other random numbers."""
    layers = [layer for layer in models[0].modules() if next(layer.parameters(recurse=False), None) is not None]
    small = sum(parameter.numel() for parameter in models[0].parameters()) <= MOST_PARAMETERS
    simple = all(type(layer) in SIMPLE_LAYERS and not getattr(layer, "sparse", False) for layer in layers)
    if not (small and simple and layers) or models[0] in layers:
        return False
    parts = batch.chunk(len(models))
    with random_state_kept(batch.device), torch.no_grad():
        before = _random_state(batch.device)
        try:
            stacked = stack(models)
            buffers = [value.clone() for value in stacked.buffers()]
            for layer in (layer for model in (*models, stacked) for layer in model.modules()):
                layer.training = type(layer) not in (nn.Dropout, StackedDropout)
            alone = torch.cat([model(part) for model, part in zip(models, parts, strict=True)])
            agrees = torch.allclose(stacked(batch), alone, rtol=1e-4, atol=1e-6)
        except Exception:  # The model uses its layers in a way that the stacked ones do not allow.
            return False
        unchanged = all(map(torch.equal, buffers, stacked.buffers()))
        return agrees and unchanged and _random_state(batch.device) == before


def _random_state(device: torch.device) -> list[object]:
    own = [torch.cuda.get_rng_state(device).tolist()] if device.type == "cuda" else []
    return [torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state()), *own]


def stack(models: Sequence[nn.Module]) -> nn.Module:
    """The given models' parameters become views of the stack's, so each can be evaluated and saved as it is."""
    stacked = copy.deepcopy(models[0])
    for path, module in models[0].named_modules():
        layers = [model.get_submodule(path) for model in models]
        if type(module) is nn.Linear and module.bias is not None:
            stacked.set_submodule(path, StackedLinear(layers, reads_seed_axis(models[0])))
        elif type(module) in SIMPLE_LAYERS:
            stacked.set_submodule(path, StackedLayer(layers))
        elif type(module) is nn.Dropout:
            stacked.set_submodule(path, StackedDropout(module.p))
    return stacked


class StackedLinear(nn.Module):
    def __init__(self, layers: Sequence[nn.Module], has_seed_axis: bool) -> None:
        super().__init__()
        weights, biases = ([layer.get_parameter(name) for layer in layers] for name in ("weight", "bias"))
        self.has_seed_axis = has_seed_axis
        # BLAS narrows a wide input a third faster with the examples as columns. Elsewhere the transposes cost more.
        self.as_columns = has_seed_axis and weights[0].shape[1] > WIDE > weights[0].shape[0]
        turn = (lambda matrix: matrix) if self.as_columns else torch.t
        self.weight = nn.Parameter(torch.stack([turn(weight.detach()) for weight in weights]), weights[0].requires_grad)
        self.bias = nn.Parameter(
            torch.stack([turn(bias.detach()[:, None]) for bias in biases]), biases[0].requires_grad
        )
        for seed, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            weight.data, bias.data = turn(self.weight.data[seed]), self.bias.data[seed].view(-1)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.as_columns:
            return torch.baddbmm(self.bias, self.weight, inputs.mT).mT
        if self.has_seed_axis:
            return torch.baddbmm(self.bias, inputs, self.weight)
        by_seed = inputs.reshape(len(self.weight), -1, inputs.shape[-1])
        return torch.baddbmm(self.bias, by_seed, self.weight).view(*inputs.shape[:-1], -1)


class StackedLayer(nn.Module):
    """Any layer of one input and one output, run for all seeds by `torch.func`."""

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.seeds, self.run = len(layers), torch.vmap(lambda own, x: torch.func.functional_call(layers[0], own, x))
        for name, values in torch.func.stack_module_state(list(layers))[0].items():
            self.register_parameter(name, nn.Parameter(values.detach(), values.requires_grad))
            for layer, own in zip(layers, values.detach(), strict=True):
                layer.get_parameter(name).data = own

    def forward(self, inputs: Tensor) -> Tensor:
        return self.run(dict(self.named_parameters()), inputs.unflatten(0, (self.seeds, -1))).flatten(0, 1)


class StackedDropout(nn.Module):
    """Each seed's mask comes from its own generator, so it does not depend on the other seeds."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.generators: list[torch.Generator] = []

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            return inputs
        noise = inputs.new_empty(inputs.shape, dtype=torch.float32)  # It is contiguous, whatever the inputs' layout.
        for part, generator in zip(noise.chunk(len(self.generators)), self.generators, strict=True):
            part.uniform_(generator=generator)
        return inputs * noise.ge_(self.share).div_(1 - self.share)
