"""Finding a table in the first rows of a sheet or a delimited file: its header, and the columns in use."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from distill.data.tables.cells import TEXT, rows_equal
from distill.data.tables.names import MISSING, folded
from distill.errors import UserError

Row = list[str]

SAMPLE_ROWS = 200
TITLE_ROWS = 30
VALUE = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?%?|true|false", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    path: Path
    skip: int  # The rows above the data, the header included.
    width: int  # The cells in the header, or in the first row if there is no header.
    columns: dict[int, str]  # Names by position, less the columns that have neither name nor content.

    def fit(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The data among rows of one width, in named columns. Empty cells beyond those may come and go."""
        width = rows.shape[1]
        rows = rows.set_axis(range(width), axis=1).iloc[np.searchsorted(rows.index, self.skip + 1) :]
        rows = rows.dropna() if width == 1 else rows
        short = width <= max(self.columns)
        unused = rows if short else rows.drop(columns=list(self.columns))
        if not (blank := rows_equal(unused.apply(lambda column: column.str.strip()))).all():
            raise UserError(
                f"{self.path}, row {rows.index[blank.argmin()]} has {width} cell{'s' * (width != 1)}, but the table "
                f"has {len(self.columns)} columns. {'Fill in or delete the row' if short else 'Name every column'}, "
                "and put quotes around a cell that holds the delimiter or a line break."
            )
        if short:
            return pd.DataFrame([], rows.index[:0], list(self.columns.values()), TEXT)
        rows = rows[list(self.columns)].set_axis(list(self.columns.values()), axis=1)
        return rows[~rows_equal(rows)] if width > 1 == len(self.columns) else rows


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if filled(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def expected_header(rows: Sequence[Row], expect: Sequence[str]) -> tuple[int, int]:
    """How many of the expected names the best header has, and its position."""
    wanted = set(map(folded, expect))
    best, widest_above = (0, 0), 0
    for position, row in enumerate(rows[:TITLE_ROWS]):
        found = len(wanted.intersection(map(folded, row)))
        # A data row that happens to read "text" is not a header: a header stands out from what is above it.
        above = "".join(rows[position - 1]).strip()
        stands_out = found > 1 or filled(row) > widest_above or not above or above.startswith("#")
        if found > best[0] and stands_out:
            best = found, position
        widest_above = max(widest_above, filled(row))
    return best


def find_layout(path: Path, rows: Sequence[Row], header: bool | None, expect: Sequence[str]) -> Layout:
    """`rows` are the file's first rows, blank ones included."""
    if not any(map(filled, rows)):
        raise UserError(f"{path} is empty.")
    rows = [[cell.strip() for cell in row] for row in rows]
    found, top = expected_header(rows, expect) if header is not False else (0, 0)
    if not found:
        top = below_titles(rows)
    has_header = (bool(found) or looks_like_header(rows[top], rows[top + 1 :])) if header is None else header
    if not has_header:
        top = next((at for at, row in enumerate(rows[:top]) if len(row) > 1 and filled(row)), top)
    columns = {}
    for position in range(len(rows[top])):
        if has_header and rows[top][position]:
            columns[position] = rows[top][position]
        elif any(row[position] for row in rows[top:] if position < len(row)):
            columns[position] = f"column {position + 1}" if has_header else ""
    if not has_header:
        columns = {position: str(position + 1) for position in range(max(columns) + 1)}
    return Layout(path, top + has_header, len(rows[top]), columns)


def below_titles(rows: Sequence[Row]) -> int:
    """The position of the first row that belongs to the table."""
    width = usual_width(rows)
    full = max(filled(row) for row in rows if len(row) == width)
    for position, row in enumerate(rows[:TITLE_ROWS]):
        if not filled(row):
            continue
        if filled(row) >= full or (not row[0] and filled(row) == full - 1):  # An index column has no name.
            return position
        set_apart = row[0].startswith("#") or (position + 1 < len(rows) and not filled(rows[position + 1]))
        if filled(row) * 2 > full and not set_apart:
            return position
    return next(position for position, row in enumerate(rows) if filled(row))


def looks_like_header(top: Row, body: Sequence[Row]) -> bool:
    names = [cell for cell in top if cell]
    columns = list(zip_longest(*(row for row in body if filled(row)), fillvalue=""))
    if names in ([str(start + n) for n in range(len(names))] for start in (0, 1)):
        # Numbered columns, as pandas writes them. A short run of numbers could be data, but not among decimals.
        below = [cell for name, cells in zip(top, columns, strict=False) if name for cell in cells if cell]
        if len(names) > 3 or (below and all(is_value(cell) and re.search("[.,]", cell) for cell in below)):
            return True
    over_values = [name for name, cells in zip(top, columns, strict=False) if holds_values(name, cells)]
    if over_values:
        return not all(map(is_value, over_values))
    repeated_below = any(name and name in cells for name, cells in zip(top, columns, strict=False))
    return not repeated_below and not any(map(VALUE.fullmatch, names))


def holds_values(name: str, cells: Sequence[str]) -> bool:
    others = [cell for cell in cells if cell and (cell != name or is_value(cell))]  # Joined files repeat the header.
    return bool(others) and all(map(is_value, others))


def is_value(cell: str) -> bool:
    return cell.lower() in MISSING or bool(VALUE.fullmatch(cell))
