"""Reading texts and their labels, a few megabytes at a time, from users' files and publishers' layouts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from distill.data.dataset import PAIR_SEPARATOR
from distill.data.labels.pieces import Piece, table_piece
from distill.data.tables import Table, format_suffix, read_chunks
from distill.data.tables.cells import LONGEST_CELL, text_blocks, text_lines, too_long
from distill.data.tables.names import folded
from distill.data.text.corpus import Corpus
from distill.errors import UserError

FILES_AT_ONCE = 2000


def read_pieces(corpus: Corpus, role: str) -> Iterator[Piece]:
    path = corpus.paths[role]
    if role == "unlabeled" and len(corpus.text_columns) == 1 and has_lines(path, *corpus.text_columns):
        yield from (Piece(lines, answers=[""] * len(lines)) for lines in read_lines(path))
    elif corpus.published and path.is_dir():
        yield from review_folders(path)
    elif corpus.published:
        for table in read_chunks(path, header=None, expect=["label", "text", "sentence"]):
            column, label = table.find("text", "sentence"), table.find("category") or "label"
            if column:
                yield Piece(table.column(column).tolist(), table.column(label).tolist(), table.frame.index)
            else:
                yield zhang_piece(table, corpus.published)
    else:
        for table in read_chunks(path, expect=[*corpus.text_columns, corpus.label_column]):
            yield table_piece(corpus, table, role, table_texts(table, corpus.text_columns, "dataset.text_column=NAME"))


def table_texts(table: Table, columns: Sequence[str], option: str) -> list[str]:
    """One column's texts, or two columns' as pairs."""
    cells = [table.column(column, option).tolist() for column in columns]
    return cells[0] if len(cells) == 1 else list(map(PAIR_SEPARATOR.join, zip(*cells, strict=True)))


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
