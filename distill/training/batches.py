"""A lesson's batches. Each is a function of the seed and the step, so a run can resume anywhere."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, repeat

import torch
from torch import Tensor

from distill.data.dataset import NOISE_WIDTH, Inputs
from distill.plan.lessons import Learner, Lesson
from distill.seeding import permutation, stream
from distill.training.lab import Lab


@dataclass(frozen=True)
class Material:
    """What one seed studies in a lesson."""

    seed: int
    stream: int  # behind its batch order, augmentation and dropout
    rows: Tensor
    labels: Tensor  # of those rows; UNLABELED where hidden
    stored: Mapping[Learner, Tensor]  # frozen teachers' logits for those rows


@dataclass(slots=True)
class Batch:
    """Tensors are (seeds, examples, ...), but inputs: those are this process's part, with seeds end to end."""

    rows: Tensor
    labels: Tensor
    inputs: dict[Learner, Tensor]
    stored: dict[Learner, Tensor]


class Feed:
    def __init__(self, lesson: Lesson, materials: Sequence[Material], inputs: Mapping[Learner, Inputs], lab: Lab):
        self.inputs, self.lab = inputs, lab
        self.streams = [material.stream for material in materials]
        self.rows = torch.stack([material.rows for material in materials])
        self.labels = torch.stack([material.labels for material in materials]).to(lab.device)
        self.stored = {
            teacher: torch.stack([material.stored[teacher] for material in materials]).to(lab.device)
            for teacher in materials[0].stored
        }
        trainer, size = lesson.lead.trainer, self.rows.shape[1]
        self.repeats = lesson.lead.optimizer.full_batch_steps
        self.sizes = [size] * self.repeats if self.repeats else batch_sizes(size, trainer.batch_size)
        self.per_epoch = len(self.sizes)
        self.steps = trainer.steps(self.per_epoch)

    def examples_seen(self, step: int) -> int:
        epochs, into = divmod(step, self.per_epoch)
        return epochs * sum(self.sizes) + sum(self.sizes[:into])

    def batches(self, step: int) -> Iterator[Batch]:
        """Every batch from this step on."""
        first, skip = divmod(step, self.per_epoch)
        for epoch in count(first):
            if self.repeats:
                yield from repeat(next(self._epoch(epoch, self.sizes[:1], 0)), self.repeats - skip)
            else:
                yield from self._epoch(epoch, self.sizes, skip)
            skip = 0

    def _epoch(self, epoch: int, sizes: list[int], skip: int) -> Iterator[Batch]:
        order = torch.stack([permutation(self.rows.shape[1], seed, epoch) for seed in self.streams])
        seeds = torch.arange(len(order))[:, None]

        def cut(values: Tensor) -> Sequence[Tensor]:
            return values[seeds.to(values.device), order.to(values.device)].split(sizes, 1)[skip:]

        def own_part(parts: Sequence[Tensor]) -> Iterator[Tensor]:
            return (self.lab.world.shard(part.flatten(0, 1)) for part in parts)

        rows, labels = cut(self.rows), cut(self.labels)
        stored = {teacher: cut(logits) for teacher, logits in self.stored.items()}
        forms = {inputs: inputs.batches(own_part(rows)) for inputs in self.inputs.values()}
        augment = self.lab.data.augment
        noises = own_part(cut(self._noise(epoch))) if augment else iter(())
        for step in range(len(rows)):
            views = {inputs: next(batches) for inputs, batches in forms.items()}
            if augment:
                noise = next(noises)
                views = {i: augment(view, noise) if i.form["kind"] == "image" else view for i, view in views.items()}
            taught = {teacher: logits[step] for teacher, logits in stored.items()}
            yield Batch(rows[step], labels[step], {who: views[form] for who, form in self.inputs.items()}, taught)

    def _noise(self, epoch: int) -> Tensor:
        generators = (torch.Generator().manual_seed(stream(seed, epoch, "augment")) for seed in self.streams)
        noise = [torch.rand(self.rows.shape[1], NOISE_WIDTH, generator=generator) for generator in generators]
        return torch.stack(noise).to(self.lab.device)


def batch_sizes(examples: int, batch_size: int) -> list[int]:
    whole, rest = divmod(examples, batch_size)
    if rest == 1 and whole:  # batch norm cannot train on one example, so it joins the batch before
        return [batch_size] * (whole - 1) + [batch_size + 1]
    return [batch_size] * whole + [rest] * (rest > 0)
