"""Delimited text: CSV, TSV and their relatives.

Arrow parses quickly but forgives broken quoting, which can swallow rows unnoticed. So it gets only the
blocks that are strictly regular, and from the first that is not, the csv module reads on, row by row.
"""

import csv
import io
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from distill.data.tables.cells import BLOCK_CHARACTERS, LONGEST_CELL, Block, blocks_of_rows, fitted, open_text, too_long
from distill.data.tables.layout import SAMPLE_ROWS, Layout, Row, expected_header, filled, find_layout, usual_width
from distill.errors import UserError

DELIMITERS = "\t;|,"  # a tie goes to the first: commas also turn up inside numbers and sentences
ONE_COLUMN = "\0"  # the delimiter of a file that has none
QUOTED = '"(?:[^"]|"")*"'


def read_delimited(path: Path, header: bool | None, expect: Sequence[str]) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    with open_text(path) as file:
        lines = file.readlines(2**16)
        lines += islice(file, max(SAMPLE_ROWS - len(lines), 0))
        whole = not file.read(1)
        if "\0" in next(filter(str.strip, lines), ""):
            raise UnicodeError  # UTF-16, or not text at all
    if long := [number for number, line in enumerate(lines, 1) if len(line) > LONGEST_CELL]:
        raise too_long(path, long[0])
    declared = re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE) if lines else None
    if declared:
        lines[0] = "\n"
    delimiter = declared[1] if declared else find_delimiter(lines, whole, expect if header is not False else ())
    literal = quotes_are_text(path, delimiter)
    sample = list(literal_rows(lines[:SAMPLE_ROWS], delimiter)) if literal else sample_rows(lines, whole, delimiter)
    if not any(map(filled, sample)):
        raise UserError(f"{path} is empty.")
    layout = find_layout(sample, header, expect)
    for block in read_body(path, delimiter, literal, layout):
        yield replace(block, decimal_comma=delimiter == ";")


def sample_rows(lines: list[str], whole: bool, delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):  # too long a cell: reading the body names its row
        rows += islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), SAMPLE_ROWS)
    return rows if whole or len(rows) < 3 else rows[:-1]  # the sample may end inside a quoted cell


def find_delimiter(lines: list[str], whole: bool, expect: Sequence[str]) -> str:
    """The one that reveals the expected names, or else that cuts most rows to one width."""

    def merit(delimiter: str) -> tuple[int, float]:
        rows = sample_rows(lines, whole, delimiter)
        found, top = expected_header(rows, expect)
        widths = [len(row) for row in rows[top:] if filled(row)]
        if delimiter == ONE_COLUMN or not widths:
            return found, 0.5
        if found:
            return found, (1 + widths.count(widths[0]) / len(widths)) * (widths[0] > 1)
        regular = widths.count(usual_width([row for row in rows if len(row) > 1]))
        if widths[0] > 1:  # no title: a ragged table is still a table
            return 0, 0.5 + regular / len(widths) / 2
        titles = next((at for at, width in enumerate(widths) if width > 1), 0)
        is_table = regular > 1 and regular >= 0.8 * (len(widths) - titles) and titles <= max(regular, 3)
        return 0, (0.5 + regular / len(widths) / 2) * is_table

    return max(ONE_COLUMN + DELIMITERS, key=merit)


def quotes_are_text(path: Path, delimiter: str) -> bool:
    """Whether each line is a row, whatever its quotes: TSVs and lists of texts are often written unescaped."""
    if delimiter not in ("\t", ONE_COLUMN):
        return False
    with open_text(path) as file:
        if delimiter == "\t":
            tabs = (line.count("\t") for line in file if line.strip())
            first = next(filter(None, tabs), 0)
            return all(count == first for count in tabs) and not opens_a_cell_with_lines(path)
        try:
            return any(len(row) > 1 for row in csv.reader(file, delimiter=delimiter, strict=True))
        except csv.Error:
            return True


def opens_a_cell_with_lines(path: Path) -> bool:
    """Whether a quote opens above the first tab, as the first cell of a first row does if it has line breaks."""
    with open_text(path) as file:
        for line in file:
            if "\t" in line:
                break
            if line.startswith('"') and line.count('"') % 2:
                return True
    return False


def literal_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    for line in lines:
        row = line.rstrip("\n").split(delimiter) if line.strip() else []
        if '"' in line:
            row = [cell[1:-1].replace('""', '"') if re.fullmatch(QUOTED, cell) else cell for cell in row]
        yield row


def quoted_rows(path: Path, lines: Iterable[str], delimiter: str, first: int) -> Iterator[tuple[int, Row]]:
    number = first
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            yield number, row
            number += 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(path, number) from error
        raise UserError(
            f"{path}, row {number}: a cell opens with a quote but does not end with one. "
            'Put quotes around the whole cell and double those inside it ("").'
        ) from error


def read_body(path: Path, delimiter: str, literal: bool, layout: Layout) -> Iterator[Block]:
    with open_text(path) as file:
        rows: Iterator[tuple[int, Row]]
        if literal:
            rows = islice(enumerate(literal_rows(file, delimiter), 1), layout.skip, None)
        else:
            list(islice(csv.reader(file, delimiter=delimiter, skipinitialspace=True), layout.skip))
            number, rest = layout.skip + 1, ""
            if len(layout.columns) == layout.width > 1:
                number, rest = yield from regular_blocks(file, delimiter, layout)
            lines: Iterable[str] = chain(io.StringIO(rest), file)
            if layout.width == 1:  # or a line of spaces would be an empty text
                lines = ("\n" if line.isspace() else line for line in lines)
            rows = quoted_rows(path, lines, delimiter, number)
        yield from blocks_of_rows(list(layout.columns.values()), fitted(path, rows, layout))


def regular_blocks(file: TextIO, delimiter: str, layout: Layout) -> Generator[Block, None, tuple[int, str]]:
    """Read blocks with Arrow. Returns the number of the first row not read, and the text taken from there on."""
    number = layout.skip + 1
    end = f"\\x{{{ord(delimiter):x}}}\\n"
    well_quoted = f'^(?:(?:{QUOTED}| *(?:[^" {end}][^{end}]*)?)[{end}])*$'
    names = [str(position) for position in layout.columns]
    while text := whole_rows(file):
        data = (text if text.endswith("\n") else text + "\n").encode()
        if b'"' in data and not pc.match_substring_regex(pa.scalar(data), well_quoted).as_py():
            break
        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
            )
        except ValueError:
            break
        yield Block(cells.rename_columns(list(layout.columns.values())), np.arange(number, number + len(cells)))
        number += len(cells)
    return number, text


def whole_rows(file: TextIO) -> str:
    """About a block of text that ends at a line end, and outside quotes if those come in pairs."""
    parts = [file.read(BLOCK_CHARACTERS) + file.readline()]
    quotes, extra = parts[0].count('"'), 0
    while quotes % 2 and extra < BLOCK_CHARACTERS and (line := file.readline()):
        parts.append(line)
        quotes, extra = quotes + line.count('"'), extra + len(line)
    return "".join(parts)
