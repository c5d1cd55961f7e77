"""A pretrained model's outputs for many texts, through a cache that all studies on the machine share.

The cache is an SQLite file for each model, with a hash of the text as key. It holds no text.
"""

import hashlib
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from distill.errors import UserError
from distill.files import cache_dir
from distill.models.pretrained.encoder import SentenceEncoder

TEXTS_AT_ONCE = 900  # a killed job loses no more than these; old SQLite takes at most 999 parameters
MOST_BYTES_IN_MEMORY = 2**27
PATIENCE = 600  # seconds to wait for another job's write

Compute = Callable[[list[int]], np.ndarray]  # It gives a row for each of the texts at these places.


def cached_vectors(encoder: SentenceEncoder, texts: Sequence[str]) -> np.ndarray:
    """A float16 row for each text."""
    texts = [text.strip() for text in texts]

    def embed(rows: list[int]) -> np.ndarray:
        return encoder.embed([texts[row] for row in rows]).numpy()

    return cached_rows(encoder.digest, texts, [len(text) + 1 for text in texts], embed, np.float16, "Embedding")


def cached_rows(
    digest: str, texts: Sequence[str], lengths: Sequence[int], compute: Compute, dtype: type, verb: str
) -> np.ndarray:
    """A row for each text. Only texts that the cache lacks are computed, each once, in the order of their lengths."""
    path = cache_dir() / "vectors" / f"{digest[:24]}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=PATIENCE)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            return _fill(database, texts, lengths, compute, dtype, verb)
    except sqlite3.Error as error:
        raise UserError(f"The cache of vectors {path} cannot be used: {error}. It is safe to delete.") from error


def _fill(
    database: sqlite3.Connection, texts: Sequence[str], lengths: Sequence[int], compute: Compute, dtype: type, verb: str
) -> np.ndarray:
    def stored(rows: Sequence[int]) -> list[bytes | None]:
        keys = [_key(texts[row]) for row in rows]
        query = f"SELECT key, vector FROM vectors WHERE key IN ({','.join('?' * len(keys))})"
        return list(map(dict(database.execute(query, keys).fetchall()).get, keys))

    def lacking(rows: Sequence[int]) -> list[int]:
        return [row for row, vector in zip(rows, stored(rows), strict=True) if vector is None]

    distinct = {texts[row]: row for rows in _pieces(range(len(texts))) for row in lacking(rows)}
    missing = sorted(distinct.values(), key=lambda row: (lengths[row], texts[row]))
    total, title = sum(lengths[row] for row in missing), f"{verb} {len(missing):,} texts"
    style = "{desc} {bar:24} {percentage:3.0f}% {elapsed}, {remaining} left"
    # In a file, and above a job's own bar, which takes over stderr, each update is a new line.
    every = 0.25 if sys.stderr.isatty() and sys.stderr is sys.__stderr__ else 30
    with tqdm(total=total, desc=title, bar_format=style, mininterval=every, delay=1, smoothing=0) as bar:
        for rows in _pieces(missing):
            # Jobs on the same texts meet at the same lock, and the second finds the work done.
            with FileLock(cache_dir() / "vectors" / f"{_key(texts[rows[0]])[0] % 64}.lock"):
                if new := lacking(rows):
                    computed = [row.astype(dtype).tobytes() for row in compute(new)]
                    with database:
                        entries = zip((_key(texts[row]) for row in new), computed, strict=True)
                        database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", entries)
            bar.update(sum(lengths[row] for row in rows))

    vectors: np.ndarray = np.empty((0, 0), dtype)
    for rows in _pieces(range(len(texts))):
        piece: np.ndarray = np.frombuffer(b"".join(filter(None, stored(rows))), dtype).reshape(len(rows), -1)
        if rows[0] == 0:
            vectors = _allocate(len(texts), piece.shape[1], dtype)
        vectors[rows[0] : rows[-1] + 1] = piece
    return vectors


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()


def _pieces(rows: Sequence[int]) -> list[Sequence[int]]:
    return [rows[start : start + TEXTS_AT_ONCE] for start in range(0, len(rows), TEXTS_AT_ONCE)]


def _allocate(rows: int, width: int, dtype: type) -> np.ndarray:
    if np.dtype(dtype).itemsize * rows * width <= MOST_BYTES_IN_MEMORY:
        return np.empty((rows, width), dtype)
    with tempfile.TemporaryFile(dir=cache_dir()) as file:  # the mapping outlives the file's name and handle
        return np.memmap(file, dtype, "w+", shape=(rows, width))
