"""One learner's forward pass, for all the seeds that train together, with the layers that its losses read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from distill.data.dataset import ModelInput
from distill.errors import NotApplicable, UserError
from distill.models.inference import call
from distill.models.protocol import NamesLayers
from distill.seeding import stream
from distill.training.compute import Compute
from distill.training.stacking import StackedDropout, reads_seed_axis, stack

LOGITS = ""
LAYER_NAMES = {"pooled", "hint", "last", "stages", "preact", "blocks", "last_attention"}
Outputs = dict[str, Tensor]  # By layer. Each is (seeds, examples, ...).


class Forward:
    def __init__(
        self, models: Sequence[nn.Module], layers: Iterable[str], stacked: bool, learns: bool, compute: Compute
    ) -> None:
        self.models, self.stacked, self.learns, self.compute = models, stacked, learns, compute
        self.module = stack(models) if stacked else models[0]
        self.seed_axis = stacked and reads_seed_axis(models[0])
        self.tapped = Tapped(self.module, sorted(set(layers) - {LOGITS}))
        self.parallel = compute.processes.parallel(self.tapped) if learns else None
        dropouts = [module for module in self.module.modules() if isinstance(module, StackedDropout)]
        self.generators = [torch.Generator(compute.device) for _ in models] if dropouts else []
        for dropout in dropouts:
            dropout.generators = self.generators

    def reseed(self, streams: Sequence[int], *name: object) -> None:
        for generator, seed in zip(self.generators, streams, strict=False):
            generator.manual_seed(stream(seed, *name))

    def __call__(self, batches: Sequence[ModelInput], sizes: Sequence[int], training: bool) -> list[Outputs]:
        """The outputs for each batch, where a seed has `sizes` examples. Without `training` they have no gradient."""
        if self.seed_axis:
            batches = [batch.unflatten(0, (len(self.models), -1)) for batch in batches]
        if self.module.training != training:
            self.module.train(training)
        run = self.parallel if training and self.parallel else self.tapped.forward
        with torch.set_grad_enabled(training):
            if self.compute.runtime.precision == "float32":
                found = run(batches)
            else:
                with _bfloat16(self.module, self.compute.device.type):
                    found = [{layer: output.float() for layer, output in own.items()} for own in run(batches)]
        if self.seed_axis:
            return found
        if self.stacked:
            return [{layer: it.unflatten(0, (len(self.models), -1)) for layer, it in own.items()} for own in found]
        gather = self.compute.processes.gather
        return [
            {layer: gather(output, size)[None] for layer, output in own.items()}
            for own, size in zip(found, sizes, strict=True)
        ]


@contextmanager
def _bfloat16(model: nn.Module, device: str) -> Iterator[None]:
    """Recurrent layers stay in float32. Under autocast, cuDNN would run them in float16, which needs loss scaling."""

    def leave(layer: nn.Module, inputs: tuple[Any, ...]) -> Any:
        torch.set_autocast_enabled(device, False)
        return tuple(it.float() if isinstance(it, Tensor | PackedSequence) else it for it in inputs)

    with ExitStack() as hooks, torch.autocast(device, torch.bfloat16, cache_enabled=False):
        for layer in (layer for layer in model.modules() if isinstance(layer, nn.RNNBase)):
            hooks.enter_context(layer.register_forward_pre_hook(leave))
            hooks.enter_context(layer.register_forward_hook(lambda *_: torch.set_autocast_enabled(device, True)))
        yield


class Tapped(nn.Module):
    """Gives a model's logits, and the output of each module path (with ":input", its input)."""

    def __init__(self, model: nn.Module, layers: Sequence[str]) -> None:
        super().__init__()
        self.model, self.layers = model, layers
        self.norms = [module for module in model.modules() if getattr(module, "track_running_stats", False)]

    def forward(self, batches: Sequence[ModelInput]) -> list[Outputs]:
        """Only the first batch updates batch norm's statistics, so that they are those of the control."""
        found = [self._outputs(batches[0])]
        if len(batches) > 1:
            self._track(not self.model.training)
            try:
                found += map(self._outputs, batches[1:])
            finally:
                self._track(True)
        return found

    def _track(self, on: bool) -> None:
        for norm in self.norms:
            vars(norm)["track_running_stats"] = on

    def _outputs(self, batch: ModelInput) -> Outputs:
        outputs: Outputs = {}
        hooks = []
        for layer in self.layers:
            path, _, side = layer.partition(":")
            module = self.model.get_submodule(path)
            register = module.register_forward_pre_hook if side else module.register_forward_hook
            hooks.append(register(partial(_capture, outputs, layer)))
        try:
            outputs[LOGITS] = call(self.model, batch)
        finally:
            for hook in hooks:
                hook.remove()
        if len(outputs) <= len(self.layers):
            raise UserError(f"The model's forward pass never calls {', '.join(set(self.layers) - set(outputs))}.")
        return outputs


def _capture(outputs: Outputs, layer: str, module: nn.Module, *passed: Any) -> None:
    value = passed[-1]
    outputs[layer] = (value[0] if isinstance(value, tuple) else value).clone()  # A later ReLU may work in place.


def resolve_layers(model: nn.Module | None, wanted: str | Sequence[str] | None) -> list[str]:
    """Module paths for a loss's `student_layers` or `teacher_layers`. A stored teacher has no model."""
    if not wanted or model is None:
        return [LOGITS]
    modules = dict(model.named_modules())
    if isinstance(model, NamesLayers) and isinstance(model.layers, dict):
        defaults = model.layers
    else:
        head = [f"{path}:input" for path, module in modules.items() if isinstance(module, nn.Linear)][-1:]
        defaults = {"pooled": head, "hint": head, "last": head}
    if isinstance(wanted, str) and set(names := wanted.split("+")) <= LAYER_NAMES:
        if lacking := [name for name in names if not defaults.get(name)]:
            raise NotApplicable(
                f"{type(model).__name__} has no '{lacking[0]}' layers for this loss; name them by path."
            )
        return [layer for name in names for layer in defaults[name]]
    layers = [wanted] if isinstance(wanted, str) else list(wanted)
    for layer in layers:
        if layer.removesuffix(":input") not in modules:
            known = ", ".join(list(modules)[1:30])
            raise UserError(f"{type(model).__name__} has no module at '{layer}'. Its paths include: {known}.")
    return layers
