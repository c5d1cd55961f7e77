"""One term of a learner's loss in a lesson, applied to the models' outputs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from distill.errors import UserError
from distill.plan.lessons import CLEAN, Learner, Lesson, Term
from distill.recipe import Recipe, asked_for
from distill.tasks.task import CLASSIFICATION
from distill.training.batches import Batch, Batches
from distill.training.forward import LOGITS, Outputs, resolve_layers


class Pass(NamedTuple):
    """One run of a learner's model over a view of the batch."""

    learner: Learner
    view: Recipe
    training: bool


class BoundTerm:
    """A term with its layers resolved and, once `build` has run, its loss ready to call."""

    def __init__(
        self, term: Term, learner: Learner, lesson: Lesson, models: Mapping[Learner, nn.Module], batches: Batches
    ) -> None:
        """A source that is not among `models` teaches through its stored logits."""
        loss, (view, source_view) = term.loss, term.views(learner)
        task, self.labels = batches.task, batches.labels
        self.shares: Tensor | None = None
        if loss.balance and task is not CLASSIFICATION:
            raise UserError(f"loss.balance keeps the shares of classes, so it cannot serve {task.name}. Set it to 0.")
        self.loss, self.task, self.weight = loss, task, term.weight * loss.weight
        self.own = Pass(learner, view, True)
        # A peer's own training pass serves as the target too, unless the target should be free of dropout.
        peers = {} if loss.clean else {peer: term.source_view or term.views(peer)[0] for peer in lesson.terms}
        self.sources = [
            Pass(source, peers.get(source, source_view) if source in models else CLEAN, source in peers)
            for source in term.sources
        ]
        self.combine = term.combine
        if self.sources == [self.own]:
            raise UserError(
                f"The {learner.name}'s target would be its own output, which teaches nothing. Add loss.clean=true."
            )
        self.layers = resolve_layers(models[learner], loss.student_layers)
        self.source_layers = [resolve_layers(models.get(source), loss.teacher_layers) for source in term.sources]
        if not loss.is_module and any(len(layers) != len(self.layers) for layers in self.source_layers):
            raise UserError(f"{loss.recipe.name} needs as many student_layers as teacher_layers.")
        self.has_gaps = False  # A source's stored logits are NaN for the rows that it gave no answer for.
        self.module: nn.Module | None = None
        self.function: Callable[..., Tensor] = partial(loss.recipe.target, **loss.recipe.arguments(task=task))
        self.stackable = getattr(loss.recipe.target, "stackable", False) and not loss.on_features
        self.extras = self._extras(loss.recipe.target)

    def build(self, sample: Mapping[Pass, Sequence[Outputs]], batch: Batch, device: torch.device, **facts: Any) -> None:
        """Make a loss with parameters, sized from the outputs for a sample batch."""
        shapes = [[tuple(tensor.shape[2:]) for tensor in tensors] for tensors in self._tensors(sample, batch)]
        module = self.loss.recipe.build(student_shapes=shapes[0], teacher_shapes=shapes[1], **facts).to(device)
        self.module = self.function = module
        self.extras = self._extras(module.forward)

    def weight_at(self, epoch: float, share: float) -> float:
        """The term's weight after this many epochs, which are this share of the lesson."""
        weight = self.weight
        for done, needed in (epoch, self.loss.warmup), (share, self.loss.ramp):
            weight *= min(1.0, done / needed) if needed else 1
        return weight

    def __call__(self, outputs: Mapping[Pass, Sequence[Outputs]], batch: Batch, weight: float | Tensor) -> Tensor:
        """One value for each seed. A loss on labels sees only the labelled part."""
        if self.sources:
            own, targets = self._tensors(outputs, batch)
        else:
            own, targets = [outputs[self.own][0][self.layers[0]]], [batch[0].labels]
        extras = {}
        for name in self.extras:
            parts = [part.labels if name == "labels" else part.rows for part in batch]
            extras[name] = _joined(parts).to(own[0].device, non_blocking=True)
        if self.stackable:
            value = self.function(own[0], targets[0], **extras)
        else:
            value = torch.stack([self._one_seed(seed, own, targets, extras) for seed in range(len(own[0]))])
        return weight * value if isinstance(weight, Tensor) or weight != 1 else value

    def _extras(self, function: Callable[..., Tensor]) -> list[str]:
        return list(asked_for(function, {"labels": None, "index": None})) if self.sources else []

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

    def _tensors(self, outputs: Mapping[Pass, Sequence[Outputs]], batch: Batch) -> tuple[list[Tensor], list[Tensor]]:
        """The learner's outputs and its targets, by layer. No gradient reaches a teacher or a peer."""
        own = [_joined([part[layer] for part in outputs[self.own]]) for layer in self.layers]
        each = [
            [_joined([part[layer].detach() for part in outputs[source]]) for layer in layers]
            for source, layers in zip(self.sources, self.source_layers, strict=True)
        ]
        targets = each[0] if len(each) == 1 else [torch.stack(layer).mean(0) for layer in zip(*each, strict=True)]
        if not self.sources or self.source_layers[0] != [LOGITS]:
            return own, targets
        if self.combine:
            targets = [
                self.combine(torch.stack([layers[0] for layers in each]), _joined([part.labels for part in batch]))
            ]
        target = targets[0] if self.loss.sharpen == 1 else self.task.sharpened(targets[0], self.loss.sharpen)
        if self.loss.balance:
            target = target - self.loss.balance * self.loss.sharpen * self._excess(target)
        if not (self.loss.threshold or self.has_gaps):
            return own, [target]
        # A row that should not teach gets its own output as the target, and no gradient, whatever the loss.
        sure = self.task.confidence(targets[0]) >= self.loss.threshold if self.loss.threshold else True
        teaches, idle = (~target.isnan().any(-1) & sure).unsqueeze(-1), own[0].detach()
        return [own[0].where(teaches, idle)], [target.where(teaches, idle)]

    def _excess(self, target: Tensor) -> Tensor:
        """The log of each class's share of a seed's targets over its share of that seed's labels."""
        if self.shares is None:
            counts = target.new_ones(len(self.labels), target.shape[-1])  # No class starts without a share.
            counts.scatter_add_(1, self.labels, target.new_ones(self.labels.shape))
            self.shares = (counts / counts.sum(1, keepdim=True)).unsqueeze(1)
        # The constant bounds the push towards a class that this batch happens to lack.
        return (target.softmax(-1).nanmean(1, keepdim=True) / self.shares + 0.1).log()


def _joined(parts: Sequence[Tensor]) -> Tensor:
    """The parts of a batch as one. Where texts make the layers of two parts unlike in length, zeros fill up."""
    if len(parts) == 1:
        return parts[0]
    if parts[0].shape[2:] != parts[1].shape[2:]:
        most = [max(sizes) for sizes in zip(*(part.shape[2:] for part in parts), strict=True)]
        gaps = [
            [gap for size, own in zip(most, part.shape[2:], strict=True) for gap in (size - own, 0)] for part in parts
        ]
        parts = [nn.functional.pad(part, gap[::-1]) for part, gap in zip(parts, gaps, strict=True)]
    return torch.cat(list(parts), 1)


def squared_weights(model: nn.Module, seeds: int) -> Tensor:
    """Each seed's sum over all weights but the biases."""
    weights = [weight for name, weight in model.named_parameters() if "bias" not in name.rpartition(".")[2]]
    sums = [weight.reshape(seeds, -1).square().sum(1) for weight in weights]
    return sum(sums[1:], sums[0])
