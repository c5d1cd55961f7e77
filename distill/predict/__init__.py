"""Labelling new examples with a saved model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from distill.data.tables.names import folded
from distill.data.tables.write import write_csv
from distill.errors import UserError
from distill.models.saved import SavedModel, load_model
from distill.outputs import output_files
from distill.predict.sources import FILE, Source


def predict(
    model: str | Path,
    source: str | Path,
    out: str | Path,
    *,
    text_column: str | Sequence[str] = (),
    keep: Sequence[str] = (),
    top: int | None = None,
    device: str = "auto",
    allow: Sequence[str] = (),
) -> int:
    """Write a CSV row for each example in `source`, in order, and return their number. `model` is a model's folder."""
    source, out = Path(source), Path(out)
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise UserError(f"The predictions are a CSV file, so {out} must be a file's name that ends in .csv.")
    with output_files("predict", out, inputs=[source]):
        saved = load_model(model, allow)
        return write_csv(out, predictions(saved, source, text_column=text_column, keep=keep, top=top, device=device))


def predictions(
    model: SavedModel,
    source: str | Path,
    *,
    text_column: str | Sequence[str] = (),
    keep: Sequence[str] = (),
    top: int | None = None,
    device: str = "auto",
) -> Iterator[pd.DataFrame]:
    """Frames with the kept columns, or `file` for image files, then `prediction` and the probabilities."""
    if top is not None and model.task.name == "regression":
        raise UserError("--top ranks classes, and this model predicts a number.")
    if top is not None and top < 1:
        raise UserError(f"--top {top} must be at least 1.")
    texts = [text_column] if isinstance(text_column, str) else text_column
    for piece in Source(Path(source), texts, dict.fromkeys(keep, "--keep COLUMN")).pieces(model, device):
        kept = dict.fromkeys(map(piece.table.find, [FILE] if model.form["kind"] == "image" else keep))
        frame = piece.table.frame[[name for name in kept if name]].reset_index(drop=True)
        found = probabilities(model, piece.outputs, top)
        labels = model.labels(piece.outputs)
        found.insert(0, "prediction", list(map(";".join, labels)) if model.task.name == "multilabel" else labels)
        if taken := set(map(folded, frame.columns)) & set(map(folded, found.columns)):
            raise UserError(f"--keep cannot keep {taken.pop()!r}, as the output has its own. Rename that column.")
        yield pd.concat([frame, found], axis=1)


def probabilities(model: SavedModel, outputs: Tensor, top: int | None) -> pd.DataFrame:
    if model.task.name == "regression":
        return pd.DataFrame(index=range(len(outputs)))
    every = model.task.probabilities(outputs)
    if top is None:
        return pd.DataFrame(every.numpy(), columns=[f"p_{name}" for name in model.classes])
    best = model.calibration.for_decisions(outputs).topk(min(top, len(model.classes))).indices
    names, chances = np.array(model.classes, object)[best.numpy()], every.gather(1, best).numpy()
    columns: dict[str, np.ndarray] = {}
    for rank in range(best.shape[1]):
        columns |= {f"top_{rank + 1}": names[:, rank], f"p_top_{rank + 1}": chances[:, rank]}
    return pd.DataFrame(columns)
