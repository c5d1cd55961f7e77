"""A saved model against labelled examples. Rows come in pieces, and only a few numbers of each are kept."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from distill.data.dataset import PAIR_SEPARATOR
from distill.data.labels.other_tasks import names_in
from distill.data.tables import Table
from distill.data.tables.names import class_key
from distill.errors import UserError
from distill.models.saved import SavedModel
from distill.predict.sources import FILE, Source
from distill.tasks.metrics import default_metrics, find_metric
from distill.wording import listed_cells

MISTAKES = 30
LONGEST_EXAMPLE = 300  # characters


@dataclass
class Evaluation:
    model: SavedModel
    rows: int = 0
    unlabelled: int = 0
    empty: int = 0  # labelled rows without a text
    # For each metric, what `Metric.per_example` gave for each piece of the file.
    parts: dict[str, list[tuple[np.ndarray, ...]]] = field(default_factory=lambda: defaultdict(list))
    # Each predicted label's class, its probability and whether it is right. A multi-label row has any number of them.
    picks: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)
    sizes: Counter[int] = field(default_factory=Counter)  # The rows that have each class.
    confusions: Counter[tuple[int, int]] = field(default_factory=Counter)  # The mistakes for each label and prediction.
    # The worst mistakes, each as its probability or error, row, example, label and prediction.
    mistakes: list[tuple[float, int, str, Any, Any]] = field(default_factory=list)

    def add(self, outputs: Tensor, labels: Tensor, numbers: Sequence[int], examples: Sequence[str]) -> None:
        """`outputs` are calibrated. `numbers` and `examples` name the rows in the list of mistakes."""
        model, task = self.model, self.model.task
        decisive = model.calibration.for_decisions(outputs)
        self.rows += len(labels)
        for name in default_metrics(task.name):
            metric = find_metric(name, task.name)
            scored = outputs if metric.needs_logits else decisive
            self.parts[name].append(metric.per_example(scored.numpy(), labels.numpy()))
        if task.name == "regression":
            badness = (outputs.ravel() - labels.ravel()).abs()
        else:
            badness = self.add_picks(task.probabilities(outputs), task.predictions(decisive), labels)
        worst = badness.argsort(descending=True, stable=True)[: min(MISTAKES, int((badness > 0).sum()))]
        found = zip(worst.tolist(), model.names(labels[worst]), model.labels(outputs[worst]), strict=True)
        for at, label, prediction in found:
            self.mistakes.append((float(badness[at]), numbers[at], examples[at][:LONGEST_EXAMPLE], label, prediction))
        self.mistakes = sorted(self.mistakes, key=lambda mistake: -mistake[0])[:MISTAKES]

    def add_picks(self, probabilities: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
        """Returns the highest probability of a wrong label in each row, or 0."""
        if labels.ndim == 1:
            rows, classes, right = torch.arange(len(labels)), predicted, predicted == labels
            self.sizes.update(labels.tolist())
            self.confusions.update(zip(labels[~right].tolist(), predicted[~right].tolist(), strict=True))
        else:
            rows, classes = predicted.nonzero(as_tuple=True)
            right = labels[rows, classes] > 0
            self.sizes.update(labels.nonzero()[:, 1].tolist())
        confidence = probabilities[rows, classes]
        self.picks.append((classes.numpy(), confidence.numpy(), right.numpy()))
        return torch.zeros(len(labels)).scatter_reduce(0, rows, confidence * ~right, "amax")

    def metrics(self, precision: float | None = None) -> dict[str, Any]:
        found: dict[str, Any] = {"rows": self.rows}
        for name, parts in self.parts.items():
            found[name] = float(find_metric(name, self.model.task.name).total(*joined(parts)))
        if precision is not None:
            _, confidence, right = joined(self.picks)
            found |= {"precision": precision, **threshold_for(precision, confidence, right)}
        return found

    def classes(self) -> pd.DataFrame:
        """A share of nothing, such as the precision of a class that is never predicted, is left blank."""
        names = self.model.classes
        picked, _, right = joined(self.picks)
        rows = pd.Series([self.sizes[at] for at in range(len(names))])
        predicted, hits = (pd.Series(np.bincount(part, minlength=len(names))) for part in (picked, picked[right]))
        shares = {"precision": hits / predicted, "recall": hits / rows, "f1": 2 * hits / (rows + predicted)}
        return pd.DataFrame({"class": names, **shares, "support": rows, "predicted": predicted})


def joined(parts: Sequence[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def threshold_for(precision: float, confidence: np.ndarray, right: np.ndarray) -> dict[str, float | None]:
    """The lowest threshold at or above which the predictions have this precision, and their share of all."""
    order = np.argsort(-confidence, kind="stable")
    confidence, kept = confidence[order], np.arange(1, len(order) + 1)
    # A threshold cannot part equal probabilities.
    enough = np.flatnonzero((right[order].cumsum() / kept >= precision) & (np.diff(confidence, append=-1) != 0))
    if not len(enough):
        return {"threshold": None, "coverage": 0.0}
    # These are the digits that `predict` writes, so the rule holds for its file too.
    return {"threshold": float(str(confidence[enough[-1]])), "coverage": float(kept[enough[-1]] / len(order))}


def evaluate(
    model: SavedModel, path: Path, texts: Sequence[str] = (), label: str | None = None, device: str = "auto"
) -> Evaluation:
    """Rows with a blank label are only counted. An image's label is the folder that it is in."""
    is_image = model.form["kind"] == "image"
    if is_image and (label or not path.is_dir()):
        raise UserError("This model reads images: give a folder with a folder for each class, and no --label-column.")
    column = label or model.form.get("label_column") or "label"
    source = Source(path, texts, {} if is_image else {column: "--label-column NAME"})
    evaluation = Evaluation(model)
    for piece in source.pieces(model, device):
        table = piece.table
        if is_image:
            folders = [parts[0] if parts[1:] else "" for parts in (PurePosixPath(f).parts for f in table.column(FILE))]
            table = Table(path, table.frame.assign(**{column: folders}))
        labels = read_labels(table, column, model)
        known = model.task.is_labelled(labels)
        evaluation.unlabelled += int((~known).sum())
        if known.any():
            table = Table(path, table.frame[known.numpy()])
            examples = list(shown(source, table, model))
            evaluation.add(piece.outputs[known], labels[known], table.frame.index, examples)
            evaluation.empty += examples.count("") * (model.form["kind"] == "text")
    if not evaluation.rows:
        raise UserError(f"{path} has no labelled rows. To label it, use distill predict.")
    if evaluation.empty == evaluation.rows:
        raise UserError(f"The labelled rows of {path} have no texts.")
    return evaluation


