"""A data set from a user's own tensors or arrays."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distill.data.dataset import UNLABELED, Dataset, Tensors
from distill.errors import UserError
from distill.seeding import permutation


def from_tensors(
    inputs: Any,
    labels: Any,
    test: tuple[Any, Any] | float = 0.2,
    unlabeled: Any = None,
    name: str = "tensors",
) -> Dataset:
    """`test` is a pair of inputs and labels, or the share of each class to hold out. Labels are numbers or names."""
    parts = [(inputs, labels), test] if isinstance(test, tuple | list) else [(inputs, labels)]
    examples = [_examples(part) for part, _ in parts]
    given = [np.asarray(part.cpu() if isinstance(part, Tensor) else part) for _, part in parts]
    for part, its_labels in zip(examples, given, strict=True):
        if its_labels.shape != (len(part),) or not len(part):
            raise UserError(f"{len(part)} inputs need one label each, not labels of shape {its_labels.shape}.")
        if any(label is None or label != label or label == UNLABELED for label in set(its_labels.tolist())):
            raise UserError("A label is missing or -1. Pass examples without labels as `unlabeled`.")
    classes, numbers = np.unique(np.concatenate(given), return_inverse=True)
    if len(classes) < 2:
        raise UserError("The labels have only one class.")
    if unseen := set(classes.tolist()) - set(given[0].tolist()):
        raise UserError(f"The label {unseen.pop()!r} occurs only in the test set.")

    targets = torch.from_numpy(numbers).long()
    test_rows = (
        torch.arange(len(examples[0]), len(targets)) if isinstance(test, tuple | list) else _hold_out(targets, test)
    )
    if unlabeled is not None:
        examples.append(_examples(unlabeled))
        targets = torch.cat([targets, torch.full((len(examples[-1]),), UNLABELED)])
    if len(shapes := {tuple(part.shape[1:]) for part in examples}) > 1:
        raise UserError(f"The examples differ in shape: {' and '.join(map(str, shapes))}.")
    return Dataset(name, Tensors(torch.cat(examples)), targets, [str(label) for label in classes.tolist()], test_rows)


def _examples(values: Any) -> Tensor:
    tensor = values.detach().cpu() if isinstance(values, Tensor) else torch.tensor(np.asarray(values))
    if tensor.ndim < 2:
        raise UserError(f"Inputs need a row for each example, not shape {tuple(tensor.shape)}.")
    if tensor.is_floating_point():
        tensor = tensor.float()
        if len(bad := (~tensor.isfinite()).nonzero()):
            raise UserError(f"Example {int(bad[0, 0])} holds NaN or infinity.")
    return tensor


def _hold_out(labels: Tensor, share: float) -> Tensor:
    order = permutation(len(labels), "test")
    by_class = order[labels[order].argsort(stable=True)].split(labels.bincount().tolist())
    rows = torch.cat([own[: min(len(own) - 1, round(share * len(own)))] for own in by_class])
    if not 0 < share < 1 or not len(rows):
        raise UserError(f"test={share} must be a share between 0 and 1 that leaves some test examples.")
    return rows.sort().values
