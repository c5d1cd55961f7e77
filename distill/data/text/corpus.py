"""A text data set's source files and settings, and the files that its tokens are kept in."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distill.data.table_files import TableFiles
from distill.data.tokens import RESERVED
from distill.errors import UserError

TOKENS, ROWS, DESCRIPTION, SEAL = "tokens.int32", "rows.npz", "description.json", "seal.json"


@dataclass(frozen=True, kw_only=True)
class Corpus(TableFiles):
    """All that determines a text data set, but for its files' content."""

    vocabulary: int
    max_length: int
    text_columns: tuple[str, ...] = ("text",)  # Two make each example a pair of texts.
    published: str | None = None  # The catalog's name for it. Its files may be in the publisher's layout.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vocabulary <= len(RESERVED) or self.max_length < 1:
            raise UserError("dataset.vocabulary must be at least 3, and dataset.max_length at least 1.")


def mapped(path: Path) -> np.ndarray:
    return np.memmap(path, np.int32, "r") if path.stat().st_size else np.zeros(0, np.int32)
