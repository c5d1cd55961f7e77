"""The one table reader: any file that a user keeps a table in, as a frame of strings."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distill.data.tables.cells import LONGEST_CELL, TEXT, rows_equal, too_long
from distill.data.tables.delimited import read_delimited
from distill.data.tables.names import MISSING, folded
from distill.data.tables.typed import cell_text, read_json_lines, read_parquet, read_workbook
from distill.data.tables.write import as_meant
from distill.errors import UserError
from distill.wording import listed_cells

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
PLAIN_DIGITS = str.maketrans("−－．０１２３４５６７８９", "--.0123456789")
THOUSANDS_SPACE = "[ \u00a0\u202f'’]"
SPACED = rf"[-+]?[0-9]{{1,3}}(?:{THOUSANDS_SPACE}[0-9]{{3}})+(?:[.,][0-9]+)?"
MEANT_AS_NUMBER = rf"[-+−]?[$€£]?[.,]?\d(?:[\d.,]|{THOUSANDS_SPACE})*(e[-+]?\d+)?([%€]|\s[a-z]+)?"


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    frame: pd.DataFrame  # Strings without outer spaces, "" for blank. The index is the row's number in the file.
    decimal_comma: bool = False  # The file's delimiter says that 1,234 is less than 2.

    def find(self, *names: str) -> str | None:
        """The file's own spelling of the first of these columns that it has, in any letter case."""
        return next((self._spellings[name] for name in map(folded, names) if name in self._spellings), None)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {folded(column): column for column in self.frame.columns}

    def column(self, name: str, option: str = "") -> pd.Series:
        """`option` is how a user would name another column."""
        if (found := self.find(name)) is None:
            advice = f" The first row must name the columns; choose one with {option}." if option else ""
            raise UserError(
                f"{self.path} has no column {name!r}. Its columns are {listed_cells(self.frame, 20)}.{advice}"
            )
        return self.frame[found]

    def holds_numbers(self, name: str) -> bool:
        """Mostly numbers means numbers: a typo among ages must be reported, not turn each age into a category."""
        cells = self.column(name).str.lower()
        cells = cells[~cells.isin(set(MISSING) - {"none"})]
        return cells.empty or cells.str.fullmatch(MEANT_AS_NUMBER).mean() > 0.5

    def numbers(self, name: str) -> pd.Series:
        """A column as floats, NaN where blank or NA."""
        cells = self.column(name)
        try:
            values = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            text = cells.mask(cells.str.lower().isin(MISSING)).str.translate(PLAIN_DIGITS)
            text = text.mask(text.str.fullmatch(SPACED), text.str.replace(THOUSANDS_SPACE, "", regex=True))
            text = self._with_decimal_points(text)
            self._refuse(cells, text.notna() & ~text.str.fullmatch(NUMBER), "is not a number")
            values = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
        self._refuse(cells, np.isinf(values), "is not a finite number")
        return pd.Series(values, cells.index, name=cells.name, copy=True)

    def _with_decimal_points(self, text: pd.Series) -> pd.Series:
        """Settle what commas mean. 1,234 alone could be either number; its column or its file must tell."""
        if not text.str.contains(",", regex=False).any():
            return text
        grouped = r"[-+]?[1-9][0-9]{{0,2}}(?:[{0}][0-9]{{3}})+(?:[{1}][0-9]*)?"
        by_commas, by_points = (text.str.fullmatch(grouped.format(*marks)) for marks in (",.", ".,"))
        unclear = text.str.fullmatch(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
        has_comma, has_point = (text.str.contains(mark, regex=False) & ~unclear for mark in ",.")
        comma_is_decimal = (has_comma & ~by_commas).any() or (has_point & by_points).any()
        point_is_decimal = (has_point & ~by_points).any() or (has_comma & by_commas).any()
        if not comma_is_decimal and not point_is_decimal:
            comma_is_decimal = self.decimal_comma
        if comma_is_decimal == point_is_decimal:
            self._refuse(text, unclear, "could have decimals or thousands. Save it with no thousands separator")
        text = text.mask(by_commas & ~(unclear & comma_is_decimal), text.str.replace(",", ""))
        text = text.mask(by_points & ~(unclear & point_is_decimal), text.str.replace(".", "", regex=False))
        return text.str.replace(",", ".")

    def _refuse(self, cells: pd.Series, wrong: pd.Series | np.ndarray, reason: str) -> None:
        if wrong.any():
            row = cells.index[np.argmax(wrong)]
            raise UserError(f"{self.path}, row {row}, column {cells.name!r}: {cells[row][:40]!r} {reason}.")


def read_table(path: str | Path, *, header: bool | None = True, expect: Sequence[str] = ()) -> Table:
    """Read a whole table.

    header=False names the columns "1", "2", ...; None decides from the first rows.
    `expect` has column names that help to find the header under a title, and the right sheet.
    """
    pieces = list(read_chunks(path, header=header, expect=expect, rows=sys.maxsize))
    return replace(pieces[0], frame=pd.concat(piece.frame for piece in pieces))


def read_chunks(
    path: str | Path, *, header: bool | None = True, expect: Sequence[str] = (), rows: int = 100_000
) -> Iterator[Table]:
    """`read_table` in pieces of at most `rows` rows and a few megabytes. A table with no rows gives one piece."""
    path, empty = Path(path), True
    for frame in read_frames(path, header, expect):
        table = Table(path, cleaned(path, frame, header), frame.attrs.get("decimal_comma", False))
        for start in range(0, len(table.frame), rows):
            empty = False
            yield replace(table, frame=table.frame.iloc[start : start + rows])
    if empty:
        yield table


def table_of(rows: Any) -> Table:
    """A DataFrame, or anything that makes one, as if it had been saved and read."""
    frame = pd.DataFrame(rows)
    cells = frame.astype(object).where(frame.notna(), "").map(lambda value: cell_text(value).strip())
    return Table(Path("The table"), cells.astype(TEXT).rename(columns=str).reset_index(drop=True))


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_frames(path: Path, header: bool | None, expect: Sequence[str]) -> Iterator[pd.DataFrame]:
    if not path.is_file():
        raise UserError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    match format_suffix(path):
        case ".jsonl" | ".ndjson" | ".json":
            return read_json_lines(path)
        case ".parquet" | ".pq":
            return read_parquet(path)
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            return read_workbook(path, header, expect)
    return read_delimited(path, header, expect)


def cleaned(path: Path, frame: pd.DataFrame, header: bool | None) -> pd.DataFrame:
    names = as_meant(pa.array(list(frame.columns), pa.string())).to_pylist()
    if (twice := pd.Index(map(folded, names)).duplicated()).any():
        raise UserError(f"{path} has two columns named {names[twice.argmax()][:40]!r}. Rename one, or add a header.")
    columns = {}
    for name, (_, column) in zip(names, frame.items(), strict=True):
        if column.nbytes > LONGEST_CELL and (long := column.str.len() > LONGEST_CELL).any():
            raise too_long(path, long.idxmax())
        columns[name] = pd.array(as_meant(pa.array(column.array)), TEXT)
    frame = pd.DataFrame(columns, frame.index, copy=False)
    if len(names) == 1:  # The formats drop its blank lines themselves, so what is left is an empty text, and counts.
        return frame
    unwanted = rows_equal(frame)
    if header is not False and names[0] != "1":
        unwanted |= rows_equal(frame, names)  # Files that were joined repeat the header.
    return frame[~unwanted] if unwanted.any() else frame
