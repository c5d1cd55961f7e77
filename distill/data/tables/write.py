"""The one CSV writer. A user's text stays text when a spreadsheet opens the file."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from distill.files import atomic

FORMULA = r"^'*\s*[-+=@]"
HARMLESS = r"^'*\s*(?:[-+]+|[-+](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?%?)\s*$"  # Numbers, and bare signs.
NEEDS_QUOTES = r'[",;\t\r\n]'  # Some locales' spreadsheets split at a semicolon, and would start a formula there.
ROWS_AT_ONCE = 50_000


def write_csv(path: str | Path, frames: pd.DataFrame | Iterable[pd.DataFrame]) -> int:
    """Write one frame, or a stream with the same columns, and return the number of rows. It is all or nothing."""
    rows = 0
    with atomic(Path(path)) as scratch, scratch.open("wb") as file:
        for position, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
            if position == 0:
                file.write(",".join(cells(pd.Series(frame.columns, dtype=object)).to_pylist()).encode() + b"\n")
            for start in range(0, len(frame), ROWS_AT_ONCE):
                file.write(lines(frame.iloc[start : start + ROWS_AT_ONCE]))
            rows += len(frame)
    return rows


def lines(frame: pd.DataFrame) -> pa.Buffer:
    parts = []
    for dtype, places in groupby(range(frame.shape[1]), frame.dtypes.tolist().__getitem__):
        block = frame.iloc[:, list(places)]
        if isinstance(dtype, np.dtype) and dtype.kind == "f":  # Thousands of probabilities take one call.
            parts.append(joined(cells(pd.Series(block.to_numpy().ravel())), block.shape[1], ","))
        else:
            parts += [cells(column) for _, column in block.items()]
    text = pc.binary_join_element_wise(*parts, ",")
    text = pc.binary_join_element_wise(pc.if_else(pc.equal(text, ""), '""', text), "", "\n")
    return joined(text, len(text), "")[0].as_buffer()


def joined(texts: pa.Array, count: int, separator: str) -> pa.Array:
    """Each `count` texts in turn as one."""
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(texts) + 1, count), texts), separator)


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
    codes, distinct = column.astype("string[pyarrow]").factorize(use_na_sentinel=False)
    text = pa.array(distinct.tolist(), pa.string(), from_pandas=True).fill_null("")
    text = pc.if_else(needs_guard(text), pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, NEEDS_QUOTES), quoted, text).take(codes)
