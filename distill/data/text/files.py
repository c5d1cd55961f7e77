"""A user's own labelled texts."""

from pathlib import Path

from distill.data.dataset import Dataset
from distill.data.table_files import full_path
from distill.data.text.cache import load_corpus
from distill.data.text.corpus import Corpus
from distill.errors import UserError


def load(
    train: str | Path | None,
    test: str | Path | None = None,
    unlabeled: str | Path | None = None,
    text_column: str = "text",
    label_column: str = "label",
    test_share: float = 0.2,
    split_seed: int = 0,
    vocabulary: int = 30_000,
    max_length: int = 400,
    task: str | None = None,
    answer_column: str | None = None,
) -> Dataset:
    """With no `test` file, `test_share` of each class is held out: the same rows for every training seed."""
    if train is None:
        raise UserError("dataset=text_files needs your table of labelled texts: add dataset.train=FILE.")
    if text_column.strip().casefold() == label_column.strip().casefold():
        raise UserError(f"dataset.text_column and dataset.label_column both name {text_column!r}.")
    corpus = Corpus(
        train=full_path(train),
        test=None if test is None else full_path(test),
        unlabeled=None if unlabeled is None else full_path(unlabeled),
        text_column=text_column,
        label_column=label_column,
        test_share=test_share,
        split_seed=split_seed,
        vocabulary=vocabulary,
        max_length=max_length,
        task=task,
        answer_column=answer_column,
    )
    return load_corpus(corpus.name, corpus)
