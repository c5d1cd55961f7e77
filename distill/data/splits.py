"""The one splitter, and each seed's division of a data set. Copies of an example never cross a split."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from distill.data.dataset import Dataset
from distill.errors import UserError
from distill.seeding import permutation
from distill.tasks.task import UNLABELED, Task

VALIDATION_SHARE = 0.15
# Fewer validation rows would choose an epoch by luck, and their labels are worth more in training.
FEWEST_VALIDATION_ROWS = 200


def strata_of(task: Task, labels: Tensor) -> np.ndarray:
    """For each row, the class whose share a split keeps, or UNLABELED."""
    strata, labelled = np.full(len(labels), UNLABELED), task.is_labelled(labels)
    strata[labelled.numpy()] = task.strata(labels[labelled])
    return strata


def hold_out(classes: np.ndarray, hashes: np.ndarray, wanted: int | np.ndarray) -> np.ndarray:
    """A mask of the first rows: `wanted` in all, or so many of each class. The caller has shuffled the rows.

    Rows with equal hashes stay together, so the count may fall short. Each class keeps at least one row.
    """
    _, firsts, groups, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    last_of_class = len(classes) - 1 - np.unique(classes[::-1], return_index=True)[1]
    candidates = np.argsort(firsts)
    candidates = candidates[~np.isin(candidates, groups[last_of_class])]
    quotas = np.atleast_1d(wanted)
    strata = classes[firsts[candidates]] if np.ndim(wanted) else np.zeros(len(candidates), int)
    ends = np.cumsum(np.bincount(strata, minlength=len(quotas)))
    chosen = np.zeros(len(firsts), bool)
    for members, quota in zip(np.split(candidates[np.argsort(strata, kind="stable")], ends), quotas, strict=False):
        if quota and len(members):
            members = members[sizes[members] <= max(quota, sizes[members].min())]
            chosen[members[: max(1, np.searchsorted(np.cumsum(sizes[members]), quota, "right"))]] = True
    return chosen[groups]


def hold_out_share(classes: np.ndarray, hashes: np.ndarray, order: np.ndarray, share: float) -> np.ndarray:
    """The sorted rows of a test set with this share of each class, taken from the front of `order`."""
    quotas = np.maximum(1, np.round(share * np.bincount(classes[order]))).astype(int)
    return np.sort(order[hold_out(classes[order], hashes[order], quotas)])


def in_proportion(sizes: np.ndarray, total: int) -> np.ndarray:
    """Divide `total` among classes of these sizes by Sainte-Laguë's rule, with one for each class first."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    ranks = np.arange(len(classes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    turns = np.where(ranks == 0, 0, (ranks + 0.5) / sizes[classes])
    return np.bincount(classes[np.argsort(turns, kind="stable")[:total]], minlength=len(sizes))


@dataclass(frozen=True)
class Split:
    """Disjoint rows of a data set."""

    train: Tensor
    validation: Tensor
    test: Tensor
    unlabeled: Tensor
    reserve: Tensor


