"""The models with a tokenizer of their own: the linear baseline, and the bags of pieces and n-grams."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from tokenizers import Tokenizer

from distill.data.dataset import Dataset, Tensors
from distill.models import fast
from distill.models.alignment import GAIN, align
from distill.models.bag import Bag
from distill.models.inference import logits
from distill.models.letters import letter_tokenizer, letters
from distill.models.linear import Linear
from distill.models.ngrams import Ngrams
from distill.models.pieces import RESERVED, Pieces
from distill.models.tfidf import Tfidf
from distill.models.words import pair_features
from distill.training.deferred_adam import defer

TEXTS = ["my card is lost", "lost my cards", "a card was stolen", "transfer money", "money transfers", "send the money"]
LABELS = torch.tensor([0, 0, 0, 2, 2, 2])
ALL, NONE = torch.arange(6), torch.arange(0)
awkward = st.lists(st.text("abAB #.\t\0\x1e\x7féİß—我カ😀́") | st.text(), min_size=1, max_size=4)


def ours(inputs):
    return [inputs.flat[start:end].tolist() for start, end in zip(inputs.offsets, inputs.offsets[1:], strict=False)]


def theirs(tokenizer, texts):
    return [tokenizer.encode(text).ids for text in texts]


def dataset(texts=(*TEXTS, "zebra zebra")):
    labels = torch.zeros(len(texts), dtype=torch.int64)
    return Dataset("bank", letters(texts), labels, list("abc"), torch.tensor([len(texts) - 1]), texts=lambda: texts)


@given(awkward)
def test_letters_are_what_the_exported_tokenizer_gives(texts):
    assert ours(letters(texts)) == theirs(letter_tokenizer(10_000), texts)


@given(awkward)
def test_pieces_are_what_the_exported_tokenizer_gives(texts):
    pieces = Pieces([*RESERVED, "a", "b", "ab", "##a", "##ba", "##b", "#", ".", "ß", "##e", "我"], 12)
    texts = [*texts, "a" * 100, "a" * 101]
    assert ours(pieces.cut(letters(texts))) == theirs(Tokenizer.from_str(pieces.tokenizer_json()), texts)


def test_tfidf_is_scikit_learns():
    words = TfidfVectorizer(binary=True, ngram_range=(1, 2), token_pattern=r"\S+")
    union = make_union(words, TfidfVectorizer(binary=True, analyzer="char_wb", ngram_range=(3, 5)))
    wanted, found = union.fit_transform(TEXTS), Tfidf(2).count(letters(TEXTS), ALL)
    np.testing.assert_allclose((found @ found.T).toarray(), (wanted @ wanted.T).toarray(), atol=1e-5)


@pytest.fixture(scope="module")
def linear():
    model = Linear(3)
    model.fit_to_labels(letters(TEXTS), ALL, LABELS, NONE)
    return model


@given(
    texts=st.lists(st.lists(st.sampled_from([*" ".join(TEXTS).split(), "é", "!", "x" * 600])).map(" ".join), min_size=1)
)
def test_the_linear_models_exportable_path_gives_the_kernels_result(linear, texts):
    with fast.disabled():
        stock = logits(linear, letters(texts))
    torch.testing.assert_close(logits(linear, letters(texts)), stock, atol=1e-4, rtol=1e-4)


def test_a_loaded_linear_model_reads_misspelt_words_and_never_guesses_an_absent_class(linear):
    loaded = Linear(3)
    loaded.load_state_dict(linear.state_dict())
    found = logits(loaded, loaded.encode(["CARDD", "tranfers", ""])).softmax(1)
    assert found.argmax(1)[:2].tolist() == [0, 2]
    assert found[:, 1].max() < 0.01


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_the_linear_model_learns_each_task_from_vectors(task):
    values = 1000 + 50 * torch.randn(300, 2, generator=torch.Generator().manual_seed(0))
    truth = (values - 1000) / 50
    labels = {"classification": truth.argmax(1), "multilabel": (truth > 0).float(), "regression": truth[:, :1]}[task]
    model = Linear(1 if task == "regression" else 2, [2], task)
    model.fit_to_labels(Tensors(values), torch.arange(200), labels[:200], NONE)
    found = model(values[200:])
    guesses = {"classification": found.argmax(1), "multilabel": (found > 0).float(), "regression": found}[task]
    assert ((guesses - labels[200:]).abs() < 0.1).float().mean() > 0.93


@pytest.mark.parametrize(("kind", "pairs"), [(Bag, False), (Ngrams, False), (Ngrams, True)])
def test_fast_training_gives_stock_trainings_result(kind, pairs):
    data = dataset([*(f"{text}\x1e{text[::-1]}" for text in TEXTS[:5]), "", "zebra"])

    def trained():
        torch.manual_seed(0)
        model = kind(3, pieces=80, width=8, dropout=0, pairs=pairs, **({"hashed": 200_000} if kind is Ngrams else {}))
        model.prepare(data)
        options = {"lr": 0.01, "eps": 1e-4}
        lazy = defer(model, torch.optim.Adam, options)
        rest = [own for own in model.parameters() if all(own is not table.parameters[0] for table in lazy)]
        optimizers = [*lazy, torch.optim.Adam(rest, **options)]
        for rows in ALL.repeat(3).split(2):
            F.cross_entropy(model(model.own_inputs(data).take(rows)), LABELS[rows]).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        for table in lazy:
            table.release()
        return len(lazy), logits(model, model.own_inputs(data))

    tables, quick = trained()
    with fast.disabled():
        assert tables == 1 + (kind is Ngrams)
        torch.testing.assert_close(quick, trained()[1], atol=5e-3, rtol=0)


def test_a_pair_of_texts_with_the_same_words_has_nothing_unmatched():
    vectors = torch.eye(4)[torch.tensor([[0, 1, 1, 0], [0, 1, 2, 0]])]
    unmatched, matches = align(vectors, torch.tensor([[1.0, 1, 0, 0], [0, 0, 1, 1]]).expand(2, -1, -1))
    assert unmatched[:, :4].tolist() == [[0, 0, 0, 0], [0, 1, 1, 0]]
    assert (matches / GAIN).tolist() == [[0, 0, 0, 0, 0, 1] * 2, [0.5, 0, 0, 0, 0, 0.5] * 2]


def test_a_pair_model_that_was_saved_without_alignment_gives_the_same_outputs():
    model, first = Bag(3, pieces=10, width=8, pairs=True).eval(), torch.randn(256, 32)
    model.prepare(dataset())
    model.load_state_dict(model.state_dict() | {"head.0.weight": first})
    u, v = model.norm(F.normalize(model.embedding.weight[torch.tensor([[3, 4], [5, 6]])].sum(1)))[:, None]
    wanted = model.head[2](F.linear(pair_features(u, v), first, model.head[0].bias).relu())
    torch.testing.assert_close(model(torch.tensor([[3, 4, 2, 5, 6, 0]])), wanted, atol=1e-4, rtol=1e-4)


def test_a_students_pieces_are_saved_with_its_weights_and_owe_nothing_to_test_texts():
    model, loaded = Ngrams(3, pieces=200), Ngrams(3, pieces=200)
    model.prepare(dataset())
    torch.nn.init.normal_(model.ngrams.weight)
    loaded.load_state_dict(model.state_dict())
    assert "money" in loaded.pieces.vocabulary
    assert not any("z" in piece for piece in loaded.pieces.vocabulary)
    assert torch.equal(logits(loaded, loaded.encode(TEXTS)), logits(model, model.encode(TEXTS)))
