"""One learner's models, one for each seed that trains together, behind a single forward pass."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from distill.errors import NotApplicable, UserError
from distill.seeding import stream
from distill.training.lab import Lab
from distill.training.stacking import StackedDropout, stack

LOGITS = ""
Outputs = dict[str, Tensor]  # by layer; each is (seeds, examples, ...)


class Cohort:
    def __init__(self, models: Sequence[nn.Module], layers: Iterable[str], stacked: bool, learns: bool, lab: Lab):
        self.models, self.stacked, self.learns, self.lab = models, stacked, learns, lab
        self.module = stack(models) if stacked else models[0]
        self.layers = sorted(set(layers) - {LOGITS})
        tapped = Tapped(self.module, self.layers)
        self.forward = lab.world.parallel(tapped) if learns else tapped.forward
        self.dropouts = [module for module in self.module.modules() if isinstance(module, StackedDropout)]
        self.generators = [torch.Generator(lab.device) for _ in models] if self.dropouts else []
        for dropout in self.dropouts:
            dropout.generators = self.generators

    def set_mode(self) -> None:
        self.module.train(self.learns)

    def reseed(self, streams: Sequence[int], *name: object) -> None:
        for generator, seed in zip(self.generators, streams, strict=False):
            generator.manual_seed(stream(seed, *name))

    def __call__(self, inputs: Tensor, examples: int) -> Outputs:
        if self.stacked:
            return self._run(inputs.reshape(len(self.models), examples, *inputs.shape[1:]))
        return {layer: self.lab.world.gather(part, examples)[None] for layer, part in self._run(inputs).items()}

    def _run(self, inputs: Tensor) -> Outputs:
        if self.lab.runtime.precision == "float32":
            return self.forward(inputs)
        with torch.autocast(self.lab.device.type, torch.bfloat16, cache_enabled=False):
            return {layer: output.float() for layer, output in self.forward(inputs).items()}


class Tapped(nn.Module):
    """Gives a model's logits, and the output of each module path (with ":input", its input)."""

    def __init__(self, model: nn.Module, layers: Sequence[str]) -> None:
        super().__init__()
        self.model, self.layers = model, layers

    def forward(self, inputs: Tensor) -> Outputs:
        outputs: Outputs = {}
        hooks = []
        for layer in self.layers:
            path, _, side = layer.partition(":")
            module = self.model.get_submodule(path)
            register = module.register_forward_pre_hook if side else module.register_forward_hook
            hooks.append(register(partial(_capture, outputs, layer)))
        try:
            outputs[LOGITS] = self.model(inputs)
        finally:
            for hook in hooks:
                hook.remove()
        if len(outputs) <= len(self.layers):
            raise UserError(f"The model's forward pass never calls {', '.join(set(self.layers) - set(outputs))}.")
        return outputs


def _capture(outputs: Outputs, layer: str, module: nn.Module, *passed: Any) -> None:
    value = passed[-1]
    outputs[layer] = (value[0] if isinstance(value, tuple) else value).clone()  # a later ReLU may work in place


def resolve_layers(model: nn.Module | None, wanted: str | Sequence[str] | None) -> list[str]:
    """Module paths for a loss's `student_layers` or `teacher_layers`. A stored teacher has no model."""
    if not wanted or model is None:
        return [LOGITS]
    modules = dict(model.named_modules())
    defaults = getattr(model, "layers", None)
    if not isinstance(defaults, dict):
        head = [f"{path}:input" for path, module in modules.items() if isinstance(module, nn.Linear)][-1:]
        defaults = {"pooled": head, "hint": head, "last": head}
    if isinstance(wanted, str) and wanted in ("pooled", "hint", "last", "stages", "preact"):
        if not defaults.get(wanted):
            raise NotApplicable(f"{type(model).__name__} has no '{wanted}' layers for this loss; name them by path.")
        return list(defaults[wanted])
    layers = [wanted] if isinstance(wanted, str) else list(wanted)
    for layer in layers:
        if layer.removesuffix(":input") not in modules:
            known = ", ".join(list(modules)[1:30])
            raise UserError(f"{type(model).__name__} has no module at '{layer}'. Its paths include: {known}.")
    return layers