def read_labels(table: Table, column: str, model: SavedModel) -> Tensor:
    task = model.task
    if task.name == "regression":
        return torch.tensor(table.numbers(column).to_numpy(), dtype=torch.float64)[:, None]
    cells, numbers = table.column(column), {class_key(name): at for at, name in enumerate(model.classes)}
    numbers |= {name: at for at, name in enumerate(model.classes)}

    def number(name: str, cell: str) -> int:
        if (found := numbers.get(name, numbers.get(class_key(name)))) is None:
            raise UserError(
                f"{table.path}, row {(cells == cell).idxmax()}: the label {name[:40]!r} is not one of the model's "
                f"classes ({listed_cells(model.classes)}). Correct it, or leave it blank to skip the row."
            )
        return found

    codes, distinct = cells.factorize()
    if task.name == "classification":
        return torch.tensor([number(cell, cell) if cell else task.missing for cell in distinct])[codes]
    labels = torch.zeros(len(distinct), len(model.classes))
    names = names_in(set(distinct) - set(numbers))
    for row, cell in zip(labels, distinct, strict=True):
        row[[number(name, cell) for name in names.get(cell, [cell]) if name]] = 1
        if not cell:
            row.fill_(task.missing)
    return labels[codes]


def shown(source: Source, table: Table, model: SavedModel) -> Iterator[str]:
    if model.form["kind"] == "text":
        return (text.replace(PAIR_SEPARATOR, " | ") for text in source.texts_in(table, model))
    return iter(table.column(FILE) if model.form["kind"] == "image" else [""] * len(table.frame))
