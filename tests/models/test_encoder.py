"""Sentence encoders, the cache of their vectors, and the teachers' head."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from distill.errors import UserError
from distill.models.fast import int8
from distill.models.inference import logits
from distill.models.letters import letters
from distill.models.pretrained.encoder import SentenceEncoder, _shared
from distill.models.pretrained.vectors import cached_vectors
from distill.models.saved import load_model
from distill.teachers.encoder import Encoder
from distill.teachers.head.shares import Shares, estimate_shares, with_shares
from distill.teachers.head.solver import Features, Solver
from distill.teachers.tfidf import TfidfTeacher

WORDS = [f"{topic}{number}" for topic in "abc" for number in range(40)]
TEXTS = ["a1 b2 c3", "a1", "b7 b7 c1", "", "c5 " * 50]


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def tiny_encoder(folder, kind="bert"):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    vocabulary = {word: number for number, word in enumerate(["[CLS]", "[PAD]", "[SEP]", "[UNK]", *WORDS])}
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=124, max_position_embeddings=16, pad_token_id=1, **sizes
    )
    network = transformers.AutoModel.from_config(config).eval()
    network.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return network, tokenizer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tiny_encoder(path := tmp_path_factory.mktemp("encoder"))
    return path


def topics(count, seed=0):
    """Each text has four of its class's forty words, so a few labels leave most words unknown."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    return [" ".join(WORDS[40 * label + word] for word in random.integers(40, size=4)) for label in labels], labels


@pytest.mark.parametrize(("kind", "length"), [("bert", 16), ("roberta", 14), ("electra", 16)])
def test_vectors_follow_the_models_own_prompt_length_pooling_and_modules(tmp_path, kind, length):
    network, tokenizer = tiny_encoder(tmp_path, kind)
    parts = {"Transformer": "", "Pooling": "pool", "Dense": "dense", "Normalize": "unit"}
    write(tmp_path / "modules.json", [{"type": f"models.{name}", "path": path} for name, path in parts.items()])
    pooling = {"pooling_mode_max_tokens": True, "pooling_mode_mean_tokens": True, "include_prompt": False}
    write(tmp_path / "pool" / "config.json", pooling)
    write(tmp_path / "dense" / "config.json", {"activation_function": "torch.nn.modules.activation.Tanh"})
    write(tmp_path / "config_sentence_transformers.json", {"prompts": {"q": "c9 "}, "default_prompt_name": "q"})
    weight = torch.randn(5, 128) / 20
    safetensors.torch.save_file({"linear.weight": weight}, tmp_path / "dense" / "model.safetensors")
    tokenizer.enable_truncation(length)
    states = [network(torch.tensor([tokenizer.encode(f"c9 {text}").ids]))[0][0, 2:] for text in TEXTS]
    wanted = F.normalize(torch.stack([torch.cat([own.amax(0), own.mean(0)]) @ weight.T for own in states]).tanh())
    torch.testing.assert_close(SentenceEncoder(str(tmp_path), int8=False).embed(TEXTS), wanted)
    table = network.get_input_embeddings().weight.detach()
    found = SentenceEncoder(str(tmp_path)).word_vectors(["a1", "a0 a2", ""])
    torch.testing.assert_close(found, torch.stack([table[5], (table[4] + table[6]) / 2, 0 * table[0]]))
    assert F.cosine_similarity(SentenceEncoder(str(tmp_path)).embed(TEXTS), wanted).min() > 0.999


@pytest.mark.skipif(not int8.supports(), reason="needs AVX2")
@given(st.integers(0, 2**31), st.integers(1, 70), st.sampled_from([1, 3, 9]))
def test_int8_products_never_overflow_and_ignore_the_rest_of_the_batch(seed, rows, power):
    torch.manual_seed(seed)
    weight, bias = torch.randn(64, 128) ** power, torch.randn(64)
    inputs = torch.cat([weight, -weight, torch.randn(rows, 128) ** power, torch.zeros(1, 128)])  # Aligned is the worst.
    layer = int8.Int8Linear(weight, bias)
    error = (layer(inputs) - F.linear(inputs, weight, bias)).abs()
    assert (error <= 0.03 * inputs.norm(dim=1)[:, None] * weight.norm(dim=1)).all()
    assert torch.equal(layer(inputs[-2:]), layer(inputs)[-2:])


