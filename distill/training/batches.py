"""A lesson's batches. Each is a function of the seed and the step, so a run can resume anywhere.

A batch has a labelled part and, in a lesson that learns from a model, an unlabelled part. The labelled part and its
views do not depend on the other, so a method's labels arrive exactly as its control's do.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, repeat, tee
from typing import Any

import torch
from torch import Tensor

from distill.data.dataset import Inputs, ModelInput, each, tensors_of
from distill.data.views import NOISE_WIDTH
from distill.plan.lessons import CLEAN, Learner, Lesson, OwnView
from distill.recipe import Recipe
from distill.seeding import permutation, seed_everything, stream, uniform
from distill.tasks.task import Task
from distill.training.compute import Compute
from distill.training.optimizers import full_batch_steps


@dataclass(frozen=True)
class SeedData:
    """What one seed trains on in a lesson."""

    seed: int
    stream: int  # Its batch order, views and dropout follow from this.
    rows: Tensor
    labels: Tensor
    unlabeled: Tensor
    stored: Mapping[Learner, Tensor] = field(default_factory=dict)  # Teachers' logits for `rows`, then `unlabeled`.


@dataclass(slots=True)
class Part:
    """Tensors are (seeds, examples, ...). The inputs are this process's share, with the seeds end to end."""

    rows: Tensor
    labels: Tensor
    stored: dict[Learner, Tensor]
    inputs: dict[tuple[Learner, Recipe], ModelInput] = field(default_factory=dict)  # By learner and view.


Batch = Sequence[Part]


def labelled_sizes(learner: Learner, examples: int) -> list[int]:
    """The labelled rows in each step of an epoch."""
    if repeats := full_batch_steps(learner.optimizer):
        return [examples] * repeats
    whole, rest = divmod(examples, learner.trainer.batch_size)
    sizes = [learner.trainer.batch_size] * whole
    if rest == 1 and whole:  # Batch norm cannot train on one example, so it joins the batch before.
        return [*sizes[1:], sizes[0] + 1]
    return sizes + [rest] * (rest > 0)


def unlabelled_size(learner: Learner, examples: int) -> int:
    """The unlabelled rows in each step."""
    trainer, share = learner.trainer, learner.trainer.unlabeled_share
    wanted = examples if full_batch_steps(learner.optimizer) else round(trainer.batch_size * share / (1 - share))
    size = min(wanted, examples) if share else 0
    return 2 if size == 1 else size


