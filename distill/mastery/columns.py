"""Which columns of a user's file hold the learners, the exercises and the outcomes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import accumulate, chain
from pathlib import Path

import numpy as np
import pandas as pd

from distill.data.tables import Table, read_chunks
from distill.data.tables.names import label_key
from distill.errors import UserError
from distill.mastery.spellings import BLANK, MINUS_ONE, OTHER, TWO, ZERO, code, codes
from distill.wording import listed

# Usual names of columns, most telling first, compared without case, spaces or punctuation.
PEOPLE = ["learner", "student", "user", "pupil", "participant", "person", "respondent", "examinee"]
TASKS = ["exercise", "skill", "item", "question", "problem"]
LEARNER = [*(name + end for end in ("", "id", "name", "number") for name in PEOPLE), "id", "name", "email"]
LEARNER += ["fullname", "lastname", "surname", "firstname"]
EXERCISE = [name + end for name in TASKS for end in ("", "id", "name")]
CORRECT = ["correct", "iscorrect", "answeredcorrectly", "outcome", "result", "score"]
ORDER = ["orderid", "order", "timestamp", "datetime", "answeredat", "submittedat", "createdat", "starttime", "date"]

ANSWER = [name + "id" for name in ("answer", "response", "problemlog", "log", "interaction", "transaction", "order")]

MAX_ROWS = 20_000_000

LOG_OPTIONS = "--learner, --exercise and --correct (names, or numbers from 1)"


@dataclass(frozen=True)
class Columns:
    """Columns by name, or by number from 1. One that is left out is looked for under its usual names."""

    learner: str | None = None
    exercise: str | None = None
    correct: str | None = None
    ignore: Sequence[str] = ()  # exercises, or a table's other columns; * stands for any text
    only: Sequence[str] = ()  # the exercises of the topic, likewise
    wrong: str | None = None  # the mark for a wrong answer, where the file does not make it plain
    order: str | None = None  # when an answer was given
    answer: str | None = None  # an answer's id, which its rows share

    def choose(self, head: Table, names: list[str], numbered: bool = False) -> list[str]:
        """The names that `only` and `ignore` keep. If `numbered`, a number may give a column's position."""
        keys = {name: label_key(name) for name in names}

        def matching(patterns: Sequence[str]) -> set[str]:
            found: set[str] = set()
            for pattern in patterns:
                wanted = re.sub(r"[\[?]", r"[\g<0>]", label_key(pattern))
                if matches := [name for name in names if fnmatchcase(keys[name], wanted)]:
                    found.update(matches)
                elif numbered and pattern.isdecimal():
                    found.add(str(find_column(head, pattern)))
                else:
                    raise UserError(f"{head.path} has no exercise like {pattern!r}. It has: {listed(names, 30)}.")
            return found

        kept = (matching(self.only) if self.only else set(names)) - matching(self.ignore)
        return [name for name in names if name in kept]


USUAL = Columns()


def open_table(path: Path, columns: Columns) -> tuple[Table, Iterator[pd.DataFrame]]:
    """The file's first rows, to choose columns by, and all of its rows in chunks."""
    if path.is_file() and path.stat().st_size > 2 * MAX_ROWS and path.suffix.lower() in (".csv", ".tsv", ".txt"):
        with path.open("rb") as file:  # Counting lines is a hundred times quicker than reading them.
            for lines in accumulate(block.count(b"\n") for block in iter(lambda: file.read(2**24), b"")):
                _check_size(path, lines - 1)
    named = [
        name for name in (columns.learner, columns.exercise, columns.correct, columns.order, columns.answer) if name
    ]
    expect = [name for name in named if not name.isdecimal()]
    chunks = read_chunks(path, header=True if expect else None, expect=expect)
    head = next(chunks)
    if not columns.correct and _starts_with_numbered_exercises(head.frame):
        chunks = read_chunks(path, header=True)
        head = next(chunks)
    if head.frame.empty:
        raise UserError(f"{path} has no rows of outcomes.")

    def frames() -> Iterator[pd.DataFrame]:
        rows = 0
        for chunk in chain([head], chunks):
            _check_size(path, rows := rows + len(chunk.frame))
            yield chunk.frame

    return head, frames()


