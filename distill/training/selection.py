"""One seed's record of a lesson: its curves, each learner's best weights, and when to stop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from distill.plan.lessons import Learner
from distill.training.lab import Lab


@dataclass
class Record:
    """One learner's."""

    curve: list[dict[str, float]] = field(default_factory=list)
    best: tuple[float, float] | None = None  # validation accuracy, then minus its cost
    weights: dict[str, Tensor] = field(default_factory=dict)
    waited: int = 0  # evaluations since the best


class Keeper:
    def __init__(self, seed: int, models: Mapping[Learner, nn.Module], patience: int | None, lab: Lab) -> None:
        self.models, self.patience, self.lab = models, patience, lab
        split = lab.split(seed)
        self.selects = len(split.validation) > 0
        # With no validation set the curves watch the test set, which then chooses nothing.
        self.name, self.rows = ("validation", split.validation) if self.selects else ("test", split.test)
        self.records = {learner: Record() for learner in models}
        self.error: str | None = None

    @property
    def stopped(self) -> bool:
        """Peers stop together, when none has improved for `patience` evaluations."""
        waited = min(record.waited for record in self.records.values())
        return self.error is not None or (self.patience is not None and waited >= self.patience)

    def evaluate(self, step: int, examples: int, train_losses: Sequence[float] | None, pretrained: bool) -> None:
        for number, (learner, model) in enumerate(self.models.items()):
            accuracy, cost = self.lab.score(self.lab.logits(learner, model, self.rows), self.rows)
            point = {"step": step, "examples": examples, f"{self.name}_accuracy": accuracy, f"{self.name}_loss": cost}
            if train_losses is not None:
                point["train_loss"] = train_losses[number]
            if not all(map(math.isfinite, point.values())):
                self.error = f"the {learner.name} diverged: its loss was not finite by step {step}"
                return
            self.records[learner].curve.append(point)
            # A second lesson's starting weights are a candidate, so training longer cannot handicap a control.
            if self.selects and (step or pretrained):
                _keep_if_best(self.records[learner], model, (accuracy, -cost))

    def restore_best(self) -> None:
        for learner, record in self.records.items():
            if record.weights:
                self.models[learner].load_state_dict(record.weights)
                record.weights = {}

    def state_dict(self) -> dict[str, Any]:
        return {"error": self.error, "records": [vars(record) for record in self.records.values()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.error = state["error"]
        self.records = {who: Record(**record) for who, record in zip(self.models, state["records"], strict=True)}


def _keep_if_best(record: Record, model: nn.Module, score: tuple[float, float]) -> None:
    if record.best is not None and score <= record.best:
        record.waited += 1
        return
    record.best, record.waited = score, 0
    for name, value in model.state_dict().items():
        record.weights[name] = record.weights[name].copy_(value) if name in record.weights else value.clone()
