"""One seed's record of a lesson: its curves, each learner's best weights, and when to stop."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from distill.plan.lessons import Learner
from distill.tasks.metrics import Metric

Evaluate = Callable[[Learner, nn.Module], tuple[float, float]]  # It gives the metric and the loss.


@dataclass
class History:
    """One learner's evaluations."""

    curve: list[dict[str, float]] = field(default_factory=list)
    best: tuple[float, float] | None = None  # The metric and the loss, both signed so that higher is better.
    best_step: int | None = None
    weights: dict[str, Tensor] = field(default_factory=dict)
    waited: int = 0  # The evaluations since the best.


@dataclass
class Selector:
    models: Mapping[Learner, nn.Module]
    evaluate: Evaluate
    metric: Metric
    split: str  # "validation" or "test". With no validation rows the curves watch the test set.
    selects: bool  # Otherwise the last step counts.
    patience: int | None
    pretrained: bool
    error: str | None = None

    def __post_init__(self) -> None:
        self.histories = {learner: History() for learner in self.models}

    @property
    def stopped(self) -> bool:
        """Peers stop together, when none has improved for `patience` evaluations."""
        waited = min(history.waited for history in self.histories.values())
        return self.error is not None or (self.patience is not None and waited >= self.patience)

    def record(self, step: int, examples: int, train_losses: Sequence[float] | None) -> None:
        for number, (learner, model) in enumerate(self.models.items()):
            score, loss = self.evaluate(learner, model)
            point = {"step": step, "examples": examples, f"{self.split}_loss": loss}
            if train_losses is not None:
                point["train_loss"] = train_losses[number]
            if not all(map(math.isfinite, point.values())):
                self.error = f"the {learner.name} diverged: its loss was not finite by step {step}"
                return
            defined = math.isfinite(score)  # A correlation, for one, has no value for a constant output.
            self.histories[learner].curve.append(
                point | ({f"{self.split}_{self.metric.name}": score} if defined else {})
            )
            # A second lesson's starting weights are a candidate, so training longer cannot handicap a control.
            if self.selects and (step or self.pretrained):
                signed = (score if self.metric.higher_is_better else -score) if defined else -math.inf
                _keep_if_best(self.histories[learner], model, (signed, -loss), step)

    def restore_best(self) -> None:
        for learner, history in self.histories.items():
            if history.weights:
                self.models[learner].load_state_dict(history.weights)
                history.weights = {}

    def state_dict(self) -> dict[str, Any]:
        return {"error": self.error, "histories": [vars(history) for history in self.histories.values()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.error = state["error"]
        self.histories = {who: History(**own) for who, own in zip(self.models, state["histories"], strict=True)}


def _keep_if_best(history: History, model: nn.Module, score: tuple[float, float], step: int) -> None:
    if history.best is not None and score <= history.best:
        history.waited += 1
        return
    history.best, history.best_step, history.waited = score, step, 0
    for name, value in model.state_dict().items():
        history.weights[name] = history.weights[name].copy_(value) if name in history.weights else value.clone()
