"""The labels of tables that also hold another model's answers, and may have few true labels or none."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from distill.data.labels.answers import Answers
from distill.data.labels.classes import Labels
from distill.data.labels.pieces import Piece
from distill.data.table_files import TableFiles
from distill.data.tables.names import class_key
from distill.errors import require
from distill.wording import listed

Reader = Callable[[str], Iterable[Piece]]  # It gives the pieces of the file with this role.

# A name that only the answers give is a class if it is their first choice this often, and if it is so rare that
# the true labels, which lack it, would be expected to have it at most so many times.
FEWEST_ANSWERS = 5
MOST_EXPECTED_LABELS = 5


class AnsweredLabels(Labels):
    """A file with no true label takes each answer's first choice for one."""

    def __init__(self, files: TableFiles, read: Reader) -> None:
        super().__init__(files)
        require(files.task in (None, "classification"), "teacher=column is for classification.")
        true = {role: Counter(label for piece in read(role) for label in piece.labels if label) for role in files.paths}
        self.by_answers = {role for role in ("train", "test") if role in true and not true[role]}
        self.agreement = ("test" if files.test else "train") in self.by_answers
        known = true["train"] or true.get("test", Counter())
        self.added = self.new_classes(known, read)
        self.answers = Answers([*known, *self.added])
        self.top = lru_cache(2**16)(self.answers.top)
        for name in [*known, *self.added]:
            self.counts[name] += 0
            self.code(name, "train")

    def new_classes(self, known: Counter[str], read: Reader) -> list[str]:
        answers, spellings = Answers(list(known)), dict[str, Counter[str]]()
        for piece in read("train"):
            for cell, count in Counter(piece.answers).items():
                if top := answers.top(cell):
                    spellings.setdefault(answers.key(top), Counter())[top] += count
        counts = {same.most_common(1)[0][0]: same.total() for same in spellings.values()}
        total = sum(counts.values())
        require(total > 0 or bool(known), f"{self.files.train} has neither labels nor answers that can be read.")
        if known and not any(map(answers.find, counts)):
            return []  # These are other names for the same classes, which the teacher will refuse.
        fewest = min(FEWEST_ANSWERS, max(2, total // 200))
        return [
            name
            for name, count in counts.items()
            if not answers.find(name) and count >= fewest and count / total * known.total() <= MOST_EXPECTED_LABELS
        ]

    def add(self, piece: Piece, role: str) -> None:
        if role in self.by_answers:
            tops = map(self.top, piece.answers)
            piece = replace(piece, labels=[top if class_key(top) in self.codes else "" for top in tops])
        super().add(piece, "train" if role in self.by_answers else role)  # A test row may then lack a label.

    def classes(self) -> tuple[list[str], np.ndarray, list[str]]:
        for name in self.counts:
            self.places.setdefault(name, str(self.files.train))
        classes, rows, notes = super().classes()
        for role in sorted(self.by_answers, reverse=True):
            notes.append(
                f"{self.files.paths[role].name} has no true labels, so the first choices in "
                f"{self.files.answer_column!r} stand in for them, and scores on its rows are agreement, not accuracy."
            )
        if self.added and "train" not in self.by_answers:
            notes.append(f"Classes that only the answers name, and that no test row checks: {listed(self.added, 10)}.")
        return classes, rows, notes
