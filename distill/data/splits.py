"""Each seed's division of a data set."""

from dataclasses import dataclass

import torch
from torch import Tensor

from distill.data.dataset import UNLABELED, Dataset
from distill.errors import UserError
from distill.seeding import permutation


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
    validation: float = 0.15  # the share of the labelled rows
    labels: int | None = None  # keep this many labels, validation's among them, and hide the rest
    reserve: int = 0  # labelled rows set aside, for a teacher with examples of its own
    reshuffle: bool = False  # each seed draws its own test rows

    def __post_init__(self) -> None:
        if not 0 <= self.validation < 1:
            raise UserError(f"dataset.validation={self.validation} must be a share from 0 to below 1.")
        if self.reserve < 0 or (self.labels is not None and self.labels < 1):
            raise UserError("dataset.labels must be at least 1, and dataset.reserve at least 0.")

    def notes(self) -> list[str]:
        """Sentences for the report."""
        budget = (
            [f"Only {self.labels:,} labels were kept, validation's among them; the rest were unlabelled."]
            if self.labels
            else []
        )
        return budget + ["Each seed draws its own test set."] * self.reshuffle

    def split(self, data: Dataset, seed: int) -> Split:
        if self.reshuffle and data.inputs.form["kind"] == "text":
            raise UserError("dataset.reshuffle is not for texts: the vocabulary would come from a seed's test rows.")
        available = data.labels != UNLABELED
        unlabeled = (~available).nonzero()[:, 0]
        if not self.reshuffle:
            available[data.test_rows] = False
        rows = available.nonzero()[:, 0]
        rows = rows[permutation(len(rows), seed, "split")]
        test = data.test_rows
        if self.reshuffle:
            test, rows = rows[: len(test)].sort().values, rows[len(test) :]

        if self.labels is not None and self.labels > len(rows):
            raise UserError(f"dataset.labels={self.labels}, but {data.name} has only {len(rows)} outside its test set.")
        rows, hidden = rows[: self.labels], rows[self.labels or len(rows) :]
        validation = max(1, round(self.validation * len(rows))) if self.validation else 0
        train = len(rows) - validation - self.reserve
        if train < 1:
            raise UserError(
                f"{data.name} has {len(rows)} labelled examples outside its test set: too few for {validation} "
                f"to validate on, {self.reserve} in reserve and any to train on."
            )
        train_rows, validation_rows, reserve = rows.split([train, validation, self.reserve])
        return Split(train_rows, validation_rows, test, torch.cat([unlabeled, hidden]), reserve)
