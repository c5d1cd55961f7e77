"""The tables that make up a user's data set, whether their inputs are texts or columns."""

from dataclasses import dataclass
from pathlib import Path

from distill.errors import require


@dataclass(frozen=True, kw_only=True)
class TableFiles:
    train: Path
    test: Path | None = None
    unlabeled: Path | None = None
    label_column: str = "label"
    answer_column: str | None = None  # It holds another model's answers, for teacher=column.
    test_share: float = 0.2  # It applies where there is no test file.
    split_seed: int = 0
    task: str | None = None  # By default classification, unless the labels do not look like classes.
    class_names: tuple[str, ...] = ()  # The names of numbered labels.

    def __post_init__(self) -> None:
        require(0 < self.test_share < 1, f"dataset.test_share={self.test_share} must be above 0 and below 1.")
        require(0 <= self.split_seed < 2**32, f"dataset.split_seed={self.split_seed} must be from 0 to {2**32 - 1}.")

    @property
    def name(self) -> str:
        return Path(self.train.name.removesuffix(".gz")).stem

    @property
    def paths(self) -> dict[str, Path]:
        paths = {"train": self.train, "test": self.test, "unlabeled": self.unlabeled}
        return {role: path for role, path in paths.items() if path is not None}


def full_path(path: str | Path) -> Path:
    return Path(path).expanduser().absolute()
