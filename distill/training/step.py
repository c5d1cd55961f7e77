"""One training step of a lesson, for a group of seeds: the forward passes, the losses and the updates."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from distill.models import fast
from distill.plan.lessons import CLEAN, Learner, Lesson
from distill.seeding import random_state_kept, seed_everything, stream
from distill.training.batches import Batch, Batches
from distill.training.forward import LOGITS, Forward, Outputs
from distill.training.graphs import Graphed, Weights, can_capture
from distill.training.hooks import Hook, MovingAverage
from distill.training.objective import BoundTerm, Pass, squared_weights
from distill.training.optimizers import Updater


class TrainStep:
    def __init__(
        self,
        lesson: Lesson,
        models: Mapping[Learner, Sequence[nn.Module]],
        batches: Batches,
        stacked: bool,
        ramp_steps: int,
    ) -> None:
        """`models` has one for each seed, for each live learner. A loss's `ramp` is a share of `ramp_steps`."""
        self.lesson, self.batches, self.compute, self.ramp_steps = lesson, batches, batches.compute, ramp_steps
        self.seeds = len(batches.data)
        self.stacked = stacked
        first = {learner: own[0] for learner, own in models.items()}
        self.terms = {
            learner: [BoundTerm(term, learner, lesson, first, batches) for term in terms]
            for learner, terms in lesson.terms.items()
        }
        bound = [term for terms in self.terms.values() for term in terms]

        # Each pass reads the labelled part of a batch, and the unlabelled part too if a transfer term needs it.
        self.parts: dict[Pass, int] = {}
        layers: dict[Learner, list[str]] = {learner: [] for learner in lesson.learners}
        gaps = {who for own in batches.data for who, logits in own.stored.items() if logits.isnan().any()}
        for term in bound:
            term.has_gaps = any(source.learner in gaps for source in term.sources)
            for one, read in zip([term.own, *term.sources], [term.layers, *term.source_layers], strict=True):
                layers[one.learner] += read
                if one.learner in models:
                    self.parts[one] = max(self.parts.get(one, 1), 2 if term.sources else 1)
        self.forwards = {
            learner: Forward(own, layers[learner], self.stacked, learner in lesson.terms, self.compute)
            for learner, own in models.items()
        }
        # Training passes come first, so that their dropout does not depend on what else runs.
        self.runs = [
            (self.forwards[learner], training, passes)
            for training in (True, False)
            for learner in models
            if (passes := [one for one in self.parts if (one.learner, one.training) == (learner, training)])
        ]

        self._build_losses([term for term in bound if term.loss.is_module])
        self.loss_modules = {
            learner: nn.ModuleList(term.module for term in terms if term.module is not None)
            for learner, terms in self.terms.items()
        }
        self.updaters = {
            who: Updater(who.optimizer, self.forwards[who].module, own.parameters(), self.seeds, self.compute.fast)
            for who, own in self.loss_modules.items()
        }
        modules = {learner.name: forward.module for learner, forward in self.forwards.items()}
        self.hooks: list[Hook] = [
            MovingAverage(modules[source.name], modules[source.copy_of.name], source.decay)
            for source in lesson.frozen
            if source.copy_of and source.decay is not None
        ]
        self.hooks += [hook.build(models=modules) for hook in lesson.hooks]
        self.ones = [torch.ones(self.seeds, device=self.compute.device) for _ in self.terms]
        self.graphed = None
        if can_capture(lesson, list(self.forwards.values()), self.compute):
            self.graphed = Graphed(self._gradients, list(self.forwards.values()))

    def batches_from(self, step: int) -> Iterator[Batch]:
        needs = [[(one.learner, one.view) for one, parts in self.parts.items() if parts > place] for place in (0, 1)]
        return self.batches.starting_at(step, needs)

    def __call__(self, batch: Batch, step: int) -> list[Tensor]:
        """Update every learner, and return their losses, each with a value for every seed."""
        self._reseed(step)
        epoch, share = (step + 1) / self.batches.per_epoch, (step + 1) / self.ramp_steps
        weights = [term.weight_at(epoch, share) for terms in self.terms.values() for term in terms]
        for learner, updater in self.updaters.items():
            updater.prepare(learner.optimizer.rate_factor(step, self.batches.steps, self.batches.per_epoch))
        losses = self.graphed(batch, weights) if self.graphed else self._gradients(batch, weights, step)
        for updater, loss in zip(self.updaters.values(), losses, strict=True):
            updater.step(loss)
        if self.hooks:
            self.settle()
            for hook in self.hooks:
                hook(step)
        return losses

    def _gradients(self, batch: Batch, weights: Weights, step: int = 0) -> list[Tensor]:
        outputs = self._outputs(batch)
        if self.compute.processes.size > 1:  # Every process computes the same whole loss, random negatives and all.
            seed_everything(stream(self.batches.streams[0], step), self.compute.device)
        losses, each_weight = [], iter(weights)
        for learner, terms in self.terms.items():
            values = [term(outputs, batch, next(each_weight)) for term in terms]
            if learner.optimizer.l2:
                penalty = learner.optimizer.l2 / (2 * len(self.batches.data[0].rows))
                values.append(penalty * squared_weights(self.forwards[learner].module, self.seeds))
            losses.append(sum(values[1:], values[0]))
        torch.autograd.backward(losses, self.ones)
        return [loss.detach() for loss in losses]

    def _outputs(self, batch: Batch, may_train: bool = True) -> dict[Pass, list[Outputs]]:
        """Each pass's outputs for the parts of the batch that it reads."""
        outputs = {Pass(who, CLEAN, False): [{LOGITS: part.stored[who]} for part in batch] for who in batch[0].stored}
        for forward, training, passes in self.runs:
            read = [(one, part) for one in passes for part in batch[: self.parts[one]]]
            inputs = [part.inputs[one.learner, one.view] for one, part in read]
            found = forward(inputs, [part.rows.shape[1] for _, part in read], training and may_train)
            for (one, _), own in zip(read, found, strict=True):
                outputs.setdefault(one, []).append(own)
        return outputs

    def _reseed(self, step: int) -> None:
        """Randomness follows from the step, so a checkpoint needs no generator's state."""
        for learner, forward in self.forwards.items():
            forward.reseed(self.batches.streams, step, learner.name)
        if not self.stacked:
            seed_everything(stream(self.batches.streams[0], step, self.compute.processes.rank), self.compute.device)

    def _build_losses(self, terms: list[BoundTerm]) -> None:
        """A loss with parameters is sized from one batch. Such a lesson has a single seed."""
        if not terms:
            return
        data, batches = self.batches.data[0], self.batches
        all_labels = batches.task.no_labels(data.labels, len(batches.inputs[self.lesson.lead]))
        facts = {"all_labels": all_labels.index_put_((data.rows,), data.labels), "train_rows": batches.rows[0]}
        with random_state_kept(self.compute.device):
            batch = next(self.batches_from(0))
            sample = self._outputs(batch, may_train=False)
            torch.default_generator.manual_seed(stream(data.stream, "losses"))
            for term in terms:
                term.build(sample, batch, self.compute.device, **facts)

    def settle(self) -> None:
        for updater in self.updaters.values():
            updater.settle()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Afterwards the optimizers let go of the models, and the caller's random state is as it was."""
        kernels = nullcontext() if self.compute.runtime.fast else fast.disabled()
        # Otherwise cuDNN adds up a convolution's gradient in a changing order, and reruns differ.
        before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
        with random_state_kept(self.compute.device), kernels:
            try:
                yield
            finally:
                torch.backends.cudnn.deterministic = before
                if self.graphed:
                    self.graphed.release()
        for updater in self.updaters.values():
            updater.release()

    def state_dict(self) -> list[Any]:
        return [part.state_dict() for part in self._stateful()]

    def load_state_dict(self, states: list[Any]) -> None:
        for part, state in zip(self._stateful(), states, strict=True):
            part.load_state_dict(state)

    def _stateful(self) -> list[Any]:
        models = [self.forwards[learner].module for learner in self.terms]
        return [*models, *self.loss_modules.values(), *self.updaters.values(), *self.hooks]
