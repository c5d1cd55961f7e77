"""A file or folder of new examples, in the form that a saved model reads, a piece at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from distill.data.array_files import finite_pieces, read_array, slices
from distill.data.dataset import Inputs, Tensors
from distill.data.tables import Table, features, read_chunks
from distill.data.text.sources import has_lines, read_lines, table_texts
from distill.devices import resolve_device
from distill.errors import UserError
from distill.models.saved import SavedModel

FILE = "file"


@dataclass(frozen=True)
class Piece:
    """Some rows of the source, and the model's calibrated outputs for them."""

    table: Table  # Its index is the rows' numbers. An array has no columns, and images have their `FILE`.
    outputs: Tensor


@dataclass(frozen=True)
class Source:
    path: Path
    texts: Sequence[str] = ()  # The columns of the texts. By default, those that the model learnt from.
    others: Mapping[str, str] | None = None  # Further columns that must be there, each with the option that names it.

    def text_columns(self, model: SavedModel) -> list[str]:
        learnt = model.text_columns
        if self.texts and model.form["kind"] != "text":
            raise UserError("--text-column is for models of texts, and this is not one.")
        if self.texts and len(self.texts) != len(learnt):
            raise UserError(f"The model reads {len(learnt)} text column(s), but --text-column names {len(self.texts)}.")
        return list(self.texts or learnt) if model.form["kind"] == "text" else []

    def pieces(self, model: SavedModel, device: str = "auto") -> Iterator[Piece]:
        if not self.path.exists():
            raise UserError(f"{self.path} does not exist.")
        place = resolve_device(device)
        model.module.to(place)
        count = 0
        for inputs, table in self.examples(model):
            inputs, count = inputs.to(place), count + len(inputs)
            for name, option in (self.others or {}).items():
                if table.frame.columns.empty:
                    raise UserError(f"{self.path} is not a table, so it has no column {name!r}.")
                table.column(name, option)
            for rows in slices(len(inputs), [len(model.classes)]):  # With many classes, the output outgrows the input.
                outputs = model.outputs(inputs, torch.arange(len(inputs))[rows])
                yield Piece(Table(self.path, table.frame.iloc[rows], table.decimal_comma), outputs)
        if not count:
            raise UserError(f"{self.path} has no rows to label.")

    def examples(self, model: SavedModel) -> Iterator[tuple[Inputs, Table]]:
        form, columns, others = model.form, self.text_columns(model), list(self.others or ())
        if form["kind"] == "image":
            from distill.predict.images import image_pieces

            yield from self.numbered(FILE, image_pieces(self.path, form))
        elif form["kind"] == "text" and len(columns) == 1 and has_lines(self.path, columns[0], "text"):
            yield from self.numbered(columns[0], ((model.encode(lines), lines) for lines in read_lines(self.path)))
        elif form["kind"] == "text":
            for table in read_chunks(self.path, expect=[*columns, *others, "text"]):
                yield model.encode(self.texts_in(table, model)), table
        elif "columns" in form:
            for table in read_chunks(self.path, expect=[*(column["name"] for column in form["columns"]), *others]):
                yield features.encode(form, table), table
        elif self.path.suffix.lower() == ".npy":
            arrays = array_vectors(self.path, form["shape"])
            yield from self.numbered("", ((Tensors(torch.from_numpy(values), form), []) for values in arrays))
        else:
            for table in read_chunks(self.path, header=True if others else None, expect=["label", *others]):
                yield Tensors(table_vectors(table, form["shape"], others), form), table

    def texts_in(self, table: Table, model: SavedModel) -> list[str]:
        columns = self.text_columns(model)
        if not self.texts and len(columns) == 1:
            columns = [table.find(columns[0], "text") or columns[0]]
        return table_texts(table, columns, "--text-column NAME")

    def numbered(self, column: str, pieces: Iterator[tuple[Inputs, list[str]]]) -> Iterator[tuple[Inputs, Table]]:
        """Tables for a source that is none, with one column or none."""
        first = 1
        for inputs, cells in pieces:
            frame = pd.DataFrame({column: cells} if cells else {}, pd.RangeIndex(first, first + len(inputs)))
            first += len(inputs)
            if len(inputs):
                yield inputs, Table(self.path, frame)


def array_vectors(path: Path, shape: list[int]) -> Iterator[np.ndarray]:
    array = read_array(path)
    examples = array[None] if list(array.shape) == shape else array
    if list(examples.shape[1:]) != shape:
        raise UserError(f"{path} has shape {array.shape}, but the model reads (rows, {', '.join(map(str, shape))}).")
    return finite_pieces(examples, path)


def table_vectors(table: Table, shape: list[int], others: Sequence[str]) -> Tensor:
    unused = table.find("label"), table.find("column 1", "Unnamed: 0")  # The second is an index with no name.
    names = [name for name in table.frame.columns if name not in unused]
    if len(names) != math.prod(shape):
        names = [name for name in names if name not in map(table.find, others)]
    if len(names) != math.prod(shape):
        raise UserError(
            f"{table.path} has {len(names)} columns of values, but the model reads {math.prod(shape)}. "
            "Only a column headed 'label', and those in --keep, are left out."
        )
    values = np.stack([table.numbers(name).to_numpy() for name in names], 1)
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0]
        raise UserError(f"{table.path}, row {table.frame.index[row]}, column {names[column]!r} has no value.")
    return torch.from_numpy(values.reshape(-1, *shape).astype(np.float32))
