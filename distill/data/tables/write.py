"""The one CSV writer. A user's text stays text when a spreadsheet opens the file."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from distill.files import atomic

FORMULA = r"^'*\s*[-+=@]"
HARMLESS = r"^'*\s*(?:[-+]+|[-+](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?%?)\s*$"  # Numbers, and bare signs.
NEEDS_QUOTES = r'[",;\t\r\n]'  # Some locales' spreadsheets split at a semicolon, and would start a formula there.
ROWS_AT_ONCE = 50_000


def write_csv(path: str | Path, frames: pd.DataFrame | Iterable[pd.DataFrame]) -> None:
    """Write one frame, or a stream of frames with the same columns, without the index. All or nothing."""
    with atomic(Path(path)) as scratch, scratch.open("wb") as file:
        for position, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
            if position == 0:
                file.write(",".join(cells(pd.Series(frame.columns, dtype=object)).to_pylist()).encode() + b"\n")
            for start in range(0, len(frame), ROWS_AT_ONCE):
                columns = [cells(column) for _, column in frame.iloc[start : start + ROWS_AT_ONCE].items()]
                lines = pc.binary_join_element_wise(*columns, ",").to_pylist()
                file.write("".join((line or '""') + "\n" for line in lines).encode())


def needs_guard(text: pa.Array) -> pa.Array:
    """A text that looks guarded already is guarded again, so that taking one apostrophe off always restores it."""
    return pc.and_not(pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, HARMLESS))


def as_meant(text: pa.Array) -> pa.Array:
    """Cells without outer spaces, and without the apostrophe that `write_csv` puts before a would-be formula."""
    text = pc.utf8_trim_whitespace(text)
    if not pc.any(marked := pc.starts_with(text, "'")).as_py():
        return text
    guarded = pc.and_(marked, needs_guard(text))
    return pc.if_else(guarded, pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(text, 1)), text)


def cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
    text = pa.array(column.astype("string[pyarrow]")).cast(pa.string()).fill_null("")
    text = pc.if_else(needs_guard(text), pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, NEEDS_QUOTES), quoted, text)
