"""Word vectors in the text format of GloVe and word2vec: a word and its numbers on each line."""

import gzip
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from distill.errors import UserError

FORMAT = "Vectors must be a GloVe or word2vec text file, not a binary one."


def read_vectors(path: Path, words: Sequence[str]) -> tuple[list[int], np.ndarray]:
    """The positions in `words` that the file has, and a float32 row for each.

    A word that the file has only with capitals takes the first such vector: tokens are lower case.
    """
    positions = {word: position for position, word in enumerate(words)}
    found: dict[int, np.ndarray] = {}
    width = 0
    for number, line in numbered_lines(path.expanduser()):
        word, *rest = line.split(None, 1)
        if not width:
            values = b"".join(rest).split()
            if number == 1 and word.isdigit() and len(values) == 1 and values[0].isdigit():
                width = int(values[0])  # word2vec's header: the count and the width
                continue
            width = len(values)
        spelling = unicodedata.normalize("NFC", word.decode("utf-8-sig", errors="replace"))
        position = positions.get(spelling.lower())
        if position is None or (position in found and spelling != spelling.lower()):
            continue
        values = b"".join(rest).split()
        if len(values) > width and not as_numbers(values[:-width]).size:
            continue  # a phrase: some of GloVe's words have spaces
        vector = as_numbers(values)
        if len(vector) != width or not width or not np.isfinite(vector).all():
            raise UserError(f"{path}, line {number} is not a word and {width} numbers. {FORMAT}")
        found[position] = vector
    if not found:
        raise UserError(f"{path} has none of the vocabulary's words. {FORMAT}")
    return sorted(found), np.stack([found[position] for position in sorted(found)])


def as_numbers(values: list[bytes]) -> np.ndarray:
    """Empty unless all are numbers."""
    try:
        return np.array(list(map(float, values)), np.float32)
    except ValueError:
        return np.zeros(0, np.float32)


def numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """As bytes: published files have words cut in the middle of a character, and words with Unicode spaces."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if not line.isspace())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file: {error}") from error
