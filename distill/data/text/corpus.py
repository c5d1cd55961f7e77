"""A text data set's source files and settings, and the files that its tokens are kept in."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distill.data.tokens import RESERVED
from distill.errors import UserError

TOKENS, ROWS, DESCRIPTION, SEAL = "tokens.int32", "rows.npz", "description.json", "seal.json"


@dataclass(frozen=True)
class Corpus:
    """All that determines a text data set, but for its files' content."""

    train: Path
    test: Path | None
    vocabulary: int
    max_length: int
    unlabeled: Path | None = None
    text_column: str = "text"
    label_column: str = "label"
    test_share: float = 0.0  # with no test file
    split_seed: int = 0
    task: str | None = None  # By default classification, unless the labels do not look like classes.
    published: str | None = None  # the catalog's name for it; its files may be in the publisher's layout
    class_names: tuple[str, ...] = ()  # of numbered labels

    def __post_init__(self) -> None:
        if self.vocabulary <= len(RESERVED) or self.max_length < 1:
            raise UserError("dataset.vocabulary must be at least 3, and dataset.max_length at least 1.")

    @property
    def files(self) -> dict[str, Path]:
        paths = {"train": self.train, "test": self.test, "unlabeled": self.unlabeled}
        return {role: path for role, path in paths.items() if path is not None}


def mapped(path: Path) -> np.ndarray:
    return np.memmap(path, np.int32, "r") if path.stat().st_size else np.zeros(0, np.int32)
