"""A task says what a label is: how it is learnt, and how a model's outputs become predictions."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from distill.errors import UserError

UNLABELED = -1


class Task(ABC):
    name: str
    label_loss: str  # The name of its default loss against labels.
    missing: float  # What stands in `labels` for an example without one.

    @abstractmethod
    def is_labelled(self, labels: Tensor) -> Tensor:
        """A boolean for each row."""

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


CLASSIFICATION = Classification()
TASKS: dict[str, Task] = {task.name: task for task in (CLASSIFICATION,)}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"There is no task {name!r}; there are {', '.join(TASKS)}.")
    return TASKS[name]
