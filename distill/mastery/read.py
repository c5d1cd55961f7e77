"""Outcomes from a user's file: a table with a row per learner, or a log with a row per answer."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from distill.data.tables import Table, format_suffix
from distill.data.tables.cells import text_lines
from distill.data.tables.names import label_key, person_keys
from distill.errors import UserError
from distill.mastery.columns import (
    ANSWER,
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
from distill.mastery.net import MAX_CELLS
from distill.mastery.outcomes import MISSING, WELL, Log, Outcomes
from distill.mastery.repeats import join_repeats
from distill.mastery.spellings import BLANK, Decoder
from distill.mastery.times import time_ranks
from distill.wording import listed


def read_outcomes(
    path: Path | str, columns: Columns = USUAL, threshold: float | None = None, fitted: str | None = None
) -> Outcomes:
    """A table or a log. A `threshold` asks for the post's rule. `fitted` is the coding of a model's own data."""
    head, frames = open_table(Path(path), columns)
    if is_log(head, columns):
        return join_repeats(_log(head, frames, columns, fitted)).outcomes(threshold)
    learner, others, exercises = table_columns(head, columns)
    advice = f" Leave a column out with --ignore. If each row is one answer, give {LOG_OPTIONS}."
    decoder, ids, parts = Decoder(str(path), advice), [], []
    for frame in frames:
        parts.append(decoder.read(frame[exercises]))
        if decoder.counts.sum() > MAX_CELLS:
            raise UserError(f"{path} has over {MAX_CELLS:,} cells, which is the limit. Use a sample of the learners.")
        ids.append(frame[learner] if learner else frame.index.to_series())
    coding, meanings, notes = decoder.settle(columns.wrong, fitted, is_log=False)
    cells = np.concatenate([meanings[part] for part in parts])
    names = pd.concat(ids, ignore_index=True)
    if others:
        notes.append(f"Not read as exercises: {listed(others)}.")
    if learner:
        somebody = (names != "").to_numpy() | cells.any(axis=1)
        if not somebody.all():
            names, cells = names[somebody].reset_index(drop=True), cells[somebody]
        notes.append(f"The column {learner!r} names the learners.")
        if repeats := names.duplicated().sum():
            notes.append(f"Rows that repeat a learner's name ({repeats:,}) count as separate learners.")
    else:
        empty = _empty_rows(head.path, names.to_numpy())
        cells = np.insert(cells, np.searchsorted(names, empty), MISSING, axis=0)
        names = pd.Series(np.arange(1, len(cells) + 1))
        notes.append("No column names the learners, so they are numbered from 1.")
        if len(empty):
            notes.append(f"Rows of blank cells ({len(empty):,}) are learners with no answers.")
    return Outcomes(names.to_frame("learner"), exercises, cells, threshold, coding, notes)


def read_log(path: Path | str, columns: Columns = USUAL) -> Log:
    """The answers in order of time: by `columns.order`, or a column with a usual name, or else as in the file."""
    head, frames = open_table(Path(path), columns)
    order, answer = find_column(head, columns.order, ORDER), find_column(head, columns.answer, ANSWER)
    log = _log(head, frames, columns, None, order, None if answer == order else answer)
    log.notes.append(f"Answers are taken in the order of {repr(order) if order else 'the rows (see --order)'}.")
    return join_repeats(log)


def _empty_rows(path: Path, filled: np.ndarray) -> np.ndarray:
    """The rows of blank cells, which the reader drops. With no ids each is a learner, and keeps its place."""
    if format_suffix(path) not in (".csv", ".tsv", ".txt", ""):
        return np.setdiff1d(np.arange(filled[0], filled[-1]), filled)
    empty: list[int] = []
    for number, line in enumerate(text_lines(path), 1):
        if line.strip(',;|\t" \n'):
            empty = [] if number < filled[0] else empty  # Blank rows above the header are no learners.
        elif line.strip(" \n"):
            empty.append(number)
    return np.array(empty, int)


def _log(
    head: Table,
    frames: Iterator[pd.DataFrame],
    columns: Columns,
    fitted: str | None,
    order: str | None = None,
    answer: str | None = None,
) -> Log:
    learner, exercise, correct = log_columns(head, columns)
    decoder, learners, exercises = Decoder(str(head.path)), _Numbering(head.path), _Numbering(head.path)
    parts, stamps = [], []
    for frame in frames:
        answers = decoder.read(frame[[correct]])[:, 0]
        given = (answers != BLANK) | ("blank" in (columns.wrong, fitted))
        who, what = learners.number(frame[learner], given), exercises.number(frame[exercise], given)
        parts.append((who[given], what[given], answers[given]))
        if order or answer:
            stamps.append(frame.loc[given, [name for name in (order, answer) if name]])
    who, what, answers = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    coding, meanings, notes = decoder.settle(columns.wrong, fitted, is_log=True)
    notes.insert(
        0, f"Read as a log: the learner is column {learner!r}, the exercise {exercise!r}, and correct {correct!r}."
    )
    if missing := decoder.counts[meanings == MISSING].sum():
        notes.append(f"Rows with no outcome are left out: {missing:,}.")
    people, tasks = list(learners.numbers), list(exercises.numbers)
    who, people = _unite(who, people, person_keys(people), notes)
    what, tasks = _unite(what, tasks, [label_key(name) for name in tasks], notes)
    outcome = meanings[answers]
    moment = np.arange(len(who), dtype=np.int32)
    log = Log(pd.DataFrame({"learner": people}), tasks, who, what, outcome == WELL, moment, coding, notes)
    log = log.take(answered := outcome != MISSING)
    if stamps and answered.any():
        log = _in_order(log, replace(head, frame=pd.concat(stamps)[answered]), order, answer)
    if columns.only or columns.ignore:
        log = log.select(columns.choose(head, tasks))
        notes.append(f"Of {len(tasks):,} exercises, {len(log.exercises):,} are used: {listed(log.exercises)}.")
    return log


def _in_order(log: Log, stamps: Table, order: str | None, answer: str | None) -> Log:
    """Sort the answers. A learner's rows with the same time, or the same answer's id, get the same moment."""
    moment = time_ranks(stamps, order) if order else log.moment
    if answer:
        ids = stamps.column(answer)
        numbers = np.where(ids == "", -1 - np.arange(len(ids)), pd.factorize(ids)[0])
        moment = pd.Series(moment).groupby([log.learner, numbers], sort=False).transform("min").to_numpy()
    pairs = np.sort(moment.astype(np.int64) * len(log.learners) + log.learner)
    if shared := np.count_nonzero(pairs[1:] == pairs[:-1]):
        names = " or ".join(repr(name) for name in (answer, order) if name)
        log.notes.append(f"Rows with an earlier row's learner and {names} are never predicted from it: {shared:,}.")
    return replace(log, moment=moment).take(np.argsort(moment, kind="stable"))


def _unite(numbers: np.ndarray, names: list[str], keys: list[str], notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Make one of the names that share a key, under its first spelling."""
    united = pd.factorize(np.array(keys, object))[0].astype(np.int32)
    first = np.unique(united, return_index=True)[1]
    if len(first) < len(names):
        pairs = [f"{names[at]!r} as {names[first[united[at]]]!r}" for at in np.setdiff1d(range(len(names)), first)]
        notes.append(f"Other spellings are read as the first: {listed(pairs, 3)}.")
    return united[numbers], [names[at] for at in first]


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
            raise UserError(
                f"{self.path}, row {row}: it has an answer, but its column {column.name!r} is blank. "
                "Fill it in or delete the row."
            )
        return numbers
