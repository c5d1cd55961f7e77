"""Texts to words: lower case, with each punctuation mark, symbol and character of an unspaced script on its own.

Splitting works on the bytes of many texts at once. Only characters beyond ASCII are looked at one by one.
"""

import re
import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from distill.data.dataset import PAIR_SEPARATOR, PAIR_SIGN, hashes_of

SPACE, LETTER, SIGN = range(3)
SPACES = bytes([*range(33), 127])
SIGNS = string.punctuation.replace("_", "").encode()
BYTE_KINDS = bytes(SPACE if byte in SPACES else SIGN if byte in SIGNS else LETTER for byte in range(256))
LOWER_CASE = bytes(range(256)).lower()
LINE_BREAK = re.compile(rb"<[bB][rR] ?/?>")
BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
# The beginnings of the Unicode names of the scripts that are written without spaces.
UNSPACED = re.compile(
    "CJK|IDEOGRAPHIC|HIRAGANA|(HALFWIDTH )?KATAKANA|BOPOMOFO|YI |THAI|LAO |KHMER|MYANMAR|TIBETAN|(NEW )?TAI |JAVANESE"
)


@dataclass(frozen=True)
class Words:
    """The words of some texts, end to end."""

    distinct: list[str]
    indices: np.ndarray  # Each word's place in `distinct`.
    lengths: np.ndarray  # Each text's number of words, at most `max_length`.
    cut: np.ndarray  # Whether each text had more.
    _letters: bytes
    _bounds: np.ndarray

    def hashes(self) -> np.ndarray:
        """A number for each text, equal for texts that differ only in letter case and spacing."""
        return hashes_of(self._letters[start:end] for start, end in pairwise(self._bounds.tolist()))


@cache
def spaced(character: str) -> str:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character.isspace() or category in ("Cc", "Cs") or name == "ZERO WIDTH SPACE":
        return " "
    if category == "Cf" or name.startswith("VARIATION SELECTOR"):
        return ""  # invisible
    return character if category[0] in "LMN" and not UNSPACED.match(name) else f" {character} "


def prepared(text: str) -> bytes:
    """UTF-8 in which every character beyond ASCII is lower case, and either part of a word or between spaces."""
    text = text.replace(PAIR_SEPARATOR, PAIR_SIGN)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.lower())
        text = BEYOND_ASCII.sub(lambda run: "".join(map(spaced, run[0])), text)
    return text.encode()


def split_words(texts: Sequence[str], max_length: int) -> Words:
    pieces = list(map(prepared, texts))
    joined = LINE_BREAK.sub(lambda tag: b" " * len(tag[0]), b"\n".join([b"", *pieces, b""]))
    kinds = np.frombuffer(joined.translate(BYTE_KINDS), np.uint8)
    edges = (kinds[1:] != kinds[:-1]) | (kinds[1:] == SIGN)
    starts = np.flatnonzero(edges & (kinds[1:] != SPACE))
    ends = np.flatnonzero(edges & (kinds[:-1] != SPACE))
    offsets = np.append(0, np.cumsum(ends - starts))
    letters = joined.translate(LOWER_CASE, SPACES)
    words = pa.LargeStringArray.from_buffers(len(starts), pa.py_buffer(offsets), pa.py_buffer(letters))

    firsts = np.searchsorted(starts, np.cumsum([0, *(len(piece) + 1 for piece in pieces)]))
    lengths = np.diff(firsts)
    cut = lengths > max_length
    if cut.any():
        words = words.filter(np.arange(len(words)) - np.repeat(firsts[:-1], lengths) < max_length)
    coded = words.dictionary_encode()
    distinct, indices = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    return Words(distinct, indices, np.minimum(lengths, max_length), cut, letters, offsets[firsts])
