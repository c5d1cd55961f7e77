"""Formats whose cells have types: JSON Lines, Parquet and spreadsheets. Cells come back as the user sees them."""

import datetime
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from distill.data.tables.cells import TEXT, frames_of_rows, text_lines
from distill.data.tables.layout import SAMPLE_ROWS, Row, expected_header, filled, find_layout
from distill.errors import UserError


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def read_json_lines(path: Path) -> Iterator[pd.DataFrame]:
    # Any line may bring a new key, and every block must have the same columns: hence two passes.
    keys = list(dict.fromkeys(key for _, record in json_records(path) for key in record))
    if not keys:
        raise UserError(f"{path} is empty.")
    rows = ((number, [cell_text(record.get(key)) for key in keys]) for number, record in json_records(path))
    try:
        yield from frames_of_rows(keys, rows)
    except UnicodeEncodeError as error:
        raise UserError(f"{path} has half of an escaped character in {error.object[:60]!r}. Remove it.") from error


def json_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's object, or the objects of a file that is one list."""
    lines = ((number, line) for number, line in enumerate(text_lines(path), 1) if line.strip())
    records = ((number, parsed(line)) for number, line in lines)
    if next(filter(None, map(str.strip, text_lines(path))), "").startswith("["):
        if (items := parsed("\n".join(line for _, line in lines))) is None:
            raise UserError(f"{path} opens a JSON list, but is not valid JSON.")
        records = (record for record in enumerate(items, 1))
    for number, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{path}, row {number} is not a JSON object. Write a {{...}} on each line, or one list.")
        yield number, record


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def read_parquet(path: Path) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            number = 1
            for batch in file.iter_batches(8192, columns=names):
                cells = pa.table(list(map(column_text, batch.columns)), batch.schema.names)
                yield cells.to_pandas(types_mapper=lambda _: TEXT).set_axis(range(number, number + len(batch)))
                number += len(batch)
            yield from frames_of_rows(names, [])
    except pa.ArrowException as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from error


def column_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type) or pa.types.is_temporal(column.type):
        return pa.array(map(cell_text, column.to_pylist()), pa.string())
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    return column.cast(pa.string()).fill_null("")


def read_workbook(path: Path, header: bool | None, expect: Sequence[str]) -> Iterator[pd.DataFrame]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in visible}
    except CalamineError as error:
        raise UserError(f"{path} cannot be read as a spreadsheet: {error}") from error
    samples = {name: list(islice(sheet_rows(sheet), SAMPLE_ROWS)) for name, sheet in sheets.items() if sheet.height}
    name = choose_sheet(path, samples, expect)
    layout = find_layout(path, samples[name], header, expect)
    rows = ((number, row) for number, row in enumerate(sheet_rows(sheets[name]), 1) if filled(row))
    yield from map(layout.fit, frames_of_rows(range(layout.width), rows))


def sheet_rows(sheet: Any) -> Iterator[Row]:
    for row in sheet.iter_rows():
        yield [sheet_text(value) for value in row]


def sheet_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # as many digits as a spreadsheet shows
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else cell_text(value)


def choose_sheet(path: Path, samples: dict[str, list[Row]], expect: Sequence[str]) -> str:
    """The sheet with the expected columns, or else the only one with a table rather than notes."""
    merit = {
        name: (expected_header(rows, expect)[0], sum(filled(row) > 1 for row in rows) > 1)
        for name, rows in samples.items()
        if any(map(filled, rows))
    }
    if not merit:
        raise UserError(f"{path} is empty.")
    best = [name for name in merit if merit[name] == max(merit.values())]
    if len(best) > 1:
        raise UserError(f"{path} has tables on several sheets ({', '.join(best)}). Save the one you mean by itself.")
    return best[0]
