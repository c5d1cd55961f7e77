"""A column's cells as the labels of tasks other than classification: sets of names, and numbers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from distill.data.labels.classes import Labels
from distill.data.labels.pieces import Piece
from distill.data.table_files import TableFiles
from distill.data.tables import TEXT, Table
from distill.errors import UserError
from distill.tasks.task import MULTILABEL, REGRESSION

SEPARATORS = ";|,"  # The first of these that any cell has joins a cell's labels.
LIST_MARKS = "[]'\" "  # A cell may be a list as JSON or Python writes it.


class NumberLabels(Labels):
    task = REGRESSION

    def add(self, piece: Piece, role: str) -> None:
        if role == "unlabeled":
            return
        path, name = self.files.paths[role], self.files.label_column
        cells = pd.DataFrame({name: pd.array(piece.labels, TEXT)}, piece.numbers)
        numbers = Table(path, cells, piece.decimal_comma).numbers(name)
        if role == "test" and numbers.isna().any():
            raise UserError(f"{path}, row {numbers.isna().idxmax()} has no label. Label the row or delete it.")
        self.rows.append(numbers.to_numpy())

    def classes(self) -> tuple[list[str], np.ndarray, list[str]]:
        return [self.files.label_column], np.concatenate(self.rows)[:, None], []


class LabelSets(Labels):
    """A blank cell is an unlabelled row, and a lone `;` or `[]` says that no label applies."""

    task = MULTILABEL

    def __init__(self, files: TableFiles) -> None:
        super().__init__(files)
        self.pieces: list[tuple[Piece, str]] = []

    def add(self, piece: Piece, role: str) -> None:
        self.pieces.append((replace(piece, texts=[]), role))

    def classes(self) -> tuple[list[str], np.ndarray, list[str]]:
        parts = names_in({cell for piece, _ in self.pieces for cell in piece.labels})
        counts = []
        for piece, role in self.pieces:
            # Each name counts as a row of its own, so that spellings merge and are checked as classes are.
            own = [len(parts[cell]) for cell in piece.labels]
            names = [name for cell in piece.labels for name in parts[cell]]
            super().add(Piece([], names, np.repeat(piece.numbers, own).tolist() if own else ()), role)
            counts += own
        classes, indices, notes = super().classes()
        rows = np.repeat(np.arange(len(counts)), counts)
        labels = np.zeros((len(counts), len(classes)), np.float32)
        labels[rows, indices] = 1
        labels[rows[indices < 0]] = np.nan
        return classes, labels, notes


def names_in(cells: set[str]) -> dict[str, list[str]]:
    """The labels in each of a column's cells. A blank cell has one, which is blank."""
    separator = next((mark for mark in SEPARATORS if any(mark in cell for cell in cells)), ";")
    return {cell: _names(cell, separator) for cell in cells}


def _names(cell: str, separator: str) -> list[str]:
    is_list = re.fullmatch(r"\[.*\]", cell)
    names = [name.strip(LIST_MARKS if is_list else None) for name in cell.split("," if is_list else separator)]
    return [name for name in names if name] if cell else [""]
