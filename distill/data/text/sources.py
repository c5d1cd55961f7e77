"""Reading texts and their labels, a few megabytes at a time, from users' files and publishers' layouts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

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


def read_pieces(corpus: Corpus, role: str) -> Iterator[Piece]:
    path = corpus.files[role]
    if role == "unlabeled":
        yield from map(Piece, read_texts(path, corpus.text_column))
    elif corpus.published and path.is_dir():
        yield from review_folders(path)
    elif corpus.published:
        for table in read_chunks(path, header=None, expect=["label", "text", "sentence"]):
            column, label = table.find("text", "sentence"), table.find("category") or "label"
            yield labelled(table, column, label) if column else zhang_piece(table, corpus.published)
    else:
        for table in read_chunks(path, expect=[corpus.text_column, corpus.label_column]):
            require_column(table, corpus.text_column, "dataset.text_column=NAME")
            require_column(table, corpus.label_column, "dataset.label_column=NAME")
            yield labelled(table, corpus.text_column, corpus.label_column)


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
    if format_suffix(path) == ".txt" and path.is_file() and not names_column(next(text_lines(path), ""), column):
        yield from read_lines(path)
        return
    for table in read_chunks(path, expect=[column]):
        require_column(table, column, option)
        yield table.column(column).tolist()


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
