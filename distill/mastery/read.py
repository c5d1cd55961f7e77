"""Outcomes from a user's file: a table with a row per learner, or a log with a row per answer."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from distill.data.table_cells import open_text
from distill.data.tables import Table, format_suffix
from distill.errors import UserError
from distill.mastery.columns import (
    LOG_OPTIONS,
    ORDER,
    USUAL,
    Columns,
    find_column,
    is_log,
    log_columns,
    open_table,
    table_columns,
)
from distill.mastery.net import listed
from distill.mastery.outcomes import MISSING, THRESHOLD, WELL, Log, Outcomes
from distill.mastery.spellings import BLANK, Decoder, meanings

CODED_1_2 = "The outcomes are coded 1/2: 2 is read as right or well, and 1 as wrong or poorly."


def read_outcomes(
    path: Path | str, columns: Columns = USUAL, threshold: float = THRESHOLD, one_is_well: bool = True
) -> Outcomes:
    """A table, or a log turned into "did well" at `threshold`. `one_is_well` settles a file that has only 1s."""
    head, frames = open_table(Path(path), columns)
    if is_log(head, columns):
        return _log(head, frames, columns, one_is_well).outcomes(threshold)
    learner, others, exercises = table_columns(head, columns)
    advice = f" Leave a column out with --ignore. If each row is one answer, give {LOG_OPTIONS}."
    decoder, ids, parts = Decoder(str(path), advice), [], []
    for frame in frames:
        parts.append(decoder.read(frame[exercises]))
        ids.append(frame[learner] if learner else frame.index.to_series())
    one_is_well = decoder.one_is_well(one_is_well)
    cells = np.concatenate([meanings(one_is_well)[part] for part in parts])
    names, notes = pd.concat(ids, ignore_index=True), [] if one_is_well else [CODED_1_2]
    if learner:
        notes.append(f"The column {learner!r} names the learners.")
        if others:
            notes.append(f"Not read as exercises: {listed(others)}.")
        if repeats := names.duplicated().sum():
            notes.append(f"Rows that repeat a learner's name ({repeats:,}) count as separate learners.")
    else:
        empty = _empty_rows(head.path, names.to_numpy())
        cells = np.insert(cells, np.searchsorted(names, empty), MISSING, axis=0)
        names = pd.Series(np.arange(1, len(cells) + 1))
        notes.append("No column names the learners, so they are numbered from 1.")
        if len(empty):
            notes.append(f"Rows of blank cells ({len(empty):,}) are learners with no answers.")
    return Outcomes(names.to_frame("learner"), exercises, cells, threshold, one_is_well, notes)


def read_log(path: Path | str, columns: Columns = USUAL, order: str | None = None) -> Log:
    """The answers in order of time: by the column `order`, or one with a usual name, or else as in the file."""
    head, frames = open_table(Path(path), columns, order)
    return _log(head, frames, columns, True, find_column(head, order, ORDER))


def _empty_rows(path: Path, filled: np.ndarray) -> np.ndarray:
    """The rows of blank cells, which the reader drops. With no ids each is a learner, and keeps its place."""
    if format_suffix(path) not in (".csv", ".tsv", ".txt", ""):
        return np.setdiff1d(np.arange(filled[0], filled[-1]), filled)
    empty: list[int] = []
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.strip(',;|\t" \n'):
                empty = [] if number < filled[0] else empty  # those were above the header
            elif line.strip(" \n"):
                empty.append(number)
    return np.array(empty, int)


def _log(
    head: Table, frames: Iterator[pd.DataFrame], columns: Columns, one_is_well: bool, order: str | None = None
) -> Log:
    learner, exercise, correct = log_columns(head, columns)
    decoder, learners, exercises = Decoder(str(head.path)), _Numbering(head.path), _Numbering(head.path)
    parts, times = [], []
    for frame in frames:
        answers = decoder.read(frame[[correct]])[:, 0]
        given = answers != BLANK
        who, what = learners.number(frame[learner], given), exercises.number(frame[exercise], given)
        parts.append((who[given], what[given], answers[given]))
        if order:
            times.append(frame[order][given])
    who, what, answers = map(np.concatenate, zip(*parts, strict=True))
    one_is_well = decoder.one_is_well(one_is_well)
    notes = [f"Read as a log: the learner is column {learner!r}, the exercise {exercise!r}, and correct {correct!r}."]
    notes += [] if one_is_well else [CODED_1_2]
    if decoder.counts[BLANK]:
        notes.append(f"Rows with no outcome are left out: {decoder.counts[BLANK]:,}.")
    names = pd.DataFrame({"learner": list(learners.numbers)})
    log = Log(names, list(exercises.numbers), who, what, meanings(one_is_well)[answers] == WELL, one_is_well, notes)
    if order:
        notes.append(f"Answers are taken in the order of {order!r}.")
        return log.take(_in_time(replace(head, frame=pd.concat(times).to_frame()), order))
    return log


class _Numbering:
    """Numbers names in order of first appearance, across chunks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.numbers: dict[str, int] = {}

    def number(self, column: pd.Series, needed: np.ndarray) -> np.ndarray:
        positions, names = pd.factorize(column)
        found = [self.numbers.setdefault(name, len(self.numbers)) if name else -1 for name in names.tolist()]
        numbers = np.array(found, np.int32)[positions]
        for row in column.index[needed & (numbers < 0)][:1]:
            raise UserError(f"{self.path}, row {row}: it has an answer, but its column {column.name!r} is blank.")
        return numbers


def _in_time(table: Table, name: str) -> np.ndarray:
    column = table.column(name)
    dates = column.str.match(r"\d{4}-\d\d-\d\d|.*[/:]").mean() > 0.5
    times = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce") if dates else table.numbers(name)
    for row, text in column[times.isna()].head(1).items():
        raise UserError(
            f"{table.path}, row {row}, column {name!r}: {text!r} gives no order. "
            "Use numbers, or dates as 2024-03-31 14:05."
        )
    return times.argsort(kind="stable").to_numpy()
