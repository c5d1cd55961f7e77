import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distill.data.text.tokenizer import split_words
from distill.data.tokens import RESERVED, encode, text_form

FORM = text_form([*RESERVED, "a", "b", "."], max_length=4)


def tokenize(texts, max_length=100):
    words = split_words(texts, max_length)
    return [[words.distinct[at] for at in part] for part in np.split(words.indices, words.lengths.cumsum())[:-1]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's GOOD,really!<br /><BR>snake_case 3.5", "it ' s good , really ! snake_case 3 . 5"),
        ("Café CAFE\u0301 Straße", "café café straße"),
        ("Привет,\u00a0«МИР»", "привет , « мир »"),
        ("हिन्दी भाषा। مَرحبا", "हिन्दी भाषा । مَرحبا"),
        ("我爱AI。すし", "我 爱 ai 。 す し"),
        ("ไทย 한국어", "ไ ท ย 한국어"),
        ("❤\ufe0flove co\u00adop\u200bx\0y", "❤ love coop x y"),
        ("<unk>", "< unk >"),
        (" \n", ""),
    ],
)
def test_words(text, words):
    assert tokenize([text]) == [words.split()]


@given(st.lists(st.text("aZ9_ é.'<\n", max_size=12), max_size=6), st.integers(1, 8))
def test_splitting_many_texts_equals_a_regular_expression_on_each(texts, cap):
    expected = [re.findall(r"\w+|[^\w\s]", text.lower()) for text in texts]
    assert tokenize(texts, cap) == [words[:cap] for words in expected]
    assert split_words(texts, cap).cut.tolist() == [len(words) > cap for words in expected]


@given(st.lists(st.text(), max_size=5))
def test_a_text_does_not_depend_on_its_neighbours(texts):
    texts = [*texts, "<br", "/>"]
    assert tokenize(texts) == [tokenize([text])[0] for text in texts]


@pytest.mark.parametrize("device", ["cpu", "resident", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_batches_are_padded_capped_and_at_least_one_wide(device):
    tokens = encode(["A b.", "", "b what a a a"], FORM)
    if device == "resident":  # the accelerator's path, on the CPU
        tokens.resident = tokens.with_padding(torch.device("cpu"))
    else:
        tokens = tokens.to(torch.device(device))
    batch = tokens.take(torch.tensor([2, 1, 0]))
    assert batch.dtype == torch.int64
    assert batch.tolist() == [[3, 1, 2, 2], [0, 0, 0, 0], [2, 3, 4, 0]]
    assert tokens.take(torch.tensor([1])).tolist() == [[0]]
    assert tokens.lengths.tolist() == [3, 0, 4]


def test_the_digest_follows_words_and_boundaries():
    digests = [encode(texts, FORM).digest for texts in (["a b", "a"], ["A  b", "a"], ["a", "b a"], ["a a", "a"])]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3
