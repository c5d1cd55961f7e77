"""The one table reader: any file that a user keeps a table in, as a frame of strings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from distill.data.tables.cells import LONGEST_CELL, Block, too_long
from distill.data.tables.delimited import read_delimited
from distill.data.tables.layout import MISSING, folded
from distill.data.tables.typed import read_json_lines, read_parquet, read_workbook
from distill.errors import UserError

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    frame: pd.DataFrame  # strings without outer spaces, "" for blank; the index is the row's number in the file
    decimal_comma: bool = False

    def find(self, *names: str) -> str | None:
        """The file's own spelling of the first of these columns that it has, in any letter case."""
        return next((self._spellings[name] for name in map(folded, names) if name in self._spellings), None)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {folded(column): column for column in self.frame.columns}

    def column(self, name: str) -> pd.Series:
        found = self.find(name)
        if found is None:
            shown = ", ".join(repr(column[:40]) for column in self.frame.columns[:20])
            more = ", ..." if len(self.frame.columns) > 20 else ""
            raise UserError(f"{self.path} has no column {name!r}. Its columns are {shown}{more}.")
        return self.frame[found]

    def numbers(self, name: str) -> pd.Series:
        """A column as floats, NaN where blank or NA."""
        cells = self.column(name)
        try:
            values = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            text = cells.mask(cells.str.lower().isin(MISSING)).str.replace("−", "-")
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
    blocks = list(read_blocks(Path(path), header, expect))
    cells = pa.concat_tables(block.cells for block in blocks)
    numbers = np.concatenate([block.numbers for block in blocks])
    return as_table(Path(path), Block(cells, numbers, blocks[0].decimal_comma))


def read_chunks(
    path: str | Path, *, header: bool | None = True, expect: Sequence[str] = (), rows: int = 100_000
) -> Iterator[Table]:
    """`read_table` in pieces of at most `rows` rows and a few megabytes. A table with no rows gives one piece."""
    empty = True
    for block in read_blocks(Path(path), header, expect):
        for start in range(0, len(block.numbers), rows):
            empty = False
            piece = replace(block, cells=block.cells.slice(start, rows), numbers=block.numbers[start : start + rows])
            yield as_table(Path(path), piece)
    if empty:
        yield as_table(Path(path), block)


def as_table(path: Path, block: Block) -> Table:
    columns = {name: pd.array(block.cells[name], TEXT) for name in block.cells.column_names}
    return Table(path, pd.DataFrame(columns, pd.Index(block.numbers), copy=False), block.decimal_comma)


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_blocks(path: Path, header: bool | None, expect: Sequence[str]) -> Iterator[Block]:
    if not path.is_file():
        raise UserError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    suffix = format_suffix(path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        blocks = read_json_lines(path)
    elif suffix in (".parquet", ".pq"):
        blocks = read_parquet(path)
    elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        blocks = read_workbook(path, header, expect)
    else:
        blocks = read_delimited(path, header, expect)
    for block in blocks:
        names = block.cells.column_names
        check_distinct(path, names)
        check_lengths(path, block)
        cells = pa.table([pc.utf8_trim_whitespace(column) for column in block.cells.columns], names)
        block = replace(block, cells=cells)
        # With one column, the formats drop blank lines themselves: what is left is an empty text, and counts.
        if len(names) > 1:
            block = without_rows(block, [""] * len(names))
            if header is not False and names[0] != "1":
                block = without_rows(block, names)  # the header again, where files were joined
        yield block


def check_distinct(path: Path, names: list[str]) -> None:
    seen = set()
    for name in names:
        if folded(name) in seen:
            raise UserError(f"{path} has two columns named {name[:40]!r}. Rename one, or add a header row.")
        seen.add(folded(name))


def check_lengths(path: Path, block: Block) -> None:
    for column in block.cells.columns:
        if column.nbytes > LONGEST_CELL and (long := pc.utf8_length(column).to_numpy() > LONGEST_CELL).any():
            raise too_long(path, block.numbers[long.argmax()])


def without_rows(block: Block, unwanted: list[str]) -> Block:
    matches = np.ones(len(block.numbers), bool)
    for column, cell in zip(block.cells.columns, unwanted, strict=True):
        matches &= pc.equal(column, cell).to_numpy()
        if not matches.any():
            return block
    return replace(block, cells=block.cells.filter(~matches), numbers=block.numbers[~matches])
