"""Trains one lesson for a group of seeds, from the learners' stored states to a new entry for the store."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distill.data.splits import Split
from distill.models.protocol import FitsItself, Seen
from distill.models.saved import Calibration, SavedModel, read_seen, save_model
from distill.plan.lessons import Learner, Lesson
from distill.runner.checkpoints import Checkpoints
from distill.runner.defaults import ramp_steps
from distill.runner.leaks import refuse_if_seen
from distill.runner.models import Models
from distill.runner.scores import Scorer
from distill.runner.state import LearnerState, States, write_record
from distill.runner.teachers import StoredLogits, size_of, surest_rows
from distill.training.batches import Batches, SeedData
from distill.training.compute import Compute
from distill.training.loop import Loop
from distill.training.selection import Selector
from distill.training.step import TrainStep

log = logging.getLogger(__name__)


@dataclass
class LessonTrainer:
    models: Models
    stored: StoredLogits
    scorer: Scorer
    split: Callable[[int], Split]
    selects: bool

    def __post_init__(self) -> None:
        self.seen_elsewhere: dict[Learner, np.ndarray] = {}  # What each model had seen before this study.

    def build(self, learner: Learner, seed: int, weights: Path | None = None) -> nn.Module:
        """The learner's model, unless it has seen this seed's test examples."""
        model = self.models.build(learner, seed, weights)
        if isinstance(seen := vars(model).get("seen"), Seen):
            inputs = self.models.inputs(learner, model)
            refuse_if_seen(learner.name, seen, self.models.data.hashes, inputs, self.split(seed).test)
            self.seen_elsewhere[learner] = seen.hashes
        return model

    def step(
        self, lesson: Lesson, modules: Mapping[Learner, Sequence[nn.Module]], data: Sequence[SeedData], compute: Compute
    ) -> TrainStep:
        inputs = {learner: self.models.inputs(learner, own[0]) for learner, own in modules.items()}
        batches = Batches(lesson, data, inputs, self.models.data.task, compute)
        may_stop = self.selects and lesson.lead.trainer.patience is not None
        return TrainStep(lesson, modules, batches, self.models.stackable(lesson), ramp_steps(batches.steps, may_stop))

    def train(
        self,
        lesson: Lesson,
        data: Sequence[SeedData],
        states: Mapping[int, States],
        checkpoints: Checkpoints,
        progress: Callable[[float], None],
    ) -> Iterator[tuple[int, Callable[[Path], None]]]:
        """Yield each seed with a function that writes its entry. Every process of a job calls this."""
        live = self.models.live(lesson)
        data = [self._with_targets(lesson, live, own, states[own.seed]) for own in data]
        modules = {
            who: [self.build(who, own.seed, states[own.seed].get(who, LearnerState()).model) for own in data]
            for who in live
        }
        selectors = [
            self._selector(lesson, {who: modules[who][place] for who in lesson.terms}, own.seed, states[own.seed])
            for place, own in enumerate(data)
        ]
        if isinstance(model := modules[lesson.lead][0], FitsItself):
            inputs, started = self.models.inputs(lesson.lead, model), time.perf_counter()
            model.fit_to_labels(inputs, data[0].rows, data[0].labels, data[0].unlabeled)
            seconds = time.perf_counter() - started
        else:
            loop = Loop(self.step(lesson, modules, data, self.models.compute), selectors)

            def after_step() -> None:
                progress(loop.step / loop.batches.steps)
                checkpoints.save_if_due(loop.state_dict)

            with checkpoints.watching_signals():
                loop.run(checkpoints.load(), after_step)
            log.info("stopped after %d steps and %.1f s", loop.step, loop.seconds)
            seconds = loop.seconds / len(data) / len(lesson.terms)

        for own, selector in zip(data, selectors, strict=True):
            split = self.split(own.seed)
            outputs = [
                {name: self.models.logits(who, module, getattr(split, name)) for name in ("test", "validation")}
                for who, module in (() if selector.error else selector.models.items())
            ]
            yield own.seed, partial(self._write, lesson, own, states[own.seed], selector, seconds, outputs)

    def _with_targets(self, lesson: Lesson, live: Sequence[Learner], data: SeedData, states: States) -> SeedData:
        """Add the stored logits of the frozen teachers, and keep only the surest rows if the lesson says so."""
        rows, labelled = torch.cat([data.rows, data.unlabeled]), len(data.rows)
        stored = {who: self.stored.of(who, states[who], data.seed, rows) for who in lesson.frozen if who not in live}
        if lesson.surest is None or not len(data.unlabeled):
            return replace(data, stored=stored)
        guesses = self.stored.of(teacher := lesson.frozen[0], states[teacher], data.seed, rows)
        places, logits = surest_rows(guesses[labelled:], data.labels, lesson.surest)
        # Repeating the chosen rows gives every seed as many as before, so that the seeds can still be stacked.
        places = places[torch.arange(len(logits)) % len(places)]
        stored = {who: torch.cat([guesses[:labelled], logits[places]]) for who in stored}
        return replace(data, unlabeled=data.unlabeled[places], stored=stored)

    def _selector(self, lesson: Lesson, modules: Mapping[Learner, nn.Module], seed: int, states: States) -> Selector:
        name = "validation" if len(self.split(seed).validation) else "test"
        rows = getattr(self.split(seed), name)

        def evaluate(learner: Learner, module: nn.Module) -> tuple[float, float]:
            return self.scorer(self.models.logits(learner, module, rows), rows)

        patience, pretrained = lesson.lead.trainer.patience, lesson.lead in states
        return Selector(modules, evaluate, self.scorer.metric, name, self.selects, patience, pretrained)

    def _write(
        self,
        lesson: Lesson,
        data: SeedData,
        states: States,
        selector: Selector,
        seconds: float,
        outputs: Sequence[dict[str, Tensor]],
        folder: Path,
    ) -> None:
        learners: list[dict[str, Any]] = [
            {
                "curve": history.curve,
                "discarded": history.best_step == 0,
                "parameters": size_of(selector.models[learner]),
                "labels": len(data.rows) * any(not term.sources for term in lesson.terms[learner]),
            }
            for learner, history in selector.histories.items()
        ]
        write_record(folder, {"error": selector.error, "seconds": seconds, "learners": learners}, outputs)
        if selector.error:
            return
        # A model has seen this lesson's rows, and all that it and its teachers saw before.
        rows = torch.cat([data.rows, data.unlabeled, self.split(data.seed).validation]).numpy()
        seen = [self.models.data.hashes[rows], *(self.seen_elsewhere.get(who, rows[:0]) for who in lesson.learners)]
        seen += [read_seen(model) for who in lesson.learners if (model := states.get(who, LearnerState()).model)]
        dataset = self.models.data
        columns = {key: value for key, value in dataset.inputs.form.items() if key in ("text_column", "label_column")}
        for number, (learner, module) in enumerate(selector.models.items()):
            form, (scale, shift) = self.models.inputs(learner, module).form | columns, dataset.units
            saved = SavedModel(module, dataset.classes, form, dataset.task, Calibration(scale, [shift]))
            recipe = self.models.recipe(learner, data.seed)
            save_model(folder / str(number), saved, recipe, np.unique(np.concatenate(seen)))
