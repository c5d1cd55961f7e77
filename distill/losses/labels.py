"""Losses against labels. A label of -1 adds nothing, and the sum is still divided by the whole batch's size."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from distill.data.dataset import UNLABELED
from distill.errors import UserError
from distill.losses.common import alike, precise, serves, stackable


def check_smoothing(smoothing: float) -> None:
    if not 0 <= smoothing <= 1:
        raise UserError(f"Label smoothing must be between 0 and 1, not {smoothing}.")


@stackable
@serves("classification")
def cross_entropy(student: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """Softmax cross-entropy against (1 − smoothing) · one-hot + smoothing / classes."""
    check_smoothing(smoothing)
    shape = student.shape[:-1]
    each = F.cross_entropy(
        precise(student).flatten(0, -2),
        labels.expand(shape).flatten(),
        ignore_index=UNLABELED,
        reduction="none",
        label_smoothing=smoothing,
    )
    return each.view(shape).mean(-1)


@stackable
@serves("classification", "multilabel")
def binary_cross_entropy(student: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """One sigmoid per class, summed over classes, against the same targets as `cross_entropy`."""
    student = precise(student)
    if labels.is_floating_point():  # Each example has a row of 0s and 1s.
        check_smoothing(smoothing)
        target = labels * (1 - smoothing) + smoothing / 2
        return F.binary_cross_entropy_with_logits(*alike(student, target), reduction="none").sum(-1).mean(-1)
    classes, right, wrong, weights = _constants(*student.shape[-2:], smoothing, student.dtype, student.device)
    labels = labels.unsqueeze(-1)
    target = torch.where(labels == classes, right, wrong)
    target = target if target.shape == student.shape else target.expand_as(student)
    return F.binary_cross_entropy_with_logits(student, target, weights.take(labels), reduction="none").sum((-2, -1))


@stackable
@serves("regression")
def squared_error(student: Tensor, labels: Tensor) -> Tensor:
    student, labels = alike(student, labels)
    return (student - labels).square().mean((-2, -1))


@cache
@torch.inference_mode(False)
def _constants(batch: int, classes: int, smoothing: float, dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    """The classes, the two targets, and an example's weight by its label, which is last for -1."""
    check_smoothing(smoothing)
    values = 1 - smoothing + smoothing / classes, smoothing / classes, [1 / batch] * classes + [0]
    return [torch.arange(classes, device=device), *(torch.tensor(x, dtype=dtype, device=device) for x in values)]
