"""Which columns of a user's table hold the texts and the labels, where only one reading makes sense."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from distill.data.tables import read_chunks
from distill.data.tables.names import folded
from distill.errors import UserError

LABEL_NAMES = ("label", "labels", "target", "class")
# These are also the names of mere attributes, so they settle it only for a column that is still being filled in.
CATEGORY_NAMES = ("category", "intent", "topic", "sentiment", "tag", "tags")
TEXT_NAMES = ("text", "message", "sentence", "body", "review", "comment")
SAMPLE = 5000  # A column is judged by this many of its filled cells.
# Two letters that begin a word, or a character of the commonest scripts that have no spaces.
WORD = r"(?:^|\s)\pL\pL|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}"
NUMBER = r"[-+−]?[0-9.,]*[0-9](?:[eE][-+]?[0-9]+)?"


@dataclass
class Column:
    name: str
    filled: int = 0
    blank: int = 0
    sample: list[str] = field(default_factory=list)

    def add(self, cells: pd.Series) -> None:
        filled = cells[cells != ""]
        self.filled += len(filled)
        self.blank += len(cells) - len(filled)
        self.sample += filled[: SAMPLE - len(self.sample)].str[:300].tolist()

    @property
    def repeats(self) -> bool:
        return 2 * len(set(self.sample)) <= len(self.sample)

    @property
    def words(self) -> float:
        return pc.mean(pc.count_substring_regex(self.sample, WORD)).as_py() if self.sample else 0.0

    @property
    def numeric(self) -> bool:
        return bool(self.sample) and pd.Series(self.sample).str.fullmatch(NUMBER).mean() > 0.9


@dataclass(frozen=True)
class Columns:
    """`texts` is empty for a table of numbers and categories, and `label` is None if a teacher's column is all."""

    texts: list[str]
    label: Column | None
    rows: int

    def describe(self, path: Path) -> str:
        inputs = " and ".join(map(repr, self.texts)) or "the other columns"
        if self.label is None:
            return f"Learning from {inputs} in {path}: {self.rows:,} rows, with a teacher's answers and no labels."
        counts = f"{self.label.filled:,} labelled rows" + f" and {self.label.blank:,} unlabelled" * bool(
            self.label.blank
        )
        return f"Learning {self.label.name!r} from {inputs} in {path}: {counts}."


def find_columns(
    path: Path, texts: Sequence[str] | None, label: str | None, teacher: str | None = None, task: str | None = None
) -> Columns:
    """Those that are given are only looked up. With an empty list of `texts`, it is a table of values."""
    unlabelled = teacher is not None and label == "none"
    label = None if unlabelled else label
    given = [name for name in (*(texts or ()), label, teacher) if name is not None]
    if len({folded(name) for name in given}) < len(given):
        raise UserError("--text, --label and --teacher-column must name different columns.")
    columns: dict[str, Column] = {}
    rows = 0
    for table in read_chunks(path, expect=given or [*TEXT_NAMES, *LABEL_NAMES, *CATEGORY_NAMES]):
        spelled = {name: str(table.column(name).name) for name in given}
        rows += len(table.frame)
        for name, cells in table.frame.items():
            columns.setdefault(name, Column(name)).add(cells)
    if not rows:
        raise UserError(f"{path} has no rows.")

    free = [column for column in columns.values() if column.name not in spelled.values()]
    if label is None and not unlabelled and (named := with_names(free, LABEL_NAMES)):
        label = only(named, path, "labels", "--label").name
    blank = [one for one in free if not one.filled and set(folded(one.name).split()) & set(TEXT_NAMES)]
    free = [column for column in free if column.name != label and column.filled]
    found = [spelled[name] for name in texts] if texts is not None else text_columns(free, path)
    if texts is None and blank and not found:
        raise UserError(
            f"The column {blank[0].name!r} of {path} is blank. To learn from the others, add dataset=table."
        )
    if label is not None or unlabelled:
        target = None if label is None else columns[spelled.get(label, label)]
    else:
        target = label_column([column for column in free if column.name not in found], path, task, teacher is None)
    if target is not None and not target.filled:
        if teacher is None:
            raise UserError(
                f"The column {target.name!r} of {path} is blank. Label some rows, or name a column of another "
                "model's answers with --teacher-column."
            )
        target = None
    return Columns(found, target, rows)


def text_columns(columns: list[Column], path: Path) -> list[str]:
    if named := with_names(columns, ["text"]):
        return [named[0].name]
    varied = [column for column in columns if column.words >= 1 and not column.repeats]
    prose = [column for column in columns if column.words >= (6 if column.repeats else 2.5)]
    prose = prose or with_names(columns, TEXT_NAMES)
    measures = sum(column.numeric for column in columns)
    if not prose and measures > 1:
        return []
    if len(prose) == 1 and prose[0].words < 5 and measures > 2 and not with_names(prose, TEXT_NAMES):
        raise UserError(
            f"{path} has both short texts, in {prose[0].name!r}, and columns of numbers. Learn from the texts with "
            "--text COLUMN, or from the other columns with dataset=table."
        )
    return [only(prose or varied, path, "texts", "--text").name] if prose or varied else []


def label_column(columns: list[Column], path: Path, task: str | None, needed: bool) -> Column | None:
    """Beside a teacher's column there may be no labels, so only a column's name and its gaps can mark them."""
    if task == "regression":
        possible = [column for column in columns if column.numeric and not counts_rows(column)]
    else:
        possible = [column for column in columns if len(set(column.sample)) > 1 and column.repeats]
        possible += [column for column in with_names(columns, CATEGORY_NAMES) if column not in possible]
    marked = [column for column in with_names(possible, CATEGORY_NAMES) if column.blank]
    if not needed:
        unsure = with_names(possible, CATEGORY_NAMES) or [one for one in possible if one.blank > one.filled]
        if unsure and not marked:
            raise UserError(
                f"Does {unsure[0].name!r} of {path} hold your own labels? Add --label COLUMN or --label none."
            )
        return only(marked, path, "labels", "--label") if marked else None
    if not possible and not columns:
        raise UserError(f"{path} has no column of labels.")
    if not possible and len(columns) > 1:
        raise UserError(
            f"No column of {path} looks like labels. Choose among {alternatives(columns)} with --label COLUMN."
        )
    return only(marked or possible or columns, path, "labels", "--label")


def counts_rows(column: Column) -> bool:
    """Whether it is an id: whole numbers, all different, in rising order."""
    if not all(cell.isdecimal() for cell in column.sample):
        return False
    numbers = list(map(int, column.sample))
    return numbers == sorted(set(numbers))


def with_names(columns: list[Column], names: Sequence[str]) -> list[Column]:
    return [column for column in columns if folded(column.name) in names]


def only(columns: list[Column], path: Path, content: str, option: str) -> Column:
    if len(columns) > 1:
        raise UserError(f"The {content} of {path} could be in {alternatives(columns)}. Choose with {option} COLUMN.")
    return columns[0]


def alternatives(columns: list[Column]) -> str:
    *others, last = (repr(column.name[:40]) for column in columns[:20])
    return f"{', '.join(others)} or {last}" if others else last
