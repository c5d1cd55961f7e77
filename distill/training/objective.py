"""One learner's loss in a lesson: its weighted terms, applied to the models' outputs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from distill.errors import UserError
from distill.plan.lessons import Learner, Term
from distill.recipe import asked_for
from distill.training.batches import Batch
from distill.training.forward import Outputs, resolve_layers


class BoundTerm:
    """A term with its layers resolved and, once `build` has run, its loss ready to call."""

    def __init__(self, term: Term, learner: Learner, models: Mapping[Learner, nn.Module]) -> None:
        self.learner, self.sources, self.loss = learner, term.sources, term.loss
        self.weight = term.weight * term.loss.weight
        self.own = resolve_layers(models[learner], term.loss.student_layers)
        self.theirs = {source: resolve_layers(models.get(source), term.loss.teacher_layers) for source in term.sources}
        self.module: nn.Module | None = None
        self.function: Callable[..., Tensor] = partial(term.loss.recipe.target, **term.loss.recipe.options)
        self.stackable = getattr(term.loss.recipe.target, "stackable", False) and not term.loss.on_features
        self.extras = list(asked_for(term.loss.recipe.target, {"labels": 0, "index": 0})) if term.sources else []
        if not term.loss.is_module and any(len(layers) != len(self.own) for layers in self.theirs.values()):
            raise UserError(f"{term.loss.recipe.name} needs as many student_layers as teacher_layers.")

    def build(self, sample: Mapping[Learner, Outputs], device: torch.device, **facts: Any) -> None:
        """Make a loss with parameters, sized from the outputs for a sample batch."""
        own, targets = self._tensors(sample)
        shapes = [[tuple(tensor.shape[2:]) for tensor in tensors] for tensors in (own, targets)]
        module = self.loss.recipe.build(student_shapes=shapes[0], teacher_shapes=shapes[1], **facts).to(device)
        self.module = self.function = module
        self.extras = list(asked_for(module.forward, {"labels": 0, "index": 0})) if self.sources else []

    def __call__(self, outputs: Mapping[Learner, Outputs], batch: Batch, epoch: float) -> Tensor:
        """One value for each seed."""
        own, targets = (
            self._tensors(outputs) if self.sources else ([outputs[self.learner][self.own[0]]], [batch.labels])
        )
        extras = {}
        for name in self.extras:
            extras[name] = batch.labels if name == "labels" else batch.rows.to(batch.labels.device, non_blocking=True)
        if self.stackable:
            value = self.function(own[0], targets[0], **extras)
        else:
            value = torch.stack([self._one_seed(seed, own, targets, extras) for seed in range(len(own[0]))])
        weight = self.weight * min(1.0, epoch / self.loss.warmup) if self.loss.warmup else self.weight
        return value if weight == 1 else weight * value

    def _one_seed(self, seed: int, own: list[Tensor], targets: list[Tensor], extras: dict[str, Tensor]) -> Tensor:
        own, targets = [tensor[seed] for tensor in own], [tensor[seed] for tensor in targets]
        extras = {name: tensor[seed] for name, tensor in extras.items()}
        if self.module is not None and self.sources:
            values = [self.function(own, targets, **extras)]
        else:
            values = [self.function(mine, theirs, **extras) for mine, theirs in zip(own, targets, strict=True)]
        if values[0].ndim:
            raise UserError(f"{self.loss.recipe.name} must return one number, not shape {tuple(values[0].shape)}.")
        return sum(values[1:], values[0])

    def _tensors(self, outputs: Mapping[Learner, Outputs]) -> tuple[list[Tensor], list[Tensor]]:
        # Detached, so that no gradient reaches a teacher or a peer.
        each = [[outputs[source][layer].detach() for layer in layers] for source, layers in self.theirs.items()]
        targets = each[0] if len(each) == 1 else [torch.stack(layer).mean(0) for layer in zip(*each, strict=True)]
        return [outputs[self.learner][layer] for layer in self.own], targets


def layers_needed(terms: Sequence[BoundTerm], learner: Learner) -> list[str]:
    own = [layer for term in terms if term.learner == learner for layer in term.own]
    return own + [layer for term in terms for layer in term.theirs.get(learner, ())]


def squared_weights(model: nn.Module, seeds: int) -> Tensor:
    """Each seed's sum over all weights but the biases."""
    weights = [weight for name, weight in model.named_parameters() if "bias" not in name.rpartition(".")[2]]
    sums = [weight.reshape(seeds, -1).square().sum(1) for weight in weights]
    return sum(sums[1:], sums[0])
