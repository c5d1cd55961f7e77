"""Labelling new examples with a saved model, a piece of the input at a time."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from distill.data.array_files import finite_pieces, read_array, slices
from distill.data.dataset import Inputs, Tensors
from distill.data.tables import Table, features, read_chunks
from distill.data.tables.write import write_csv
from distill.data.text.sources import read_texts
from distill.data.tokens import encoder
from distill.devices import resolve_device
from distill.errors import UserError
from distill.models.inference import logits
from distill.models.saved import SavedModel, load_model
from distill.outputs import output_files


def predict(
    model: str | Path,
    source: str | Path,
    out: str | Path,
    *,
    text_column: str = "text",
    device: str = "auto",
    allow: Sequence[str] = (),
) -> int:
    """Write a CSV row for each example in `source`, in order, and return their number. `model` is a model's folder."""
    source, out = Path(source), Path(out)
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise UserError(f"The predictions are a CSV file, so {out} must be a file's name that ends in .csv.")
    rows = 0

    def counted(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        nonlocal rows
        for frame in frames:
            rows += len(frame)
            yield frame

    with output_files("predict", out, inputs=[source]):
        saved = load_model(model, allow)
        write_csv(out, counted(predictions(saved, source, text_column=text_column, device=device)))
    return rows


def predictions(
    model: SavedModel, source: str | Path, *, text_column: str = "text", device: str = "auto"
) -> Iterator[pd.DataFrame]:
    """Frames with `prediction` and `p_<class>` for each class, after `file` for image files."""
    place = resolve_device(device)
    module = model.module.to(place)
    classes = np.array(model.classes, object)
    empty = True
    for inputs, files in pieces(model, Path(source), text_column):
        inputs = inputs.to(place)
        for rows in slices(len(inputs), classes.shape):  # with many classes, the output outgrows the input
            scores = logits(module, inputs, torch.arange(len(inputs))[rows]).float().cpu()
            if not scores.isfinite().all():
                raise UserError(f"The model's outputs for {source} are not finite: it diverged, or values are huge.")
            frame = pd.DataFrame(scores.softmax(1).numpy(), columns=[f"p_{name}" for name in model.classes])
            frame.insert(0, "prediction", classes[scores.argmax(1).numpy()])
            if files:
                frame.insert(0, "file", files[rows])
            empty = False
            yield frame
    if empty:
        raise UserError(f"{source} has no rows to label.")


def pieces(model: SavedModel, source: Path, text_column: str) -> Iterator[tuple[Inputs, list[str]]]:
    """The examples in the model's form, and the names of their files if each has its own."""
    form = model.form
    if form["kind"] == "image":
        from distill.data.images.pixels import image_pieces

        yield from image_pieces(source, form)
    elif form["kind"] == "text":
        module: Any = model.module
        encode = module.encode if hasattr(module, "own_inputs") else encoder(form)
        for texts in read_texts(source, text_column, "--text-column NAME"):
            if texts:
                yield encode(texts), []
    elif "columns" in form:
        for table in read_chunks(source, expect=[column["name"] for column in form["columns"]]):
            yield features.encode(form, table), []
    else:
        read = array_vectors if source.suffix.lower() == ".npy" else table_vectors
        for values in read(source, form["shape"]):
            yield Tensors(torch.from_numpy(values.astype(np.float32)), form), []


def array_vectors(path: Path, shape: list[int]) -> Iterator[np.ndarray]:
    array = read_array(path)
    examples = array[None] if list(array.shape) == shape else array
    if list(examples.shape[1:]) != shape:
        raise UserError(f"{path} has shape {array.shape}, but the model reads (rows, {', '.join(map(str, shape))}).")
    return finite_pieces(examples, path)


def table_vectors(path: Path, shape: list[int]) -> Iterator[np.ndarray]:
    for table in read_chunks(path, header=None, expect=["label"]):
        names = value_columns(table, math.prod(shape))
        values = np.stack([table.numbers(name).to_numpy() for name in names], 1)
        if np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values))[0]
            raise UserError(f"{path}, row {table.frame.index[row]}, column {names[column]!r} has no value.")
        yield values.reshape(-1, *shape)


def value_columns(table: Table, width: int) -> list[str]:
    unused = table.find("label"), table.find("column 1", "Unnamed: 0")  # the second is an index with no name
    names = [name for name in table.frame.columns if name not in unused]
    if len(names) != width:
        raise UserError(
            f"{table.path} has {len(names)} columns of values, but the model reads {width}. "
            "Only a column headed 'label' is left out."
        )
    return names