class Batches:
    def __init__(
        self, lesson: Lesson, data: Sequence[SeedData], inputs: Mapping[Learner, Inputs], task: Task, compute: Compute
    ) -> None:
        """The seeds have equally many labelled rows, and equally many unlabelled rows in a step."""
        self.data, self.inputs, self.task, self.compute = data, inputs, task, compute
        self.streams = [own.stream for own in data]
        self.repeats = full_batch_steps(lesson.lead.optimizer) or 1
        self.sizes = labelled_sizes(lesson.lead, len(data[0].rows))
        self.unlabelled_size = unlabelled_size(lesson.lead, len(data[0].unlabeled))
        self.per_epoch = len(self.sizes)
        trainer = lesson.lead.trainer
        steps = min((trainer.epochs or 1) * self.per_epoch, trainer.max_steps or math.inf)
        self.steps = math.ceil(steps * lesson.length)

        def stacked(tensors: Sequence[Tensor]) -> Tensor:
            return torch.nn.utils.rnn.pad_sequence(list(tensors), batch_first=True)

        self.rows = stacked([torch.cat([own.rows, own.unlabeled]) for own in data])
        self.labels = stacked([own.labels for own in data]).to(compute.device)
        self.stored = {who: stacked([own.stored[who] for own in data]).to(compute.device) for who in data[0].stored}

    def examples_seen(self, step: int) -> int:
        epochs, into = divmod(step, self.per_epoch)
        return epochs * sum(self.sizes) + sum(self.sizes[:into]) + step * self.unlabelled_size

    def starting_at(self, step: int, needs: Sequence[Sequence[tuple[Learner, Recipe]]]) -> Iterator[Batch]:
        """Every batch from this step on. `needs` lists the learners and views that read each part."""
        first, skip = divmod(step, self.repeats)
        parts = [self._labelled(first), *([self._unlabelled(first)] if self.unlabelled_size else [])]
        filled = [self._with_inputs(own, needs[place], place, first) for place, own in enumerate(parts)]
        for batch in zip(*filled, strict=True):
            yield from repeat(batch, self.repeats - skip)
            skip = 0

    def _labelled(self, first: int) -> Iterator[Part]:
        sizes = self.sizes[:: self.repeats]
        first_epoch, skip = divmod(first, len(sizes))
        for epoch in count(first_epoch):
            order = torch.stack([permutation(sum(sizes), seed, epoch) for seed in self.streams])
            rows, labels = (_at(values, order).split(sizes, 1) for values in (self.rows, self.labels))
            stored = {teacher: _at(logits, order).split(sizes, 1) for teacher, logits in self.stored.items()}
            for step in range(skip, len(sizes)):
                yield Part(rows[step], labels[step], {teacher: logits[step] for teacher, logits in stored.items()})
            skip = 0

    def _unlabelled(self, first: int) -> Iterator[Part]:
        size = self.unlabelled_size

        def places(own: SeedData) -> Iterator[Tensor]:
            per_pass = max(1, len(own.unlabeled) // size)
            first_pass, skip = divmod(first, per_pass)
            for number in count(first_pass):
                order = len(own.rows) + permutation(len(own.unlabeled), own.stream, "unlabeled", number)
                yield from order.repeat(2 if len(order) < size else 1).split(size)[skip:per_pass]
                skip = 0

        labels = self.task.no_labels(self.labels[0], len(self.data), size)
        for order in map(torch.stack, zip(*map(places, self.data), strict=True)):
            stored = {teacher: _at(logits, order) for teacher, logits in self.stored.items()}
            yield Part(self.rows.gather(1, order), labels, stored)

    def _with_inputs(
        self, parts: Iterator[Part], needs: Sequence[tuple[Learner, Recipe]], place: int, first: int
    ) -> Iterator[Part]:
        """Learners that read the same inputs through the same view share one tensor."""
        shard = self.compute.processes.shard
        sources = list(dict.fromkeys(self.inputs[learner] for learner, _ in needs))
        parts, *copies = tee(parts, len(sources) + 1)
        clean = {
            inputs: inputs.batches(shard(part.rows.flatten()) for part in copy)
            for inputs, copy in zip(sources, copies, strict=True)
        }
        pairs = list(dict.fromkeys((self.inputs[learner], view) for learner, view in needs))
        functions = [None if view == CLEAN else self._view(view, inputs.form, place) for inputs, view in pairs]
        slots = [pairs.index((self.inputs[learner], view)) for learner, view in needs]
        for step, part in enumerate(parts, first):
            taken = {inputs: next(batches) for inputs, batches in clean.items()}
            seen = [
                function(taken[inputs], part.rows.shape[1], step) if function else taken[inputs]
                for (inputs, _), function in zip(pairs, functions, strict=True)
            ]
            part.inputs = {need: seen[slot] for need, slot in zip(needs, slots, strict=True)}
            yield part

    def _view(self, view: Recipe, form: dict[str, Any], place: int) -> Callable[[ModelInput, int, int], ModelInput]:
        """A function of a batch, each seed's number of examples in it, and the step."""
        function = partial(view.target, **view.arguments(form=form))
        required = [it for it in inspect.signature(function).parameters.values() if it.default is it.empty]
        owner = view.owner if isinstance(view, OwnView) else ""
        # An object's repr may hold its address, which would differ after a resume.
        options = sorted(item for item in view.options.items() if isinstance(item[1], int | float | str | None))
        streams = [stream(seed, view.name + owner, options, place) for seed in self.streams]
        keys = torch.tensor(streams, device=self.compute.device)

        def apply(batch: ModelInput, examples: int, step: int) -> ModelInput:
            noise = self.compute.processes.shard(uniform(keys + step, examples * NOISE_WIDTH).view(-1, NOISE_WIDTH))
            if getattr(view.target, "by_example", False):
                return function(batch, noise)
            seen = []
            for number, own_noise in enumerate(noise.chunk(len(streams))):
                # A user's view may draw from any generator, or change its argument in place.
                seed_everything(stream(streams[number], step, self.compute.processes.rank), self.compute.device)
                own = each(lambda values, number=number: values.chunk(len(streams))[number].clone(), batch)  # type: ignore[misc]
                seen.append(function(*(own, own_noise)[: len(required)]))
            return seen[0] if len(seen) == 1 else torch.cat([tensors_of(own)[0] for own in seen])

        return apply


def _at(values: Tensor, order: Tensor) -> Tensor:
    """Each seed's values at its own places."""
    return values[torch.arange(len(order), device=values.device)[:, None], order.to(values.device, non_blocking=True)]
