"""From labels as people write them to classes."""

import re
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import pairwise

import numpy as np

from distill.data.dataset import UNLABELED
from distill.data.false_classes import refuse_false_classes
from distill.data.labels.pieces import Piece
from distill.data.table_files import TableFiles
from distill.data.tables.names import DECIMAL, MISSING, class_key
from distill.errors import UserError
from distill.tasks.task import CLASSIFICATION, Task

MOST_CLASSES = 10_000
SHEET_ERROR = re.compile(r"#(?:N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)")


def value(label: str) -> Decimal:
    return Decimal(label.replace(",", "."))


class Labels:
    """Collects the labels of a data set, training file first, and then numbers its classes."""

    task: Task = CLASSIFICATION
    agreement = False  # The test labels are another model's answers.

    def __init__(self, files: TableFiles) -> None:
        self.files = files
        self.counts: Counter[str] = Counter()  # The rows with each spelling.
        self.places: dict[str, str] = {}  # Where each spelling first stands, for messages.
        self.codes: dict[str, int] = {}  # Each class's number by its `class_key`, in the order met.
        self.rows: list[np.ndarray] = []
        self.named = {str(number): name for number, name in enumerate(files.class_names)}

    def add(self, piece: Piece, role: str) -> None:
        codes: dict[str, int] = {}
        for label, count in Counter(piece.labels).items():
            if label not in self.places or self.named:
                self.places[label] = f"{self.files.paths[role]}, row {piece.numbers[piece.labels.index(label)]}"
            if SHEET_ERROR.fullmatch(label) or (role == "test" and not label):
                raise UserError(f"{self.places[label]} has no label. Label the row or delete it.")
            if not label:
                codes[label] = UNLABELED
                continue
            self.counts[label] += count
            codes[label] = self.numbered(label, piece.first_class) if self.named else self.code(label, role)
        self.rows.append(np.array([codes[label] for label in piece.labels], np.int64))

    def numbered(self, label: str, first: int) -> int:
        last = first + len(self.named) - 1
        if not class_key(label).isdecimal() or not first <= int(class_key(label)) <= last:
            raise UserError(f"{self.places[label]}: the label {label[:40]!r} is not a class from {first} to {last}.")
        return int(class_key(label)) - first

    def code(self, label: str, role: str) -> int:
        if class_key(label) not in self.codes:
            if role == "test":
                raise UserError(
                    f"{self.places[label]}: the label {label[:40]!r} is not in {self.files.train}, so no model "
                    "could learn it. Correct it, or add training rows that have it."
                )
            if len(self.codes) == MOST_CLASSES:
                raise UserError(
                    f"{self.files.train} has more than {MOST_CLASSES:,} different labels. "
                    "Is dataset.label_column the right column?"
                )
        return self.codes.setdefault(class_key(label), len(self.codes))

    def classes(self) -> tuple[list[str], np.ndarray, list[str]]:
        """The classes, each row's index into them, and notes for the report."""
        rows = np.concatenate(self.rows)
        if self.named:
            return list(self.named.values()), rows, []
        spellings = defaultdict(list)
        for label, _ in self.counts.most_common():
            spellings[class_key(label)].append(label)
        if not spellings:
            raise UserError(f"No row of {self.files.train} has a label.")
        if len(spellings) < 2:
            raise UserError(
                f"Every row of {self.files.train} has the label {next(iter(self.counts))[:40]!r}: "
                "a classifier needs at least two classes."
            )
        numbers = sorted(filter(DECIMAL.fullmatch, spellings), key=value)
        words = sorted(set(spellings) - set(numbers))
        counts = {key: sum(self.counts[label] for label in same) for key, same in spellings.items()}
        if self.files.task is None:
            refuse_false_classes(counts, str(self.files.train), "dataset.task={}")
        if len(numbers) > 1:
            self.check_numbered(numbers, words, spellings, counts)
        order = numbers + words
        notes = [
            f"The labels {' and '.join(map(repr, same))} count as one class."
            for same in spellings.values()
            if len(same) > 1
        ]
        indices = np.append(np.argsort([self.codes[key] for key in order]), UNLABELED)
        return [spellings[key][0] for key in order], indices[rows], notes

    def check_numbered(
        self, numbers: list[str], words: list[str], spellings: dict[str, list[str]], rows: dict[str, int]
    ) -> None:
        """Among numbered classes, refuse what would silently become one more."""
        for one, other in pairwise(numbers):
            if value(one) == value(other):
                one, other = spellings[one][0], spellings[other][0]
                raise UserError(
                    f"{self.places[other]}: the labels {other!r} and {one!r} are the same number. "
                    "Write one class one way, or give two classes different names."
                )
        if words and all(word in MISSING or rows[word] == 1 for word in words):
            label = spellings[words[0]][0]
            raise UserError(f"{self.places[label]} has no label: it reads {label[:40]!r} where the others are numbers.")
        *others, top = numbers
        total = sum(value(number) * rows[number] for number in others)
        if rows[top] == 1 and value(top) == total > value(others[-1]) + 1:
            raise UserError(f"{self.places[spellings[top][0]]} is a total: its label is the others' sum. Delete it.")
