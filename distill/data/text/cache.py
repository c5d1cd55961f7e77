"""The cache of a text data set's tokens, which every job on the machine shares.

A cache hit imports neither pandas nor Arrow, which would add to a job's memory for as long as it trains.
"""

import hashlib
import json
import zlib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from distill.data.dataset import Dataset, standardised
from distill.data.text.corpus import DESCRIPTION, ROWS, SEAL, TOKENS, Corpus, mapped
from distill.data.tokens import Tokens
from distill.data.views import words
from distill.errors import UserError
from distill.files import atomic, cache_dir, file_digest, write_json
from distill.tasks.task import task_named

MOST_HASHED_BYTES = 2**25


def load_corpus(name: str, corpus: Corpus) -> Dataset:
    folder = cache_dir() / "tokens" / hashlib.sha256(repr(corpus).encode()).hexdigest()[:24]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        sources = sources_stamp(corpus)
        if not is_sound(folder, sources):
            from distill.data.text.build import build

            with atomic(folder) as scratch:
                scratch.mkdir()
                build(corpus, scratch)
                check_unchanged(corpus, sources)
                write_json(scratch / SEAL, seal(scratch, sources))
        description = json.loads((folder / DESCRIPTION).read_bytes())
        with np.load(folder / ROWS) as arrays:
            rows = dict(arrays)
        flat = mapped(folder / TOKENS)

    def cells(field: str) -> list[str]:
        from distill.data.text.sources import read_pieces

        every = [cell for role in corpus.paths for piece in read_pieces(corpus, role) for cell in vars(piece)[field]]
        check_unchanged(corpus, sources)
        left_out = set(rows["omitted"].tolist())
        return [cell for row, cell in enumerate(every) if row not in left_out]

    inputs = Tokens(flat, rows["offsets"], description["form"], description["digest"], rows["hashes"])
    data = Dataset(
        name,
        inputs,
        torch.from_numpy(rows["labels"]),
        description["classes"],
        torch.from_numpy(rows["test_rows"]),
        notes=description["notes"],
        texts=partial(cells, "texts"),
        texts_digest="" if corpus.published else description["texts_digest"],  # Only a user's files get edited.
        answers=partial(cells, "answers") if corpus.answer_column else None,
        agreement=description["agreement"],
        few_labels_view=words if len(corpus.text_columns) == 1 else None,  # Every word of a pair may decide its label.
        task=task_named(corpus.task or "classification"),
    )
    return standardised(data)


def sources_stamp(corpus: Corpus) -> str:
    """Changes with any source file, and with the code that reads and tokenises them."""
    marks = [*code_marks(), *(mark for path in corpus.paths.values() for mark in file_marks(path))]
    return hashlib.sha256(repr(marks).encode()).hexdigest()


@cache
def code_marks() -> list[str]:
    """They are read once, since a running job keeps its code even if distill is upgraded meanwhile."""
    return list(map(file_digest, sorted(Path(__file__).parents[1].rglob("*.py"))))


def file_marks(path: Path) -> Iterator[object]:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_file() and path.stat().st_size <= MOST_HASHED_BYTES:
        yield file_digest(path)  # A small file can be rewritten so quickly that its times stay the same.
        return
    for file in sorted(path.glob("*/*.txt"), key=str) if path.is_dir() else [path]:
        status = file.stat()
        # A copy or an edit can keep the modification time, but never the change time.
        yield str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_unchanged(corpus: Corpus, sources: str) -> None:
    if sources_stamp(corpus) != sources:
        raise UserError(f"{corpus.train} or a file that goes with it changed while in use. Run the command again.")


def seal(folder: Path, sources: str) -> dict[str, object]:
    checksum = 0
    for name in (TOKENS, ROWS, DESCRIPTION):
        with (folder / name).open("rb") as file:
            while piece := file.read(2**18):
                checksum = zlib.crc32(piece, checksum)
    return {"sources": sources, "checksum": checksum}


def is_sound(folder: Path, sources: str) -> bool:
    try:
        return json.loads((folder / SEAL).read_bytes()) == seal(folder, sources)
    except (OSError, ValueError):
        return False
