"""What every table format is read into: blocks of text cells that know their row numbers."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa

from distill.data.tables.layout import Layout, Row, filled
from distill.errors import UserError

BLOCK_CHARACTERS = 2**22
BLOCK_CELLS = 2**18
LONGEST_CELL = 2**23  # characters; tokenising takes tens of bytes for each


@dataclass(frozen=True)
class Block:
    cells: pa.Table  # strings, none of them null
    numbers: np.ndarray  # each row's number in the file, from 1
    decimal_comma: bool = False  # the file's delimiter says that 1,234 is less than 2


def too_long(path: Path, row: int) -> UserError:
    return UserError(f"{path}, row {row}: a cell runs past {LONGEST_CELL:,} characters. Shorten or delete it.")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file, gzipped if its name says so. Every line end reads as a line feed."""
    try:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeError as error:
        raise UserError(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel: "CSV UTF-8").') from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file: {error}") from error


def blocks_of_rows(names: list[str], rows: Iterable[tuple[int, Row]]) -> Iterator[Block]:
    """Gather numbered rows, each with a cell for each name. There is always a last block, perhaps empty."""
    numbers: list[int] = []
    cells: list[str] = []
    characters = 0

    def block() -> Block:
        columns = [pa.array(cells[start :: len(names)], pa.string()) for start in range(len(names))]
        return Block(pa.table(columns, names), np.array(numbers, np.int64))

    for number, row in rows:
        numbers.append(number)
        cells += row
        characters += len("".join(row))
        if len(cells) >= BLOCK_CELLS or characters >= BLOCK_CHARACTERS:
            yield block()
            numbers, cells, characters = [], [], 0
    yield block()


def fitted(path: Path, rows: Iterable[tuple[int, Row]], layout: Layout) -> Iterator[tuple[int, Row]]:
    """The rows' cells in the layout's columns. Empty cells beyond those may come and go; nothing else may."""
    needed = max(layout.columns) + 1
    for number, row in rows:
        if len(row) == needed == len(layout.columns):
            yield number, row
        elif filled(row):
            cells = [row[position] for position in layout.columns if position < len(row)]
            if len(row) < needed or filled(cells) < filled(row):
                hint = "Fill in or delete the row" if len(row) < needed else "Name every column"
                raise UserError(
                    f"{path}, row {number} has {len(row)} cell{'s' * (len(row) != 1)}, but the table has "
                    f"{len(layout.columns)} columns. {hint}, and put quotes around a cell that holds the "
                    "delimiter or a line break."
                )
            yield number, cells
