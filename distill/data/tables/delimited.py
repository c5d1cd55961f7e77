"""Delimited text: CSV, TSV and their relatives, parsed by Arrow."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from distill.data.tables.cells import LONGEST_CELL, TEXT, text_blocks, text_lines, too_long
from distill.data.tables.layout import SAMPLE_ROWS, Row, expected_header, filled, find_layout, usual_width
from distill.errors import UserError

ONE_COLUMN = "\x1f"  # This stands for the delimiter of a file that has none.
DELIMITERS = ONE_COLUMN + "\t;|,"  # A tie goes to the first, since commas also turn up in numbers and sentences.
QUOTED = '"[^"]*(?:""[^"]*)*"'


def read_delimited(path: Path, header: bool | None, expect: Sequence[str]) -> Iterator[pd.DataFrame]:
    head = "".join(line + "\n" for line in islice(text_lines(path), SAMPLE_ROWS))
    if declared := re.match(r'"?sep=([\t -~])"?[,; \t]*\n', head, re.IGNORECASE):
        head = head[declared.end() - 1 :]
    delimiter = declared[1] if declared else find_delimiter(head, expect if header is not False else ())
    quoted = not quotes_are_text(path, head, delimiter)
    layout = find_layout(path, sample_rows(head, delimiter, quoted), header, expect)
    first = 1
    for text in whole_rows(path, delimiter) if quoted else text_blocks(path):
        if layout.width == 1:
            text = re.sub(r"(?m)^[^\S\n]+$", "", text)  # Otherwise a line of spaces would count as an empty text.
        # A table that was copied from a chat ends in a code fence. The opening one passes for a title.
        text = text.removesuffix("\n```\n") if layout.width > 1 else text
        groups = parse(text, delimiter, quoted, layout.width)
        frames = [layout.fit(cells.to_pandas(types_mapper=lambda _: TEXT).set_axis(first + at)) for at, cells in groups]
        first += sum(len(at) for at, _ in groups)
        frame = pd.concat(frames).sort_index()
        frame.attrs["decimal_comma"] = delimiter == ";"
        yield frame


def parse(text: str, delimiter: str, quoted: bool, width: int) -> list[tuple[np.ndarray, pa.Table]]:
    """Rows grouped by their number of cells, each group with its rows' positions. Those of `width` cells come last."""
    odd: defaultdict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.actual_columns][row.number - 1] = row.text
        return "skip"

    data, names = text.encode() or b"\n", list(map(str, range(width)))
    dialect = {"delimiter": delimiter, "quote_char": quoted and '"', "ignore_empty_lines": False}
    # In one column, a blank line is no row and reads as null, but a pair of quotes is an empty text.
    blanks = {"null_values": [""], "strings_can_be_null": width == 1, "quoted_strings_can_be_null": False}
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(**dialect, newlines_in_values=True, invalid_row_handler=set_aside),
        pyarrow.csv.ConvertOptions(**blanks, check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    if not quoted and '"' in text:
        cells = pa.table(list(map(without_quotes, cells.columns)), names)
    others = [position for rows in odd.values() for position in rows]
    groups = {n: parse("\n".join(rows.values()), delimiter, quoted, n)[-1][1] for n, rows in odd.items()}
    usual = np.delete(np.arange(len(cells) + len(others)), others)
    return [*((np.array(list(odd[n])), group) for n, group in groups.items()), (usual, cells)]


def without_quotes(column: pa.Array) -> pa.Array:
    inside = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(column, f"^{QUOTED}$"), inside, column)


def whole_rows(path: Path, delimiter: str) -> Iterator[str]:
    """Blocks of text that end between rows. Arrow forgives broken quoting, which swallows rows, so it is refused."""
    mark = re.escape(delimiter)
    cell = f' *(?:[^" {mark}\n][^{mark}\n]*)?'
    row = f"(?: *{QUOTED} *|{cell})(?:{mark}(?: *{QUOTED} *|{cell}))*\n"
    rest, given = "", 0
    for block in text_blocks(path):
        text = rest + block.removesuffix("\n") + "\n"
        # Arrow's matcher is quick, but cannot say how far it got.
        if '"' not in text or pc.match_substring_regex(text, f"^(?:(?:{QUOTED}|{cell})[{mark}\n])*$").as_py():
            end, rest = len(text), ""
        else:
            end = re.compile(f"(?:{row})*+").match(text).end()  # type: ignore[union-attr]
            text, rest = unpadded(text[:end], delimiter), text[end:]
        if end:
            given += 1
            yield text
        elif len(rest) > LONGEST_CELL:
            break
    if rest:
        number = 1 + sum(len(re.findall(row, text)) for text in islice(whole_rows(path, delimiter), given))
        if len(rest) > LONGEST_CELL and rest.count('"') == 1:
            raise too_long(path, number)
        raise UserError(
            f"{path}, row {number}: a cell opens with a quote but does not end with one. "
            'Put quotes around the whole cell and double those inside it ("").'
        )


def unpadded(text: str, delimiter: str) -> str:
    """Without spaces before a cell's opening quote, after which Arrow would take the quote for text."""
    return re.sub(f"(?<![^{re.escape(delimiter)}\n]) *({QUOTED})", r"\1", text) if ' "' in text else text


def sample_rows(head: str, delimiter: str, quoted: bool = True) -> list[Row]:
    rows: dict[int, tuple] = {}
    for positions, cells in parse(unpadded(head, delimiter) if quoted else head, delimiter, quoted, 1):
        rows |= dict(zip(positions, zip(*cells.to_pydict().values(), strict=True), strict=True))
    return [[cell or "" for cell in rows[position]] for position in sorted(rows)]


def find_delimiter(head: str, expect: Sequence[str]) -> str:
    """The one that reveals the expected names, or else that cuts most rows to one width."""

    def merit(delimiter: str) -> tuple[int, float]:
        rows = sample_rows(head, delimiter)
        found, top = expected_header(rows, expect)
        widths = [len(row) for row in rows[top:] if filled(row)]
        if delimiter == ONE_COLUMN or not widths:
            return found, 0.5
        if found:
            return found, (1 + widths.count(widths[0]) / len(widths)) * (widths[0] > 1)
        regular = widths.count(usual_width([row for row in rows if len(row) > 1]))
        titles = next((at for at, width in enumerate(widths) if width > 1), len(widths))
        # Under titles the rows must be regular. Without any, a ragged table is still a table.
        is_table = not titles or (regular >= max(2, 0.8 * (len(widths) - titles)) and titles <= max(regular, 3))
        return 0, (0.5 + regular / len(widths) / 2) * is_table

    return max((mark for mark in DELIMITERS if mark in head or mark == ONE_COLUMN), key=merit)


def quotes_are_text(path: Path, head: str, delimiter: str) -> bool:
    """Whether each line is a row, whatever its quotes: TSVs and lists of texts are often written unescaped."""
    if delimiter == "\t":
        tabs = (line.count("\t") for line in text_lines(path) if line.strip())
        first = next(filter(None, tabs), 0)
        first_cell_has_lines = re.search(r'(?m)^"(?:[^"\n]|"")*\n', head.partition("\t")[0])
        return not first_cell_has_lines and all(count == first for count in tabs)
    try:
        return delimiter == ONE_COLUMN and not all(whole_rows(path, delimiter))
    except UserError:
        return True