@dataclass(frozen=True)
class Splitting:
    validation: float | None = None  # The share of the labelled rows. By default 0.15, or 0 if that is too few.
    labels: int | None = None  # Keep this many labels, validation's among them, and hide the rest.
    reserve: int = 0  # Labelled rows that are set aside, for a teacher with examples of its own.
    reshuffle: bool = False  # Each seed draws its own test rows.
    select: bool = True  # With False, validation rows only score a lesson, and its last step counts.

    def __post_init__(self) -> None:
        if self.validation is not None and not 0 <= self.validation < 1:
            raise UserError(f"dataset.validation={self.validation} must be a share from 0 to below 1.")
        if self.reserve < 0 or (self.labels is not None and self.labels < 1):
            raise UserError("dataset.labels must be at least 1, and dataset.reserve at least 0.")

    @property
    def selects(self) -> bool:
        """Whether validation rows choose each lesson's epoch."""
        return self.select and bool(self.validation)

    def resolved(self, data: Dataset) -> "Splitting":
        """The same, with the validation share settled for this data."""
        if self.validation is not None:
            return self
        return replace(self, validation=0.0 if self.has_few_labels(data) else VALIDATION_SHARE)

    def has_few_labels(self, data: Dataset) -> bool:
        labels = self.labels or int(data.task.is_labelled(data.labels).sum()) - len(data.test_rows)
        return VALIDATION_SHARE * labels < FEWEST_VALIDATION_ROWS

    def notes(self, data: Dataset) -> list[str]:
        """Sentences for the report."""
        notes = []
        if self.reshuffle:
            notes.append("Each seed draws its own test set.")
        elif copies := np.isin(data.hashes, data.hashes[data.test_rows]).sum() - len(data.test_rows):
            notes.append(f"{copies:,} training rows were left out because they are copies of test rows.")
        if self.labels:
            notes.append(f"Only {self.labels:,} labels were kept; the other training rows were unlabelled.")
        if self.validation is None and self.has_few_labels(data):
            notes.append("The labels are too few to spare any for validation, so all train and the last step counts.")
        return notes

    def split(self, data: Dataset, seed: int) -> Split:
        classes, hashes, test = strata_of(data.task, data.labels), data.hashes, data.test_rows.numpy()
        labelled = classes != UNLABELED

        def divide(rows: np.ndarray, wanted: int | np.ndarray, hashes: np.ndarray = hashes) -> list[np.ndarray]:
            """The rows that stay, and the last `wanted`."""
            taken = hold_out(classes[rows[::-1]], hashes[rows[::-1]], wanted)[::-1]
            return [rows[~taken], rows[taken]]

        rows = np.flatnonzero(labelled) if self.reshuffle else np.setdiff1d(np.flatnonzero(labelled), test)
        rows = rows[permutation(len(rows), seed, "split").numpy()]
        if self.reshuffle:
            if data.inputs.form["kind"] == "text":
                raise UserError("dataset.reshuffle is not for texts: the vocabulary would come from test rows.")
            test = np.sort(divide(rows[::-1], len(test))[1])
        present, rows = np.unique(classes[rows]), rows[~np.isin(hashes[rows], hashes[test])]
        if len(lost := np.setdiff1d(present, classes[rows])):
            which = f" of the class {data.classes[lost[0]]!r}" if len(rows) else ""
            raise UserError(f"Every training row{which} in {data.name} is a copy of a test row. Add others.")

        hidden = rows[:0]
        if self.labels is not None:
            if not len(present) <= self.labels <= len(rows):
                raise UserError(
                    f"dataset.labels={self.labels}, but {data.name} has {len(present)} classes, which each need a "
                    f"label, and only {len(rows)} labels outside its test set."
                )
            sizes = np.bincount(classes[rows])
            # A hidden copy of a labelled row leaks nothing, so here rows count singly and the number is exact.
            rows, hidden = divide(rows, sizes - in_proportion(sizes, self.labels), np.arange(len(hashes)))
            rows = rows[permutation(len(rows), seed, "labels").numpy()]

        share = self.resolved(data).validation
        wanted = max(1, round(share * len(rows))) if share else 0
        too_few = UserError(
            f"{data.name} has {len(rows)} labelled examples outside its test set: too few for {wanted} to validate "
            f"on, {self.reserve} in reserve and one of each class to train on."
        )
        if wanted + self.reserve >= len(rows):
            raise too_few
        rows, reserve = divide(rows, self.reserve)
        train, validation = divide(rows, wanted)
        if wanted and not len(validation):
            raise too_few
        unlabeled = np.concatenate([np.flatnonzero(~labelled), hidden])
        unlabeled = unlabeled[~np.isin(hashes[unlabeled], hashes[np.concatenate([test, validation])])]
        return Split(*map(torch.from_numpy, (train, validation, test, unlabeled, reserve)))
