"""A lesson made real for a group of seeds: its models, losses and optimizers, and one step of them all."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distill.data.dataset import UNLABELED
from distill.models import fast
from distill.plan.lessons import Learner, Lesson
from distill.seeding import stream
from distill.training.batches import Batch, Feed, Material
from distill.training.forward import LOGITS, Cohort, Outputs, Tapped
from distill.training.graphs import Graphed, can_capture
from distill.training.lab import Lab
from distill.training.objective import BoundTerm, layers_needed, squared_weights
from distill.training.optimizers import Updater
from distill.training.stacking import can_stack


def stackable(lesson: Lesson, lab: Lab) -> bool:
    live = lesson.live(bool(lab.data.augment))
    models = all(can_stack(learner.model.target) and learner.optimizer.elementwise for learner in live)
    return lab.fast and models and not any(term.loss.is_module for term in lesson.all_terms)


class Classroom:
    def __init__(
        self, lesson: Lesson, models: Mapping[Learner, Sequence[nn.Module]], materials: Sequence[Material], lab: Lab
    ) -> None:
        """`models` has one for each material, for each live learner."""
        self.lesson, self.lab, self.seeds = lesson, lab, [material.seed for material in materials]
        self.stacked = stackable(lesson, lab)
        first = {learner: own[0] for learner, own in models.items()}
        self.feed = Feed(lesson, materials, {who: lab.inputs(who, model) for who, model in first.items()}, lab)
        self.terms = {who: [BoundTerm(term, who, first) for term in terms] for who, terms in lesson.terms.items()}
        bound = [term for terms in self.terms.values() for term in terms]
        self.cohorts = {
            learner: Cohort(own, layers_needed(bound, learner), self.stacked, learner in lesson.terms, lab)
            for learner, own in models.items()
        }
        self._build_modules([term for term in bound if term.loss.is_module], materials[0])
        self.modules = {
            who: nn.ModuleList(t.module for t in ts if t.module is not None) for who, ts in self.terms.items()
        }
        self.updaters = {
            who: Updater(who.optimizer, self.cohorts[who].module, modules.parameters(), len(materials), lab.fast)
            for who, modules in self.modules.items()
        }
        self.ones = [torch.ones(len(materials), device=lab.device) for _ in self.terms]
        self.graphed = None
        if can_capture(lesson, list(self.cohorts.values()), lab):
            self.graphed = Graphed(self._gradients, [cohort.module for cohort in self.cohorts.values()])

    def step(self, batch: Batch, step: int) -> list[Tensor]:
        """Update every learner from one forward pass, and return their losses, one per seed."""
        self._reseed(step)
        for learner, updater in self.updaters.items():
            updater.prepare(learner.optimizer.rate_factor(step, self.feed.steps, self.feed.per_epoch))
        losses = (self.graphed or self._gradients)(batch, step)
        for updater, loss in zip(self.updaters.values(), losses, strict=True):
            updater.step(loss)
        return losses

    def _gradients(self, batch: Batch, step: int) -> list[Tensor]:
        outputs = {teacher: {LOGITS: logits} for teacher, logits in batch.stored.items()}
        for learner, cohort in self.cohorts.items():
            with torch.set_grad_enabled(cohort.learns):
                outputs[learner] = cohort(batch.inputs[learner], batch.rows.shape[1])
        if self.lab.world.size > 1:  # every process computes the same whole loss, random negatives and all
            _seed_everything(stream(self.feed.streams[0], step), self.lab.device)
        losses = [self._loss(learner, outputs, batch, (step + 1) / self.feed.per_epoch) for learner in self.terms]
        torch.autograd.backward(losses, self.ones)
        return [loss.detach() for loss in losses]

    def _loss(self, learner: Learner, outputs: Mapping[Learner, Outputs], batch: Batch, epoch: float) -> Tensor:
        values = [term(outputs, batch, epoch) for term in self.terms[learner]]
        if learner.optimizer.l2:
            share = learner.optimizer.l2 / (2 * self.feed.rows.shape[1])
            values.append(share * squared_weights(self.cohorts[learner].module, len(self.seeds)))
        return sum(values[1:], values[0])

    def _reseed(self, step: int) -> None:
        """Randomness follows from the step, so a checkpoint needs no generator's state."""
        for learner, cohort in self.cohorts.items():
            cohort.reseed(self.feed.streams, step, learner.name)
        if not self.stacked:
            _seed_everything(stream(self.feed.streams[0], step, self.lab.world.rank), self.lab.device)

    def _build_modules(self, terms: list[BoundTerm], material: Material) -> None:
        if not terms:
            return
        rows = material.rows[:2]
        sample = {
            teacher: {LOGITS: logits[None, :2].to(self.lab.device)} for teacher, logits in material.stored.items()
        }
        with torch.no_grad():
            for learner, cohort in self.cohorts.items():
                outputs = Tapped(cohort.module.eval(), cohort.layers)(self.feed.inputs[learner].take(rows))
                sample[learner] = {layer: output[None] for layer, output in outputs.items()}
        all_labels = torch.full_like(self.lab.data.labels, UNLABELED).index_put_((material.rows,), material.labels)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(stream(material.stream, "losses"))
            for term in terms:
                term.build(sample, self.lab.device, all_labels=all_labels, train_rows=material.rows)

    def set_modes(self) -> None:
        for cohort in self.cohorts.values():
            cohort.set_mode()

    def settle(self) -> None:
        for updater in self.updaters.values():
            updater.settle()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Afterwards the optimizers let go of the models, and the caller's random state is as it was."""
        python_state, numpy_state = random.getstate(), np.random.get_state()
        try:
            with (
                torch.random.fork_rng(devices=[self.lab.device] if self.lab.device.type == "cuda" else []),
                nullcontext() if self.lab.runtime.fast else fast.disabled(),
            ):
                yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
        for updater in self.updaters.values():
            updater.release()

    def state_dict(self) -> list[list[Any]]:
        return [[part.state_dict() for part in self._stateful(learner)] for learner in self.terms]

    def load_state_dict(self, states: list[list[Any]]) -> None:
        for learner, own in zip(self.terms, states, strict=True):
            for part, state in zip(self._stateful(learner), own, strict=True):
                part.load_state_dict(state)

    def _stateful(self, learner: Learner) -> list[Any]:
        return [self.cohorts[learner].module, self.modules[learner], self.updaters[learner]]


def _seed_everything(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
