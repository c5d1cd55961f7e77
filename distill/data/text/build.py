"""Tokenising a corpus into a cache folder, with one pass over its files and its tokens kept on disk.

Words are first numbered as they come. Only when all rows are known can the test rows be drawn, the others'
words counted and the vocabulary chosen; a last pass then renumbers the tokens.
"""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch

from distill.data.dataset import PAIR_SIGN, UNLABELED
from distill.data.labels import labels_for
from distill.data.labels.classes import Labels
from distill.data.splits import hold_out_share, strata_of
from distill.data.text.corpus import DESCRIPTION, ROWS, TOKENS, Corpus, mapped
from distill.data.text.sources import read_pieces
from distill.data.text.tokenizer import split_words
from distill.data.tokens import RESERVED, UNKNOWN, Tokens, text_form
from distill.errors import UserError, require
from distill.files import write_json
from distill.wording import listed

ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Draft:
    """Every row of the training, test and unlabelled files, in that order."""

    path: Path  # This file has their tokens, as indices into `words`.
    words: list[str]
    lengths: np.ndarray
    cut: np.ndarray
    hashes: np.ndarray
    rows: Counter[str]  # Their number in each file.
    texts_digest: str

    def tokens(self, wanted: np.ndarray) -> Iterator[np.ndarray]:
        with self.path.open("rb") as file:
            for start in range(0, len(self.lengths), ROWS_AT_ONCE):
                rows = slice(start, start + ROWS_AT_ONCE)
                tokens = np.fromfile(file, np.int32, self.lengths[rows].sum())
                yield tokens[np.repeat(wanted[rows], self.lengths[rows])]


def build(corpus: Corpus, folder: Path) -> None:
    collected = labels_for(corpus, lambda role: read_pieces(corpus, role))
    draft = write_draft(corpus, collected, folder / "draft")
    classes, labels, notes = collected.classes()
    task, given = collected.task, torch.from_numpy(labels)
    is_test = np.pad(test_mask(corpus, draft, strata_of(task, given)), (0, draft.rows["unlabeled"]))
    labels = torch.cat([given, task.no_labels(given, draft.rows["unlabeled"])]).numpy()
    # Copies of test texts must not reach the vocabulary. Those in the training file keep their row numbers, and
    # each split leaves them out.
    as_in_test = np.isin(draft.hashes, draft.hashes[is_test])
    extra = np.arange(len(labels)) >= draft.rows["train"] + draft.rows["test"]
    leaks = extra & as_in_test
    kept = ~leaks & (~extra | (draft.lengths > 0))

    chosen = commonest_words(draft, kept & ~as_in_test, corpus.vocabulary - len(RESERVED))
    numbers = np.full(len(draft.words), UNKNOWN, np.int32)
    numbers[chosen] = np.arange(len(chosen)) + len(RESERVED)
    with (folder / TOKENS).open("wb") as file:
        file.writelines(numbers[tokens].data for tokens in draft.tokens(kept))
    draft.path.unlink()

    offsets = np.append(0, np.cumsum(draft.lengths[kept]))
    test_rows, omitted = np.flatnonzero(is_test[kept]), np.flatnonzero(~kept)
    hashes = draft.hashes[kept]
    np.savez(folder / ROWS, offsets=offsets, labels=labels[kept], test_rows=test_rows, omitted=omitted, hashes=hashes)
    form = text_form(RESERVED + [draft.words[index] for index in chosen], corpus.max_length)
    first, *second = corpus.text_columns
    form |= {"text_column": [first, *second] if second else first, "label_column": corpus.label_column}
    if second:
        require(PAIR_SIGN in form["vocabulary"], "dataset.vocabulary or dataset.max_length is too small for pairs.")
        form["separator"] = form["vocabulary"].index(PAIR_SIGN)
    notes += row_notes(corpus, draft, is_test, kept, leaks)
    if labels.ndim == 1 and len(untested := np.setdiff1d(range(len(classes)), labels[is_test])):
        notes.append(f"Classes with no test text: {listed((classes[at] for at in untested), 10)}.")
    digest = Tokens(mapped(folder / TOKENS), offsets, form).digest
    facts = {"form": form, "digest": digest, "classes": classes, "notes": notes, "agreement": collected.agreement}
    write_json(folder / DESCRIPTION, facts | {"texts_digest": draft.texts_digest})


def write_draft(corpus: Corpus, labels: Labels, path: Path) -> Draft:
    numbers: dict[str, int] = defaultdict(count().__next__)
    columns, digest = [], hashlib.sha256()
    rows: Counter[str] = Counter()
    with path.open("wb") as file:
        for role, source in corpus.paths.items():
            has_words = False
            for piece in read_pieces(corpus, role):
                labels.add(piece, role)
                words = split_words(piece.texts, corpus.max_length)
                file.write(np.fromiter(map(numbers.__getitem__, words.distinct), np.int32)[words.indices].data)
                columns.append((words.lengths, words.cut, words.hashes()))
                digest.update("\0".join([*piece.texts, ""]).encode())
                rows[role] += len(piece.texts)
                has_words |= bool(words.distinct)
            if not has_words:
                raise UserError(f"{source} has no texts.")
    lengths, cut, hashes = map(np.concatenate, zip(*columns, strict=True))
    return Draft(path, list(numbers), lengths, cut, hashes, rows, digest.hexdigest())


def test_mask(corpus: Corpus, draft: Draft, labels: np.ndarray) -> np.ndarray:
    if corpus.test is not None:
        is_test = (np.arange(len(labels)) >= draft.rows["train"]) & (labels != UNLABELED)
        require(is_test.any(), f"{corpus.test} has neither labels nor answers.")
        return is_test
    # Shuffling distinct texts gives a text the same chance however often it is repeated.
    rows = np.flatnonzero(labels != UNLABELED)
    _, firsts, groups = np.unique(draft.hashes[rows], return_index=True, return_inverse=True)
    turns = np.argsort(np.argsort(firsts)[np.random.RandomState(corpus.split_seed).permutation(len(firsts))])
    order = rows[np.argsort(turns[groups], kind="stable")]
    is_test = np.isin(np.arange(len(labels)), hold_out_share(labels, draft.hashes, order, corpus.test_share))
    if not is_test.any():
        raise UserError(
            f"No class in {corpus.train} has two different texts, so none can be held out for testing. "
            "Are dataset.text_column and dataset.label_column the right columns?"
        )
    return is_test


def commonest_words(draft: Draft, rows: np.ndarray, most: int) -> list[int]:
    """Ties go by spelling, not by the order of appearance, in which test rows have a say."""
    counts = np.zeros(len(draft.words), np.int64)
    for tokens in draft.tokens(rows):
        counts += np.bincount(tokens, minlength=len(counts))
    rank = (-counts).tolist()
    return heapq.nsmallest(most, np.flatnonzero(counts).tolist(), key=lambda word: (rank[word], draft.words[word]))


def row_notes(corpus: Corpus, draft: Draft, is_test: np.ndarray, kept: np.ndarray, leaks: np.ndarray) -> list[str]:
    tests, cut = int(is_test.sum()), draft.cut[kept]
    notes = []
    if cut.any():
        notes.append(f"{cut.mean():.1%} of the texts ({cut.sum():,}) were cut at {corpus.max_length} tokens.")
    if corpus.test is None:
        notes.append(f"{tests:,} labelled texts were held out as every seed's test set.")
    if leaks.any():
        notes.append(f"{leaks.sum():,} unlabelled texts were left out because they are also test texts.")
    if empty := (draft.lengths[kept] == 0).sum():
        notes.append(f"{empty:,} of the texts are empty.")
    return notes