def _check_size(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise UserError(f"{path} has over {MAX_ROWS:,} rows, which is the limit. Use a sample of the learners.")


def _starts_with_numbered_exercises(frame: pd.DataFrame) -> bool:
    """Whether a header such as 101, 102, 103 was taken for data."""
    if frame.empty or list(frame.columns) != [str(at + 1) for at in range(frame.shape[1])]:
        return False
    row = frame.iloc[0].tolist()
    numbered = all(re.fullmatch(r"[\d.]+", cell) for cell in row[1:]) and len(set(row)) == len(row)
    return numbered and (OTHER in map(code, row[1:]) or {ZERO, TWO} <= set(map(code, row)))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def find_column(head: Table, given: str | None, usual: Sequence[str] = ()) -> str | None:
    names = list(head.frame.columns)
    if given is None:
        plain = {_plain(name): name for name in reversed(names)}
        return next((plain[name] for name in usual if name in plain), None)
    if not head.find(given) and given.isdecimal() and 1 <= int(given) <= len(names):
        return names[int(given) - 1]
    return str(head.column(given).name)


def is_log(head: Table, columns: Columns) -> bool:
    usual = find_column(head, None, EXERCISE) and find_column(head, None, CORRECT)
    return bool(columns.exercise or columns.correct or usual)


def table_columns(head: Table, columns: Columns) -> tuple[str | None, list[str], list[str]]:
    """The column that names the learners, any others that describe them, and the exercises."""
    names = replace(columns, only=()).choose(head, list(head.frame.columns), numbered=True)
    learner = find_column(head, columns.learner, LEARNER)
    if learner is None and names and _holds_ids(head.frame[names[0]]):
        learner = names[0]
    names = [name for name in names if name != learner]
    if columns.only:
        topic = set(replace(columns, ignore=()).choose(head, list(head.frame.columns), numbered=True))
        names = [name for name in names if name in topic]
    others = {name for name in names if _plain(name) in LEARNER}
    remarks = {name for name in names if _holds_remarks(head.frame[name])}
    if len(set(names) - others - remarks) >= 3:  # Otherwise they are likely outcomes in unknown words.
        others |= remarks
    if not (exercises := [name for name in names if name not in others]):
        raise UserError(f"{head.path} has no columns of outcomes.")
    return learner, [name for name in names if name in others], exercises


def _holds_remarks(column: pd.Series) -> bool:
    """Words, and not one outcome."""
    kinds = codes(column)
    words = column[kinds == OTHER]
    return bool(
        np.isin(kinds, [BLANK, MINUS_ONE, OTHER]).all() and len(words) and any(map(str.isalpha, "".join(words[:100])))
    )


def _holds_ids(column: pd.Series) -> bool:
    """Ids count the rows, or are distinct and mostly not outcomes. An exercise with a typo is neither."""
    unlike = np.count_nonzero(codes(column) == OTHER)
    counting = unlike and any(column.tolist() == [str(at + start) for at in range(len(column))] for start in (0, 1))
    return bool(counting or (column.nunique() > 0.9 * len(column) and unlike > (len(column) - 1) // 2))


def log_columns(head: Table, columns: Columns) -> list[str]:
    roles = {"learner": LEARNER, "exercise": EXERCISE, "correct": CORRECT}
    chosen = [find_column(head, getattr(columns, role), usual) for role, usual in roles.items()]
    if len({name for name in chosen if name}) < 3:
        shown = [f"{name} (such as {cell[:30]!r})" for name, cell in head.frame.iloc[0].items()]
        raise UserError(
            f"A log needs three different columns: give {LOG_OPTIONS}. {head.path} has: {listed(shown, 12)}."
        )
    return list(map(str, chosen))
