"""Some rows of a file, with their labels and answers as the file writes them."""

from collections.abc import Sequence
from dataclasses import dataclass

from distill.data.table_files import TableFiles
from distill.data.tables import Table
from distill.data.tables.names import folded


@dataclass(frozen=True)
class Piece:
    texts: list[str]
    labels: Sequence[str] = ()
    numbers: Sequence[int] = ()  # Each row's number in its file, for messages.
    first_class: int = 0  # Where labels are numbered, this is the first class's number.
    answers: Sequence[str] = ()
    decimal_comma: bool = False


def table_piece(files: TableFiles, table: Table, role: str, texts: list[str]) -> Piece:
    """With answers, the label column may be absent. Only the training table must have answers."""
    label, answer, blanks = files.label_column, files.answer_column, [""] * len(table.frame)
    answers = blanks if answer else []
    if answer and (role == "train" or table.find(answer)):
        answers = table.column(answer, "teacher.column=NAME").tolist()
    if role == "unlabeled":
        labels = []
    elif answer and (folded(label) == folded(answer) or (label == "label" and not table.find(label))):
        labels = blanks
    else:
        labels = table.column(label, "dataset.label_column=NAME").tolist()
    return Piece(texts, labels, table.frame.index, answers=answers, decimal_comma=table.decimal_comma)
