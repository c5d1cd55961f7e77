"""Losses between two models' logits, each (batch, classes)."""

import math
import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

from distill.data.dataset import UNLABELED
from distill.errors import UserError, require
from distill.losses.common import TINY, alike, check_positive, serves, stackable
from distill.tasks.task import CLASSIFICATION, Task


@stackable
def mse_logits(student: Tensor, teacher: Tensor) -> Tensor:
    """Mean squared difference of the logits (Ba and Caruana 2014)."""
    return F.mse_loss(*alike(student, teacher), reduction="none").mean((-2, -1))


@stackable
@serves("classification", "multilabel")
def mse_probs(student: Tensor, teacher: Tensor, task: Task = CLASSIFICATION) -> Tensor:
    """Mean squared difference of the probabilities (Tarvainen and Valpola 2017)."""
    student, teacher = alike(student, teacher)
    return mse_logits(task.probabilities(student), task.probabilities(teacher))


@stackable
def consistency(student: Tensor, teacher: Tensor, task: Task = CLASSIFICATION) -> Tensor:
    """The squared distance between the probabilities. Unlike `mse_probs`, it does not shrink with more classes."""
    student, teacher = alike(student, teacher)
    return (task.probabilities(student) - task.probabilities(teacher)).square().sum(-1).mean(-1)


@stackable
@serves("classification")
def sigmoid_kd(student: Tensor, teacher: Tensor) -> Tensor:
    """Binary cross-entropy, summed over classes, against the teacher's sigmoids divided by their sum."""
    student, teacher = alike(student, teacher)
    target = F.logsigmoid(teacher).softmax(-1)  # the same ratio, also where every sigmoid underflows
    return F.binary_cross_entropy_with_logits(student, target, reduction="none").sum((-2, -1)) / student.shape[-2]


@stackable
def kd(
    student: Tensor, teacher: Tensor, temperature: float = 4.0, standardize: bool = False, task: Task = CLASSIFICATION
) -> Tensor:
    """T² · KL(teacher ‖ student) (Hinton et al. 2015), optionally on z-scored logits (Sun et al. 2024)."""
    check_positive(temperature=temperature)
    student, teacher = alike(student, teacher)
    if standardize:
        require(task is CLASSIFICATION, f"Standardised kd is for classification, not for {task.name}.")
        check_classes(student, "Standardised kd", "every row becomes ±0.707, so the student learns nothing from it")
        student, teacher = z_scores(student), z_scores(teacher)
    return task.divergence(student / temperature, teacher / temperature).mean(-1) * temperature**2


@stackable
@serves("classification")
def dkd(
    student: Tensor, teacher: Tensor, labels: Tensor, alpha: float = 1.0, beta: float = 8.0, temperature: float = 4.0
) -> Tensor:
    """`kd` split into label against the rest (alpha) and among the rest (beta) (Zhao et al. 2022).

    The teacher's top class stands in for a missing label.
    """
    check_positive(temperature=temperature)
    student, teacher = alike(student, teacher)
    check_classes(student, "dkd")
    labels = torch.where(labels == UNLABELED, teacher.argmax(-1), labels)
    student_sides, student_rest = split_at_label(student / temperature, labels)
    teacher_sides, teacher_rest = split_at_label(teacher / temperature, labels)
    divergence = CLASSIFICATION.divergence
    each = alpha * divergence(student_sides, teacher_sides) + beta * divergence(student_rest, teacher_rest)
    return each.mean(-1) * temperature**2


@serves("classification")
def dist(student: Tensor, teacher: Tensor, beta: float = 1.0, gamma: float = 1.0, temperature: float = 4.0) -> Tensor:
    """1 − Pearson's correlation of the probabilities, by example (beta) and by class (gamma) (Huang et al. 2022)."""
    check_positive(temperature=temperature)
    student, teacher = alike(student, teacher)
    check_classes(student, "dist", "each example's correlation is ±1, so only the term across the batch teaches")
    student, teacher = (student / temperature).softmax(-1), (teacher / temperature).softmax(-1)
    loss = beta * (1 - correlation(student, teacher).mean())
    if len(student) > 1:
        loss = loss + gamma * (1 - correlation(student.T, teacher.T).mean())
    return loss * temperature**2


def min_logit(logits: Tensor, labels: Tensor) -> Tensor:
    """An ensemble of the models on the first axis: each class's lowest logit, measured from the label's.

    Their mean's top class stands in for a missing label. Tasks without one right class get the mean.
    """
    if labels.is_floating_point():
        return logits.mean(0)
    labels = torch.where(labels == UNLABELED, logits.mean(0).argmax(-1), labels)
    return (logits - logits.gather(-1, labels.expand(logits.shape[:-1]).unsqueeze(-1))).amin(0)


def check_classes(logits: Tensor, loss: str, with_two: str = "") -> None:
    if logits.shape[-1] < 2:
        raise UserError(f"{loss} needs at least 2 classes.")
    if logits.shape[-1] == 2 and with_two:
        warnings.warn(f"{loss} with 2 classes: {with_two}. Prefer plain kd.", stacklevel=3)


def split_at_label(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The two logits of (label, any other class), and the logits without the label's."""
    rest = logits.masked_fill(labels.unsqueeze(-1) == torch.arange(logits.shape[-1], device=logits.device), -math.inf)
    return torch.cat([logits.gather(-1, labels.unsqueeze(-1)), rest.logsumexp(-1, keepdim=True)], -1), rest


def centered(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rows less their means, and their lengths.

    A constant row gets length 1, so that it has a gradient of ordinary size and can start to move.
    """
    rows = rows - rows[..., :1]  # makes a constant row exactly zero, which subtracting a rounded mean does not
    rows = rows - rows.mean(-1, keepdim=True)
    length = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
    return rows, length.masked_fill(length <= TINY, 1)


def z_scores(logits: Tensor) -> Tensor:
    rows, length = centered(logits)
    return rows / (length / math.sqrt(logits.shape[-1] - 1) + 1e-7)


def correlation(first: Tensor, second: Tensor) -> Tensor:
    return (torch.div(*centered(first)) * torch.div(*centered(second))).sum(-1)