def test_each_text_is_embedded_once_across_files_and_interruptions(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("DISTILL_CACHE", str(tmp_path))
    monkeypatch.setattr("distill.models.pretrained.vectors.TEXTS_AT_ONCE", 2)
    monkeypatch.setattr("distill.models.pretrained.vectors.MOST_BYTES_IN_MEMORY", 0)
    encoder, embedded = SentenceEncoder(str(folder)), []
    embed, wanted = encoder.embed, encoder.embed(TEXTS).numpy()

    def counting(texts):
        if len(embedded) == 2 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            raise KeyboardInterrupt
        embedded.extend(texts)
        return embed(texts)

    encoder.embed = counting
    with pytest.raises(KeyboardInterrupt):
        cached_vectors(encoder, TEXTS)
    np.testing.assert_allclose(cached_vectors(encoder, TEXTS[::-1] * 3)[4::-1], wanted, atol=5e-3)
    assert sorted(embedded) == sorted(map(str.strip, TEXTS))
    assert not np.allclose(cached_vectors(SentenceEncoder(str(folder), prompt="a1 "), TEXTS), wanted, atol=5e-3)


def test_the_encoder_runs_where_its_teacher_is_even_if_there_is_a_gpu(folder, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    teacher = Encoder(3, str(folder))
    assert teacher.encoder.device.type == "cpu"
    assert teacher.to("meta").encoder.device.type == "meta"


def test_without_a_network_the_error_names_the_offline_teacher(monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(UserError, match="--teacher none"):
        SentenceEncoder("someone/encoder")


def test_the_solver_finds_scikit_learns_logistic_regression():
    random = np.random.default_rng(0)
    inputs, labels = random.normal(size=(60, 10)).astype(np.float32) / 3, random.integers(3, size=60)
    solver = Solver(Features(sparse.csr_array(inputs[:, :5]), inputs[:, 5:].copy()), 3, "classification")
    solver.fit(np.eye(3)[labels], np.full(60, 4.0))
    wanted = LogisticRegression(alpha=0.25, fit_intercept=False, tol=1e-8).fit(inputs, labels).coef_.T
    np.testing.assert_allclose(np.concatenate(solver.weights), wanted, atol=0.01)


@given(st.integers(0, 2**31))
def test_guesses_are_held_to_the_shares(seed):
    shares = np.array([0.7, 0.28, 0.02, 0.0])
    guesses = with_shares(2 * np.random.default_rng(seed).normal(size=(200, 4)), shares)
    np.testing.assert_allclose(guesses.mean(0), shares, atol=1e-3)


@pytest.mark.parametrize(("true", "most_doubt"), [(0.5, 0), (0.96, 0.05)])
def test_shares_follow_the_unlabelled_texts_when_the_labels_were_drawn_equally(true, most_doubt):
    labels = np.arange(200) % 2
    sure = np.where(labels, 0.2, 0.8) + np.linspace(-0.2, 0.2, 100).repeat(2)
    mean = 0.8 * true + 0.2 * (1 - true)
    found = estimate_shares(np.stack([sure, 1 - sure], 1), labels, np.full(2, 0.5), np.array([mean, 1 - mean]))
    assert found.values[0] == pytest.approx(true, abs=0.03)
    assert 0 <= found.doubt <= most_doubt


@pytest.mark.parametrize(("doubt", "share"), [(0, 0.5), (0.5, 0.75)])
def test_shares_move_towards_the_guesses_as_far_as_they_are_in_doubt(doubt, share):
    guesses = Shares(np.full(2, 0.5), doubt).hold(np.log(np.full((10, 2), [0.9, 0.1])))
    assert guesses[:, 0].mean() == pytest.approx(share, abs=1e-3)


def test_the_offline_teacher_gains_from_unlabelled_texts_and_reads_no_others():
    texts, labels = topics(900)
    rows, unlabeled, test = torch.arange(900).split([6, 594, 300])

    def fitted(texts, unlabeled):
        teacher = TfidfTeacher(3)
        teacher.fit_to_labels(letters(texts), rows, torch.from_numpy(labels[:6]), unlabeled)
        return teacher

    def plain(texts):  # Spelling must not give the class away.
        return [" ".join(chr(0x4E00 + 97 * WORDS.index(word)) for word in text.split()) for text in texts]

    texts = plain(texts)
    alone, taught = (logits(fitted(texts, others), letters(texts), test) for others in (unlabeled[:0], unlabeled))
    alone_right, taught_right = ((found.argmax(1).numpy() == labels[test]).mean() for found in (alone, taught))
    assert taught_right > alone_right + 0.05
    assert torch.equal(logits(fitted([*texts[:600], *["other"] * 300], unlabeled), letters(texts), test), taught)


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_the_head_learns_how_a_pairs_texts_relate(folder, task):
    (first, _), (second, _) = topics(300), topics(300, 1)
    same = torch.arange(300) % 2
    texts = [f"{one}\x1e{one if alike else other}" for one, other, alike in zip(first, second, same, strict=True)]
    labels = {"classification": same, "multilabel": same[:, None].float(), "regression": 2.0 * same[:, None] - 1}[task]
    teacher = Encoder(1 + (task == "classification"), str(folder), task=task, pairs=True)
    teacher.fit_to_labels(teacher.encode(texts), torch.arange(100), labels[:100], torch.arange(100, 200))
    found = logits(teacher, teacher.encode(texts[200:]))
    assert ((found.argmax(1) if task == "classification" else found[:, 0] > 0) == same[200:]).float().mean() > 0.95


def test_a_study_teaches_and_its_models_predict_until_the_encoder_changes(cli, folder, tmp_path):
    texts, labels = topics(400)
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "texts.csv", index=False)
    encoder = shutil.copytree(folder, tmp_path / "encoder")
    data = "dataset=text_files", f"dataset.train={tmp_path / 'texts.csv'}", "dataset.labels=15"
    teaching = "strategy=passive", "teacher=encoder", f"teacher.name={encoder}", "student=ngrams", "student.pieces=300"
    done = cli("train", *data, *teaching, "trainer.max_steps=100", "seeds=1", f"out={tmp_path / 'study'}")
    assert done.returncode == 0, done.stderr
    results = pd.read_csv(tmp_path / "study" / "results.csv")
    assert "linear" in set(results.condition)
    for row in results[results.condition == "passive"].itertuples():
        model = load_model(tmp_path / "study" / row.model_path)
        assert (np.array(model.predict(texts[:60])) == labels[:60].astype(str)).mean() > 0.9
        assert row.role == "teacher" or model.module.encoder == str(encoder)

    write(encoder / "sentence_bert_config.json", {"max_seq_length": 5})
    _shared.cache_clear()
    with pytest.raises(UserError, match="has changed"):
        load_model(tmp_path / "study" / results[results.role == "teacher"].model_path.item()).predict(texts)
