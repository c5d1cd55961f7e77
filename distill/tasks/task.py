"""A task says what a label is: how it is learnt, and how a model's outputs become predictions."""

import math
from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

from distill.errors import UserError

UNLABELED = -1


class Task(ABC):
    name: str
    label_loss: str  # The name of its default loss against labels.
    missing: float = math.nan  # What stands in `labels` for an example without one.

    def is_labelled(self, labels: Tensor) -> Tensor:
        """A boolean for each row."""
        return ~labels[:, 0].isnan()

    @abstractmethod
    def strata(self, labels: Tensor) -> Tensor:
        """A number for each labelled row. Splits keep the share of each number, and a training row of each."""

    @abstractmethod
    def probabilities(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def predictions(self, outputs: Tensor) -> Tensor:
        """The outputs as labels."""

    @abstractmethod
    def confidence(self, outputs: Tensor) -> Tensor:
        """How probable each row's prediction is."""

    @abstractmethod
    def constant(self, labels: Tensor, width: int) -> Tensor:
        """The best outputs for a model that ignores its input."""

    @abstractmethod
    def divergence(self, student: Tensor, teacher: Tensor) -> Tensor:
        """KL(teacher ‖ student) for each row, between the distributions over labels that the outputs stand for."""

    def sharpened(self, outputs: Tensor, factor: float) -> Tensor:
        return outputs * factor

    def no_labels(self, like: Tensor, *shape: int) -> Tensor:
        """Labels for unlabelled rows. `like` is any labels with one axis of rows."""
        return like.new_full((*shape, *like.shape[1:]), self.missing)


class Classification(Task):
    """A label is the index of a class, and the outputs are logits."""

    name, label_loss, missing = "classification", "cross_entropy", UNLABELED

    def is_labelled(self, labels: Tensor) -> Tensor:
        return labels != UNLABELED

    def strata(self, labels: Tensor) -> Tensor:
        return labels

    def probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(-1)

    def confidence(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1).amax(-1)

    def constant(self, labels: Tensor, width: int) -> Tensor:
        return torch.bincount(labels, minlength=width).clamp_min(0.5).log()

    def divergence(self, student: Tensor, teacher: Tensor) -> Tensor:
        log_teacher = teacher.log_softmax(-1)
        share = log_teacher.exp()
        return (share * (log_teacher - student.log_softmax(-1)).masked_fill(share == 0, 0)).sum(-1)  # 0 · log 0 = 0


class Multilabel(Task):
    """A label is a row of 0s and 1s, and the outputs are a logit for each of its places."""

    name, label_loss = "multilabel", "binary_cross_entropy"

    def strata(self, labels: Tensor) -> Tensor:
        """Each row's rarest label, which is the one that a split could lose."""
        return (labels / labels.sum(0).clamp_min(1)).argmax(1)

    def probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def predictions(self, outputs: Tensor) -> Tensor:
        return (outputs > 0).float()

    def confidence(self, outputs: Tensor) -> Tensor:
        """That of the least certain label."""
        return outputs.abs().amin(-1).sigmoid()

    def constant(self, labels: Tensor, width: int) -> Tensor:
        return ((labels.sum(0) + 0.5) / (len(labels) + 1)).logit()

    def divergence(self, student: Tensor, teacher: Tensor) -> Tensor:
        own, best = (
            F.binary_cross_entropy_with_logits(it, teacher.sigmoid(), reduction="none") for it in (student, teacher)
        )
        return (own - best).sum(-1)


class Regression(Task):
    """A label is one number, in a column. Models learn it standardised: see `Dataset.units`."""

    name, label_loss = "regression", "squared_error"

    def strata(self, labels: Tensor) -> Tensor:
        return torch.zeros(len(labels), dtype=torch.int64)

    def probabilities(self, outputs: Tensor) -> Tensor:
        """There are none, so losses that compare probabilities compare the numbers themselves."""
        return outputs

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs

    def confidence(self, outputs: Tensor) -> Tensor:
        raise UserError("A predicted number has no confidence, so regression has no loss.threshold or strategy.rounds.")

    def constant(self, labels: Tensor, width: int) -> Tensor:
        return labels.mean(0)

    def divergence(self, student: Tensor, teacher: Tensor) -> Tensor:
        """That of two normal distributions with variance ½."""
        return (student - teacher).square().sum(-1)

    def sharpened(self, outputs: Tensor, factor: float) -> Tensor:
        return outputs


CLASSIFICATION, MULTILABEL, REGRESSION = Classification(), Multilabel(), Regression()
TASKS: dict[str, Task] = {task.name: task for task in (CLASSIFICATION, MULTILABEL, REGRESSION)}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"There is no task {name!r}; there are {', '.join(TASKS)}.")
    return TASKS[name]
