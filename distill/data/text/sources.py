"""Reading texts and their labels, a few megabytes at a time, from users' files and publishers' layouts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from distill.data.dataset import PAIR_SEPARATOR
from distill.data.table_files import TableFiles
from distill.data.tables import Table, format_suffix, read_chunks
from distill.data.tables.cells import LONGEST_CELL, text_blocks, text_lines, too_long
from distill.data.tables.names import folded
from distill.data.text.corpus import Corpus
from distill.errors import UserError

FILES_AT_ONCE = 2000


@dataclass(frozen=True)
class Piece:
    texts: list[str]
    labels: Sequence[str] = ()  # as written
    numbers: Sequence[int] = ()  # of the rows in their file
    first_class: int = 0  # the label of the first class, where labels are numbered
    answers: Sequence[str] = ()  # another model's, as written
    decimal_comma: bool = False


def read_pieces(corpus: Corpus, role: str) -> Iterator[Piece]:
    path = corpus.files[role]
    if role == "unlabeled" and len(corpus.text_columns) == 1 and has_lines(path, *corpus.text_columns):
        yield from (Piece(lines, answers=[""] * len(lines)) for lines in read_lines(path))
    elif corpus.published and path.is_dir():
        yield from review_folders(path)
    elif corpus.published:
        for table in read_chunks(path, header=None, expect=["label", "text", "sentence"]):
            column, label = table.find("text", "sentence"), table.find("category") or "label"
            yield labelled(table, column, label) if column else zhang_piece(table, corpus.published)
    else:
        for table in read_chunks(path, expect=[*corpus.text_columns, corpus.label_column]):
            yield table_piece(corpus, table, role, table_texts(table, corpus.text_columns, "dataset.text_column=NAME"))


def table_texts(table: Table, columns: Sequence[str], option: str) -> list[str]:
    """One column's texts, or two columns' as pairs."""
    for column in columns:
        require_column(table, column, option)
    cells = [table.column(column).tolist() for column in columns]
    return cells[0] if len(cells) == 1 else list(map(PAIR_SEPARATOR.join, zip(*cells, strict=True)))


def table_piece(files: TableFiles, table: Table, role: str, texts: list[str]) -> Piece:
    """With answers, the label column may be absent. Only the training table must have answers."""
    blanks, labels, answers = [""] * len(table.frame), files.label_column, files.answer_column
    if answers and role == "train":
        require_column(table, answers, "teacher.column=NAME")
    piece = Piece(texts, (), table.frame.index, decimal_comma=table.decimal_comma)
    if answers:
        piece = replace(piece, answers=table.column(answers).tolist() if table.find(answers) else blanks)
    if role == "unlabeled":
        return piece
    if answers and (folded(labels) == folded(answers) or (labels == "label" and not table.find(labels))):
        return replace(piece, labels=blanks)
    require_column(table, labels, "dataset.label_column=NAME")
    return replace(piece, labels=table.column(labels).tolist())


def labelled(table: Table, text: str, label: str) -> Piece:
    return Piece(table.column(text).tolist(), table.column(label).tolist(), table.frame.index)


def require_column(table: Table, name: str, option: str) -> None:
    try:
        table.column(name)
    except UserError as error:
        raise UserError(f"{error} The first row must name the columns; choose one with {option}.") from None


def zhang_piece(table: Table, name: str) -> Piece:
    """The layout of Zhang et al.: the class, from 1, and then the parts of the text."""
    label, *parts = (column for _, column in table.frame.items())
    if not parts:
        raise UserError(f"{table.path} is not {name}: it has one column. Delete it to download the set.")
    texts = parts[0]
    for part in parts[1:]:
        texts = texts + " " + part
    # AG News has a bare backslash where a line ended, so an n after it begins a word.
    escapes = {"\\": " "} if name == "ag_news" else {"\\n": "\n", '\\"': '"'}
    for escape, meaning in escapes.items():
        texts = texts.str.replace(escape, meaning, regex=False)
    return Piece(texts.str.strip().tolist(), label.tolist(), table.frame.index, first_class=1)


def review_folders(folder: Path) -> Iterator[Piece]:
    """IMDB's layout: a file for each review."""
    for label, name in enumerate(["neg", "pos"]):
        paths = sorted((folder / name).glob("[!.]*.txt"), key=str)
        if not paths:
            raise UserError(f"{folder / name} holds no reviews. Delete {folder.parent} to download it again.")
        for start in range(0, len(paths), FILES_AT_ONCE):
            texts = ["".join(text_blocks(path)) for path in paths[start : start + FILES_AT_ONCE]]
            yield Piece(texts, [str(label)] * len(texts), range(start + 1, start + 1 + len(texts)))


def read_texts(path: Path, column: str, option: str = "dataset.text_column=NAME") -> Iterator[list[str]]:
    """The texts of a table's column, or the lines of a .txt file whose first line does not name that column."""
    if has_lines(path, column):
        yield from read_lines(path)
        return
    for table in read_chunks(path, expect=[column]):
        require_column(table, column, option)
        yield table.column(column).tolist()


def has_lines(path: Path, *columns: str) -> bool:
    """Whether it is a .txt file with a text on each line, and no table with one of these columns."""
    if format_suffix(path) != ".txt" or not path.is_file():
        return False
    first = next(text_lines(path), "")
    return not any(names_column(first, column) for column in columns)


def names_column(line: str, column: str) -> bool:
    """Not split at a comma and a space: "call, text, or write" is a text."""
    return folded(column) in (folded(cell.strip().strip('"')) for cell in re.split(r"\t|[,;|](?! )", line))


def read_lines(path: Path) -> Iterator[list[str]]:
    """A blank line is an empty text, so that line n stays row n; those at the end are dropped."""
    blank = number = 0
    for block in text_blocks(path):
        lines = block.removesuffix("\n").split("\n")
        number += len(lines)
        if len(lines[-1]) > LONGEST_CELL:  # A line that long ends its block.
            raise too_long(path, number)
        texts = [""] * blank + [line.strip() for line in lines]
        end = next((row for row in range(len(texts), 0, -1) if texts[row - 1]), 0)
        blank = len(texts) - end
        yield texts[:end]
