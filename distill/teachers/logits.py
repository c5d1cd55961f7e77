"""Reading a teacher's outputs from a file, and lining them up with a data set's rows and classes."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from distill.data.array_files import read_array
from distill.data.dataset import Dataset, Inputs, Tensors
from distill.data.tables import read_table
from distill.errors import UserError
from distill.files import file_digest
from distill.teachers.class_order import plain, teacher_columns
from distill.teachers.probabilities import READINGS, as_logits

PREFIXES = ("p_", "logit_", "")
NOT_SCORES = {"column 1", "id", "idx", "index", "row", "file", "text", "label", "prediction"}  # Column 1 has no name.
SCORE = re.compile(r"-?\d+[.,]\d{3,}(e[-+]?\d+)?")


class Logits(nn.Module):
    """Its inputs are the file's rows, which it passes on."""

    def __init__(
        self,
        path: str | None = None,
        class_order: list[str] | None = None,
        fine_tune: bool = False,
        values: str = "auto",
    ) -> None:
        super().__init__()
        if fine_tune:
            raise UserError("A file of logits cannot be trained. Leave out teacher.train=true.")
        if path is None:
            raise UserError("teacher=logits needs teacher.path=FILE, a .npy array or a table.")
        if values not in READINGS:
            raise UserError(f"teacher.values must be one of {', '.join(READINGS)}.")
        self.path, self.class_order, self.values = Path(path).expanduser(), class_order, values
        self.notes: list[str] = []  # For the report, once the file is read.

    @cached_property
    def digest(self) -> str:
        return file_digest(self.path)

    def own_inputs(self, data: Dataset) -> Inputs:
        logits, how = read_logits(self.path, data, self.class_order, self.values)
        self.notes = [f"{self.path.name} was read as {how}."]
        return Tensors(logits)

    def forward(self, logits: Tensor) -> Tensor:
        return logits


def read_logits(path: Path, data: Dataset, class_order: Sequence[str] | None, reading: str) -> tuple[Tensor, str]:
    """(rows, classes), with NaN in the test rows that the file leaves out, and how the values were read."""
    if path.suffix.lower() == ".npy":
        array = read_array(path)
        if array.ndim != 2:
            raise UserError(f"{path} has shape {array.shape}; it needs a row per example and a column per class.")
        names = [str(column) for column in range(array.shape[1])]
        texts = None
    else:
        array, names, texts = read_columns(path, data.classes)
    values = torch.from_numpy(array.astype(np.float32))[:, teacher_columns(names, data.classes, class_order)]
    values, how = as_logits(values, reading, lambda row: f"{path}, row {row + 1} of the values,")

    for_training = torch.ones(len(data.labels), dtype=torch.bool).index_fill_(0, data.test_rows, False)
    training_count = int(for_training.sum())
    if texts and data.texts:
        values = in_order_of(data.texts(), values, texts, for_training)
    if len(values) not in (len(for_training), training_count):
        raise UserError(
            f"{path} has {len(values)} rows, but {data.name} has {len(for_training)} examples, "
            f"or {training_count} without its test set. " + " ".join(data.notes)
        )
    logits = torch.full((len(for_training), len(names)), math.nan)
    logits[for_training if len(values) == training_count else slice(None)] = values
    if len(broken := (for_training & ~logits.isfinite().all(1)).nonzero()):
        raise UserError(f"{path} has a missing or infinite value for example {int(broken[0]) + 1}.")
    return logits, how


def in_order_of(wanted: Sequence[str], values: Tensor, texts: list[str], for_training: Tensor) -> Tensor:
    """Each wanted text's row, if the file has all that training needs. If not, its rows count by position."""
    row_of = {text: row for row, text in enumerate(texts)}
    rows = torch.tensor([row_of.get(text.strip(), -1) for text in wanted])
    if (rows[for_training] < 0).any():
        return values
    return values[rows].masked_fill_(rows[:, None] < 0, math.nan)


def read_columns(path: Path, classes: Sequence[str]) -> tuple[np.ndarray, list[str], list[str] | None]:
    """The scores, their columns' names, and the texts if the table has them."""
    table = read_table(path, header=None, expect=[name for name in classes if not name.isdecimal()])
    columns = list(table.frame.columns)
    if any(SCORE.fullmatch(column) for column in columns):  # This is a first row with a faulty cell.
        table = read_table(path, header=False)
        columns = list(table.frame.columns)
    has_header = columns != [str(number + 1) for number in range(len(columns))]
    if not has_header and len(table.frame):
        # A header of a few numbers, as pandas writes it, looks like data to a reader that does not know the classes.
        top = [cell for cell in table.frame.iloc[0] if cell]
        if has_header := top == [str(number) for number in range(len(classes))] or set(top) == set(classes):
            table = read_table(path)
    columns = score_columns(list(table.frame.columns), classes) if has_header else columns
    if not columns:
        raise UserError(f"{path} has no column of logits.")
    prefix = next(prefix for prefix in PREFIXES if all(plain(column).startswith(prefix) for column in columns))
    scores = np.column_stack([table.numbers(column) for column in columns])
    texts = table.column("text").tolist() if table.find("text") else None
    return scores, [name[len(prefix) :] for name in columns], texts


def score_columns(header: list[str], classes: Sequence[str]) -> list[str]:
    """The columns named after the classes if there are such, and else all that may hold scores."""
    for prefix in PREFIXES:
        wanted = {plain(prefix + name) for name in classes}
        columns = [column for column in header if plain(column) in wanted]
        if len(columns) == len(classes):
            return columns
    return [column for column in header if plain(column) not in NOT_SCORES]
