"""What every format is read through: blocks of text, and frames of text cells whose index is the row's number."""

import gzip
import io
import math
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from distill.errors import UserError

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
BLOCK_CHARACTERS = 2**22
LONGEST_CELL = 2**23  # In characters. Tokenising takes tens of bytes for each.
SAMPLE_BYTES = 2**15
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def too_long(path: Path, row: int) -> UserError:
    return UserError(f"{path}, row {row}: a cell runs past {LONGEST_CELL:,} characters. Shorten or delete it.")


def text_blocks(path: Path) -> Iterator[str]:
    """A text file, gzipped if its name says so, in pieces of whole lines. Every line end reads as a line feed."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as raw:
            # The library's own ranking takes a short UTF-8 file for Windows-1252, so ours is the order of ENCODINGS.
            matches = charset_normalizer.from_bytes(telling_sample(raw), threshold=math.inf, cp_isolation=ENCODINGS)
            match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
            if match is None or (match.encoding == "cp1252" and match.chaos > 1):  # Another code page's letters.
                raise UnicodeError
            raw.seek(0)
            file = io.TextIOWrapper(raw, match.encoding, newline="")
            while text := file.read(BLOCK_CHARACTERS) + file.readline():
                if "\r" in text:
                    text += file.readline() if text.endswith("\r") else ""  # This may be the rest of a CR CR LF.
                    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
                if re.match(r".?\0.\0", text, re.DOTALL):  # UTF-16 without its byte order mark, or not text at all.
                    raise UnicodeError
                yield text.removeprefix("\ufeff")
    except UnicodeError as error:
        raise UserError(
            f'{path} is not UTF-8, UTF-16 or Windows-1252 text throughout. Save it as UTF-8 (in Excel: "CSV UTF-8").'
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file: {error}") from error


def telling_sample(file: io.BufferedIOBase) -> bytes:
    """The first stretch that is not plain ASCII, however late it comes, since ASCII says nothing about the encoding."""
    blocks = iter(partial(file.read, SAMPLE_BYTES), b"")
    sample = next((block for block in blocks if not block.isascii()), b"") + file.read(SAMPLE_BYTES)
    # No character of any of the encodings continues after an even number of bytes whose last two are ASCII.
    whole = file.read(1) and re.match(rb"(?:..)*[\0-\x7f]{2}|", sample, re.DOTALL)
    return whole[0] if whole else sample


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a text file, without their ends."""
    for text in text_blocks(path):
        yield from text.removesuffix("\n").split("\n")


def frames_of_rows(names: Iterable[Any], rows: Iterable[tuple[int, list[str]]]) -> Iterator[pd.DataFrame]:
    """Gather numbered rows, each with a cell for each name. There is always a last frame, perhaps empty."""
    gathered, size = {}, 0
    for number, row in rows:
        gathered[number] = row
        size += len("".join(row)) + 16 * len(row)
        if size >= BLOCK_CHARACTERS:
            yield pd.DataFrame(gathered.values(), list(gathered), names, TEXT)
            gathered, size = {}, 0
    yield pd.DataFrame(gathered.values(), pd.Index(gathered, int), names, TEXT)


def rows_equal(frame: pd.DataFrame, cells: Iterable[str] = repeat("")) -> np.ndarray:
    """A mask of the rows that hold just these cells; by default, of the blank rows."""
    equal = np.ones(len(frame), bool)
    for (_, column), cell in zip(frame.items(), cells, strict=False):
        equal &= (column == cell).to_numpy()
        if not equal.any():
            break
    return equal
