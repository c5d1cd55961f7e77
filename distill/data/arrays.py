"""A data set from a user's own tensors or arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distill.data.dataset import UNLABELED, Dataset, Inputs, ModelInput, Tensors, each, standardised, tensors_of
from distill.data.false_classes import refuse_false_classes
from distill.data.splits import hold_out_share
from distill.errors import UserError
from distill.seeding import permutation
from distill.tasks.task import CLASSIFICATION, REGRESSION, Task, task_named


def from_tensors(
    inputs: Any,
    labels: Any,
    test: tuple[Any, Any] | float = 0.2,
    unlabeled: Any = None,
    name: str = "tensors",
    task: str | None = None,
) -> Dataset:
    """`test` is a pair of inputs and labels, or the share of each class to hold out. Labels are numbers or names.

    Inputs are an array with a row for each example, or a dictionary of such arrays. A matrix of 0s and 1s as
    labels makes the task "multilabel", and "regression" must be named.
    """
    parts = [(inputs, labels), test] if isinstance(test, tuple | list) else [(inputs, labels)]
    examples = [_examples(part) for part, _ in parts]
    given = [np.asarray(part.cpu() if isinstance(part, Tensor) else part) for _, part in parts]
    for part, its_labels in zip(examples, given, strict=True):
        if its_labels.shape[:1] != (count := len(Tensors(part)),) or not count:
            raise UserError(f"{count} inputs need one label each, not labels of shape {its_labels.shape}.")
    if unlabeled is not None:
        examples.append(_examples(unlabeled))
    return labelled_dataset(name, Tensors(_joined(examples)), given, None if len(given) > 1 else test, task)


def labelled_dataset(name: str, inputs: Inputs, given: list[np.ndarray], share: Any, task_name: str | None) -> Dataset:
    """`given` are the labels of the first rows, and then of the test rows unless a `share` is to be held out."""
    is_matrix = given[0].ndim == 2 and given[0].shape[1] > 1
    task = task_named(task_name or ("multilabel" if is_matrix else "classification"))
    if any(label is None or label != label for part in given for label in set(part.ravel().tolist())):
        raise UserError("A label is missing. Pass examples without labels as `unlabeled`.")
    classes, labels = _classes(given, task_name) if task is CLASSIFICATION else _numbers(np.concatenate(given), task)
    if share is None:
        rows = np.arange(len(given[0]), len(labels))
    else:
        rows = hold_out_share(
            task.strata(labels).numpy(), inputs.hashes(), permutation(len(labels), "test").numpy(), share
        )
        if not 0 < share < 1 or not len(rows):
            raise UserError(f"test={share} must be a share between 0 and 1 that leaves some test examples.")
    labels = torch.cat([labels, task.no_labels(labels, len(inputs) - len(labels))])
    return standardised(Dataset(name, inputs, labels, classes, torch.from_numpy(rows), task=task))


def _classes(given: list[np.ndarray], task_name: str | None) -> tuple[list[str], Tensor]:
    """The classes of the training labels and any test labels, and each row's index into them."""
    if any(part.size != len(part) for part in given):
        raise UserError(f"{len(given[0])} inputs need one label each, not labels of shape {given[0].shape}.")
    classes, numbers, counts = np.unique(np.concatenate(given).ravel(), return_inverse=True, return_counts=True)
    names = [str(label) for label in classes.tolist()]
    if UNLABELED in classes.tolist():
        raise UserError("A label is -1, which stands for a missing one. Pass examples without labels as `unlabeled`.")
    if len(classes) < 2:
        raise UserError("The labels have only one class.")
    if task_name is None:
        refuse_false_classes(dict(zip(names, counts.tolist(), strict=True)), "this data", 'task="{}"')
    if unseen := set(classes.tolist()) - set(given[0].ravel().tolist()):
        raise UserError(f"The label {unseen.pop()!r} occurs only in the test set.")
    return names, torch.from_numpy(numbers).long()


def _numbers(labels: np.ndarray, task: Task) -> tuple[list[str], Tensor]:
    if task is REGRESSION:
        if labels.dtype.kind not in "buif" or labels.size != len(labels) or not np.isfinite(labels).all():
            raise UserError("Regression needs one finite number as each example's label.")
        return ["value"], torch.from_numpy(labels.astype(np.float64).reshape(-1, 1))
    if labels.ndim != 2 or not np.isin(labels, (0, 1)).all():
        raise UserError(
            "Labels with several columns must be 0s and 1s: a row for each example, a column for each label."
        )
    return [str(column) for column in range(labels.shape[1])], torch.from_numpy(labels.astype(np.float32))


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
