"""The one splitter: copies stay together, every class trains, and the counts are as asked."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import distill
from distill.data.dataset import Dataset, Tensors
from distill.data.splits import Splitting, hold_out_share, in_proportion

ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 40)), min_size=12, max_size=80)


def texts(labels, words, test):
    inputs = Tensors(torch.tensor(words)[:, None], {"kind": "text"})
    return Dataset("texts", inputs, torch.tensor(labels), list("abcd"), torch.arange(test))


@given(ROWS, st.floats(0.05, 0.95))
def test_a_test_set_keeps_copies_together_and_every_class_in_training(rows, share):
    labels, hashes = np.array(rows).T
    is_test = np.isin(np.arange(len(rows)), hold_out_share(labels, hashes, np.arange(len(rows)), share))
    assert not set(hashes[is_test]) & set(hashes[~is_test])
    assert set(labels[~is_test]) == set(labels)


@given(ROWS, st.sampled_from([None, 8]), st.integers(0, 2), st.integers(0, 5))
def test_no_copy_crosses_a_seeds_split_and_every_class_trains(rows, budget, reserve, seed):
    labels, words = zip(*rows, strict=True)
    data = texts(labels, words, 2)
    try:
        split = Splitting(0.25, budget, reserve).split(data, seed)
    except distill.UserError:
        assume(False)
    train, validation, test, unlabeled, pool = ({words[row] for row in part.tolist()} for part in vars(split).values())
    assert not (train | unlabeled | pool) & (validation | test) and not validation & test and not train & pool
    assert set(data.labels[split.train].tolist()) == set(labels[2:])
    assert budget is None or len(split.train) + len(split.validation) + len(split.reserve) == budget


@given(st.lists(st.integers(1, 300), min_size=2, max_size=9), st.floats(0, 1))
def test_a_budget_of_labels_follows_the_classes_sizes(sizes, share):
    sizes = np.array(sizes)
    total = len(sizes) + round(share * (sizes.sum() - len(sizes)))
    counts = in_proportion(sizes, total)
    assert counts.sum() == total and (counts >= 1).all() and (counts <= sizes).all()
    assert np.abs(counts - total * sizes / sizes.sum()).max() < len(sizes)


@pytest.mark.parametrize(("labels", "validation"), [(20, 0), (1000, 0), (2000, 300)])
def test_labels_that_are_too_few_to_choose_an_epoch_all_train(labels, validation):
    data = distill.from_tensors(torch.randn(4000, 3), torch.arange(4000) % 4)
    split = Splitting(labels=labels).split(data, 0)
    assert (len(split.train), len(split.validation)) == (labels - validation, validation)
    assert len(Splitting(0.5, labels).split(data, 0).validation) == labels / 2


def test_repeated_vectors_are_copies_unless_the_columns_leave_no_choice():
    labels = torch.arange(300) % 2
    copied = distill.from_tensors(torch.randn(60, 4).repeat(5, 1), labels)
    split = Splitting(0.2).split(copied, 0)
    assert not set(split.train.remainder(60).tolist()) & set(
        torch.cat([split.test, split.validation]).remainder(60).tolist()
    )
    switches = distill.from_tensors(torch.stack([labels, torch.arange(300) % 3], 1).float(), labels)
    assert len(Splitting(0).split(switches, 0).train) == 240


def test_texts_keep_their_test_set():
    with pytest.raises(distill.UserError, match="not for texts"):
        Splitting(reshuffle=True).split(texts([0, 1] * 5, range(1, 11), 2), 0)
