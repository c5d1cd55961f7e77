"""A data set from a user's own tensors or arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distill.data.classes import refuse_false_classes
from distill.data.dataset import UNLABELED, Dataset, ModelInput, Tensors, each, tensors_of
from distill.data.splits import hold_out_share
from distill.errors import UserError
from distill.seeding import permutation


def from_tensors(
    inputs: Any,
    labels: Any,
    test: tuple[Any, Any] | float = 0.2,
    unlabeled: Any = None,
    name: str = "tensors",
    task: str | None = None,
) -> Dataset:
    """`test` is a pair of inputs and labels, or the share of each class to hold out. Labels are numbers or names.

    Inputs are an array with a row for each example, or a dictionary of such arrays.
    """
    parts = [(inputs, labels), test] if isinstance(test, tuple | list) else [(inputs, labels)]
    examples = [_examples(part) for part, _ in parts]
    given = [np.asarray(part.cpu() if isinstance(part, Tensor) else part) for _, part in parts]
    for part, its_labels in zip(examples, given, strict=True):
        if its_labels.shape != (count := len(Tensors(part)),) or not count:
            raise UserError(f"{count} inputs need one label each, not labels of shape {its_labels.shape}.")
    classes, targets = _classes(given, task)
    labelled = len(targets)
    if unlabeled is not None:
        examples.append(_examples(unlabeled))
        targets = torch.cat([targets, torch.full((len(Tensors(examples[-1])),), UNLABELED)])
    joined = Tensors(_joined(examples))
    if isinstance(test, tuple | list):
        return Dataset(name, joined, targets, classes, torch.arange(len(given[0]), labelled))
    rows = hold_out_share(targets.numpy(), joined.hashes(), permutation(labelled, "test").numpy(), test)
    if not 0 < test < 1 or not len(rows):
        raise UserError(f"test={test} must be a share between 0 and 1 that leaves some test examples.")
    return Dataset(name, joined, targets, classes, torch.from_numpy(rows))


def _classes(given: list[np.ndarray], task: str | None) -> tuple[list[str], Tensor]:
    """The classes of the training labels and any test labels, and each row's index into them."""
    if any(label is None or label != label or label == UNLABELED for part in given for label in set(part.tolist())):
        raise UserError("A label is missing or -1. Pass examples without labels as `unlabeled`.")
    classes, numbers, counts = np.unique(np.concatenate(given), return_inverse=True, return_counts=True)
    names = [str(label) for label in classes.tolist()]
    if len(classes) < 2:
        raise UserError("The labels have only one class.")
    if task is None:
        refuse_false_classes(dict(zip(names, counts.tolist(), strict=True)), "this data", 'task="{}"')
    if unseen := set(classes.tolist()) - set(given[0].tolist()):
        raise UserError(f"The label {unseen.pop()!r} occurs only in the test set.")
    return names, torch.from_numpy(numbers).long()


def _joined(parts: list[ModelInput]) -> ModelInput:
    if len(shapes := {str(each(lambda values: tuple(values.shape[1:]), part)) for part in parts}) > 1:
        raise UserError(f"The examples differ in shape: {' and '.join(shapes)}.")
    if isinstance(parts[0], Tensor):
        return torch.cat(parts)
    return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}


def _examples(values: Any) -> ModelInput:
    if isinstance(values, Mapping):
        tensors = {key: _examples(values[key]) for key in sorted(values)}
        if len({len(tensor) for tensor in tensors_of(tensors)}) != 1:
            raise UserError("The arrays in a dictionary of inputs must have the same number of rows.")
        return tensors
    tensor = values.detach().cpu() if isinstance(values, Tensor) else torch.tensor(np.asarray(values))
    if tensor.ndim < 2:
        raise UserError(f"Inputs need a row for each example, not shape {tuple(tensor.shape)}.")
    if tensor.is_floating_point():
        tensor = tensor.float()
        if len(bad := (~tensor.isfinite()).nonzero()):
            raise UserError(f"Example {int(bad[0, 0])} holds NaN or infinity.")
    return tensor
