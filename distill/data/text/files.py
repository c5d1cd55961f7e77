"""A user's own labelled texts."""

from pathlib import Path

from distill.data.dataset import Dataset
from distill.data.table_files import full_path
from distill.data.text.altered import with_altered_copies
from distill.data.text.cache import load_corpus
from distill.data.text.corpus import Corpus
from distill.errors import UserError


def load(
    train: str | Path | None,
    test: str | Path | None = None,
    unlabeled: str | Path | None = None,
    text_column: str | list[str] = "text",
    label_column: str = "label",
    test_share: float = 0.2,
    split_seed: int = 0,
    vocabulary: int = 30_000,
    max_length: int = 400,
    task: str | None = None,
    answer_column: str | None = None,
    altered_copies: int = 0,
) -> Dataset:
    """With no `test` file, `test_share` of each class is held out: the same rows for every training seed."""
    if train is None:
        raise UserError("dataset=text_files needs your table of labelled texts: add dataset.train=FILE.")
    columns = (text_column,) if isinstance(text_column, str) else tuple(text_column)
    if len(columns) not in (1, 2):
        raise UserError(f"dataset.text_column takes one column, or two for pairs of texts, and not {len(columns)}.")
    if label_column.strip().casefold() in [column.strip().casefold() for column in columns]:
        raise UserError(f"dataset.text_column and dataset.label_column both name {label_column!r}.")
    corpus = Corpus(
        train=full_path(train),
        test=None if test is None else full_path(test),
        unlabeled=None if unlabeled is None else full_path(unlabeled),
        text_columns=columns,
        label_column=label_column,
        test_share=test_share,
        split_seed=split_seed,
        vocabulary=vocabulary,
        max_length=max_length,
        task=task,
        answer_column=answer_column,
    )
    return with_altered_copies(load_corpus(corpus.name, corpus), altered_copies)
