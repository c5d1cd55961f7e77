"""A user's own table of numeric and categorical columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from distill.data.dataset import UNLABELED, Dataset, Tensors, standardised
from distill.data.labels import labels_for
from distill.data.labels.pieces import table_piece
from distill.data.splits import hold_out_share, strata_of
from distill.data.table_files import TableFiles, full_path
from distill.data.tables import Table, read_table
from distill.data.tables.features import Column, column_type, fitted, values_of, vectors
from distill.data.tables.names import folded
from distill.errors import UserError, require
from distill.seeding import permutation
from distill.wording import listed

ID = re.compile(r"(?i:(.*[ _.-])?(id|uuid)|idx|index|row|column 1|unnamed: 0)|.*[a-z]I[dD]")
SUMMARY = r"(?i)(grand )?(totals?|sum|mean|average):?"
FEWEST_TELLING_ROWS = 20  # With fewer, any column could look like an id or like the label.


class Rows(Tensors):
    """Copies are known by their cells, which stay the same when another file brings another scaling."""

    cells: Tensors

    def hashes(self) -> np.ndarray:
        return self.cells.hashes()


def load(
    train: str | Path | None,
    test: str | Path | None = None,
    unlabeled: str | Path | None = None,
    label_column: str = "label",
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    test_share: float = 0.2,
    split_seed: int = 0,
    task: str | None = None,
    answer_column: str | None = None,
) -> Dataset:
    """The inputs are `columns`, or by default all that can be, less those to `ignore`."""
    if train is None:
        raise UserError("dataset=table needs your table: add dataset.train=FILE.")
    require(columns is None or not ignore, "Give dataset.columns or dataset.ignore, not both.")
    files = TableFiles(
        train=full_path(train),
        test=full_path(test) if test else None,
        unlabeled=full_path(unlabeled) if unlabeled else None,
        label_column=label_column,
        answer_column=answer_column,
        test_share=test_share,
        split_seed=split_seed,
        task=task,
    )
    tables = {"train": examples_only(read_table(files.train, expect=[label_column, *(columns or ())]), files)}
    expect = list(tables["train"].frame)
    tables |= {role: read_table(path, expect=expect) for role, path in files.paths.items() if role != "train"}
    pieces = {role: table_piece(files, table, role, []) for role, table in tables.items()}
    collected = labels_for(files, lambda role: [pieces[role]])
    for role, piece in pieces.items():
        require(len(tables[role].frame) > 0, f"{files.paths[role]} has no rows.")
        collected.add(piece, role)
    classes, given, notes = collected.classes()

    chosen = input_columns(tables["train"], files, columns, ignore, categorical, notes)
    values = {column["name"]: all_values(column, tables) for column in chosen}
    hashed = [pd.util.hash_array(values[name].to_numpy()).view(np.int64) for name in sorted(values)]
    cells = Tensors(torch.from_numpy(np.column_stack(hashed)))
    extra = len(cells) - len(given)
    labels = torch.cat([torch.from_numpy(given), collected.task.no_labels(torch.from_numpy(given), extra)])
    strata, hashes = strata_of(collected.task, labels), cells.hashes()
    rows = np.flatnonzero(strata != UNLABELED)
    if files.test:
        test_rows = rows[rows >= len(tables["train"].frame)]
    else:
        order = rows[permutation(len(rows), split_seed, "test").numpy()]
        test_rows = hold_out_share(strata, hashes, order, test_share)
        notes.append(f"{len(test_rows):,} labelled rows were held out as every seed's test set.")
    require(len(test_rows) > 0, f"No labelled row of {files.test or files.train} can be held out for testing.")

    training = ~np.isin(hashes, hashes[test_rows])
    judged = rows[training[rows]]
    for name, own in values.items():
        notes += leak_notes(name, own.iloc[judged], strata[judged], named=columns is not None)
    chosen = [fitted(column, values[column["name"]][training]) for column in chosen]
    encoded = vectors(chosen, values)
    form = {"kind": "vector", "shape": [encoded.shape[1]], "columns": chosen, "label_column": label_column}
    inputs = Rows(encoded, form)
    inputs.cells = cells
    answers = [cell for piece in pieces.values() for cell in piece.answers]
    data = Dataset(
        files.name,
        inputs,
        labels,
        classes,
        torch.from_numpy(test_rows),
        notes=notes,
        task=collected.task,
        agreement=collected.agreement,
        answers=(lambda: answers) if answer_column else None,
    )
    return standardised(data)


def examples_only(table: Table, files: TableFiles) -> Table:
    """Without a row of units under the header or of totals at the end, which would pass for unlabelled examples."""
    frame, target = table.frame, table.find(files.label_column, files.answer_column or files.label_column)
    if target is None or len(frame) < 3:
        return table
    first, second, last = (frame.iloc[row] for row in (0, 1, -1))
    units = not first[target] and not first.str.match(r"-?\d").any() and second.str.match(r"-?\d").any()
    totals = not last[target] and last.str.fullmatch(SUMMARY).any()
    return replace(table, frame=frame.iloc[int(units) : len(frame) - int(totals)])


def input_columns(
    table: Table,
    files: TableFiles,
    named: Sequence[str] | None,
    ignore: Sequence[str],
    categorical: Sequence[str],
    notes: list[str],
) -> list[Column]:
    for option, names in {"columns": named or (), "ignore": ignore, "categorical": categorical}.items():
        for name in names:
            table.column(name, f"dataset.{option}")
    targets = {table.find(files.label_column), table.find(files.answer_column or files.label_column)}
    wanted, ignored, categories = ({table.find(name) for name in names} for names in (named or (), ignore, categorical))
    require(not targets & wanted, "dataset.columns must not name the labels or a teacher's answers.")
    chosen = []
    for name in sorted(table.frame, key=folded):  # The order of the file's columns changes no result.
        if name in wanted if named is not None else name not in targets | ignored:
            column = column_type(table, name, name in categories)
            if name not in wanted | categories and (reason := unusable(column, table.column(name))):
                notes.append(f"The column {name!r} was left out: {reason}.")
            else:
                chosen.append(column)
    require(bool(chosen), f"{table.path} has no column to learn from. {' '.join(notes)}")
    if unused := categories - {column["name"] for column in chosen}:
        raise UserError(f"dataset.categorical names {unused.pop()!r}, which is not an input.")
    for kind, plural in {"number": "numbers", "category": "categories"}.items():
        if names := [column["name"] for column in chosen if column["type"] == kind]:
            notes.append(f"Read as {plural}: {listed(names, 20)}.")
    return chosen


def unusable(column: Column, cells: pd.Series) -> str | None:
    if cells.nunique() < 2:
        return "it is the same in every row"
    filled = cells[cells != ""]
    varied = len(filled) >= FEWEST_TELLING_ROWS and filled.nunique() > len(filled) / 2
    if ID.fullmatch(column["name"]) and (varied or filled.is_unique):
        return "it is an id"
    if varied and column["type"] == "category":
        return "most of its values occur once, as ids, dates and texts do (for texts, use dataset=text_files)"
    if varied and filled.is_unique and filled.str.fullmatch(r"\d{1,15}").all():
        numbers = filled.astype(int)
        if numbers.max() - numbers.min() < 1.2 * len(numbers):
            return "it numbers the rows"
    return None


def all_values(column: Column, tables: dict[str, Table]) -> pd.Series:
    for table in tables.values():
        table.column(column["name"])  # A missing column gets its own message, without the advice below.
    try:
        return pd.concat([values_of(column, table) for table in tables.values()], ignore_index=True)
    except UserError as error:
        raise UserError(f"{error} Correct it, or name the column in dataset.categorical or dataset.ignore.") from error


def leak_notes(name: str, values: pd.Series, classes: np.ndarray, named: bool) -> list[str]:
    """A column that repeats the label is refused unless the user named it. One that all but gives it away is noted."""
    codes = pd.factorize(values, sort=True, use_na_sentinel=False)[0]
    shares = np.unique(classes, return_counts=True)[1] / len(classes)
    if len(classes) < max(FEWEST_TELLING_ROWS, 3 * len(shares)) or len(shares) < 2:
        return []
    # Neighbours in the column's order should often differ in class. Ties are shuffled, as the file may be sorted.
    in_order = classes[np.lexsort([permutation(len(codes), "leak").numpy(), codes])]
    changes = np.count_nonzero(np.diff(in_order)) - (len(shares) - 1)
    if changes > 0.05 * len(classes) * (1 - np.square(shares).sum()):
        return []
    if not named and changes == 0 and codes.max() + 1 == len(shares):
        raise UserError(
            f"The column {name!r} repeats the label under other names, so a model would only copy it. "
            "Add it to dataset.ignore or, if new rows will really have it, list it in dataset.columns."
        )
    return [f"The column {name!r} alone gives away almost every label. If new rows lack it, add it to dataset.ignore."]
