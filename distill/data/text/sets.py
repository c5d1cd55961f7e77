"""The public text data sets."""

from dataclasses import replace
from pathlib import Path

from distill.data.catalog import entry_for, files_in, locate
from distill.data.dataset import Dataset
from distill.data.text.altered import with_altered_copies
from distill.data.text.cache import load_corpus
from distill.data.text.corpus import Corpus
from distill.errors import UserError

NEARLY_ALL = 0.99  # a copy without its few duplicates is still the full set


def load(
    name: str, data_dir: Path, vocabulary: int = 30_000, max_length: int = 400, altered_copies: int = 0
) -> Dataset:
    entry = entry_for(name)
    if entry.kind != "text":
        raise UserError(f"{name} is not a text data set.")
    folder = locate(name, data_dir)
    train, test = files_in(folder.absolute(), entry, loose=folder != data_dir)
    names = class_names(train.parent) or entry.classes
    corpus = Corpus(
        train=train, test=test, vocabulary=vocabulary, max_length=max_length, published=name, class_names=names
    )
    data = load_corpus(name, corpus)
    rows = len(data.labels) - len(data.test_rows), len(data.test_rows)
    data = with_altered_copies(data, altered_copies)
    if all(ours >= NEARLY_ALL * theirs for ours, theirs in zip(rows, entry.rows, strict=True)):
        return data
    note = (
        f"This is a subset: {rows[0]:,} training and {rows[1]:,} test texts of the publisher's "
        f"{entry.rows[0]:,} and {entry.rows[1]:,}. Its scores do not compare with published ones."
    )
    return replace(data, subset=True, notes=[note, *data.notes])


def class_names(folder: Path) -> tuple[str, ...]:
    path = folder / "classes.txt"
    lines = path.read_text("utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    return tuple(line.strip() for line in lines if line.strip())
