"""Which of a study's models to ship. Validation rows alone decide it, and calibrate it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from distill.errors import UserError
from distill.models.saved import Calibration
from distill.predict.calibrate import calibrate
from distill.results.records import Condition, Result
from distill.results.study import Study
from distill.tasks.metrics import Metric
from distill.tasks.task import task_named

LINEAR, MAJORITY = "linear", "majority"


@dataclass(frozen=True)
class Model:
    """One learner of a study."""

    condition: Condition
    result: Result
    calibration: Calibration
    validation_score: float = np.nan

    @property
    def kind(self) -> str:
        """It is "student", "teacher", "linear" or "majority"."""
        strategy = self.condition.strategy
        return strategy if strategy in (LINEAR, MAJORITY) else self.result.role

    def outputs(self, study: Study, split: str) -> tuple[Tensor, Tensor]:
        """Its stored outputs, calibrated, and the labels."""
        stored = study.outputs(self.condition, self.result.seed, split)
        if stored is None:
            raise UserError(f"The {split} outputs of {self.condition.name} are lost. Run the command again.")
        return self.calibration(torch.from_numpy(stored.logits[self.result.learner])), torch.from_numpy(stored.labels)

    def scored_on(self, study: Study, split: str, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `metric`."""
        outputs, labels = self.outputs(study, split)
        return (outputs if metric.needs_logits else self.calibration.for_decisions(outputs)).numpy(), labels.numpy()


def models_of(study: Study, conditions: Sequence[Condition], seed: int) -> list[Model]:
    results = [(condition, result) for condition in conditions for result in study.results(condition)]
    for _, result in results:
        if result.seed == seed and result.error is not None:
            raise UserError(f"The {result.role} failed, so no model is shipped: {result.error}")
    models = [Model(condition, result, Calibration()) for condition, result in results if result.seed == seed]
    return [model for model in models if answers_all(study, model)]


def answers_all(study: Study, model: Model) -> bool:
    """A teacher's column may have gaps, and then it has no score."""
    stored = (study.outputs(model.condition, model.result.seed, split) for split in ("validation", "test"))
    return all(model.result.learner in part.logits for part in stored if part and len(part.rows))


def validated(study: Study, model: Model, counts: Tensor, metric: Metric) -> Model:
    """Every model that learns gets the same calibration and rule for rare classes, so that they compare fairly."""
    if model.kind != MAJORITY:
        task = task_named(model.condition.task)
        model = replace(model, calibration=calibrate(task, *model.outputs(study, "validation"), counts))
    return replace(model, validation_score=metric(*model.scored_on(study, "validation", metric)))


def retrained(models: Sequence[Model], later: Sequence[Model]) -> list[Model]:
    """The same learners after they learnt from the validation rows too. They keep what those rows showed."""
    by_place = {(model.kind, model.result.peer): model for model in later}
    return [
        replace(by_place[one.kind, one.result.peer], calibration=one.calibration, validation_score=one.validation_score)
        for one in models
    ]


def best_of(models: Sequence[Model], kinds: Sequence[str], metric: Metric) -> Model | None:
    """A tie goes to the earlier of `kinds`."""
    fitting = [model for kind in kinds for model in models if model.kind == kind]
    return (max if metric.higher_is_better else min)(fitting, key=lambda model: model.validation_score, default=None)
