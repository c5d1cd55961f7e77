import contextlib
import copy
import socket
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from distill.errors import UserError
from distill.models import fast
from distill.models.lstm import TextLSTM
from distill.models.textcnn import TextCNN
from distill.models.words import WordTable

WORDS = 40
MODELS = {
    "cnn": lambda: TextCNN(WORDS, 3, width=12),
    "cnn teacher": lambda: TextCNN(WORDS, 3, width=9, kernels=[2, 3, 4, 5], channels=11, second_channels=5),
    "lstm": lambda: TextLSTM(WORDS, 3, width=12, hidden=16),
    "lstm teacher": lambda: TextLSTM(WORDS, 3, width=9, hidden=43, bidirectional=True),
}
each_model = pytest.mark.parametrize("name", MODELS)
each_path = pytest.mark.parametrize("path", [contextlib.nullcontext, fast.disabled], ids=["fast", "stock"])
texts = st.lists(st.lists(st.integers(1, WORDS - 1), max_size=12), min_size=1, max_size=8)


def build(name):
    torch.manual_seed(0)
    model = MODELS[name]()
    nn.init.normal_(model.embedding.weight)  # large enough to leave the gates' linear range
    return model


def batch(rows, extra=0):
    width = max(1, *map(len, rows)) + extra
    return torch.tensor([row + [0] * (width - len(row)) for row in rows])


def random_batch(count, longest):
    generator = torch.Generator().manual_seed(count)
    tokens = torch.randint(1, WORDS, (count, longest), generator=generator)
    return tokens * (torch.arange(longest) < torch.randint(longest + 1, (count, 1), generator=generator))


def logits_and_gradients(model, tokens):
    logits = model(tokens)
    loss = F.cross_entropy(logits, torch.arange(len(tokens), device=tokens.device) % 3)
    return logits, torch.autograd.grad(loss, list(model.parameters()))


def assert_paths_agree(model, tokens):
    with fast.disabled():
        expected = logits_and_gradients(model, tokens)
    assert_close(logits_and_gradients(model, tokens), expected, rtol=1e-4, atol=2e-6)
    with torch.no_grad():
        assert_close(model(tokens), expected[0], rtol=1e-4, atol=2e-6)


@each_model
@given(rows=texts)
def test_fast_path_gives_stock_logits_and_gradients(name, rows):
    assert_paths_agree(build(name), batch(rows))


@each_model
@pytest.mark.parametrize("tokens", [random_batch(130, 20), random_batch(3, 300), batch([[], []])], ids=len)
def test_fast_path_on_many_long_and_empty_texts(name, tokens):
    assert_paths_agree(build(name), tokens)


def test_fast_path_on_a_wide_lstm():
    torch.manual_seed(0)
    assert_paths_agree(TextLSTM(WORDS, 3, hidden=300), random_batch(5, 9))


@each_model
def test_two_threads_agree_with_stock_and_repeat_exactly(name):
    model, tokens, before = build(name), random_batch(64, 20), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert_paths_agree(model, tokens)
        assert_close(logits_and_gradients(model, tokens), logits_and_gradients(model, tokens), rtol=0, atol=0)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


@each_model
@each_path
@given(rows=texts, extra=st.integers(0, 4))
def test_logits_ignore_padding_and_neighbours(name, path, rows, extra):
    model = build(name)
    with path():
        assert_close(model(batch(rows, extra)), torch.cat([model(batch([row])) for row in rows]))


def test_textcnn_is_convolution_then_maximum():
    model, tokens = build("cnn"), batch([[5, 9, 2, 7, 7, 30]])
    vectors = model.embedding.weight[tokens].transpose(1, 2)
    pooled = torch.stack([conv(vectors).relu().amax(2) for conv in model.convolutions], 2)
    assert_close(model(tokens), model.head(pooled.flatten(1)))


def test_two_directions_are_a_bidirectional_lstm():
    model, tokens = build("lstm teacher"), batch([[5, 9, 2, 7, 30]])
    stock = nn.LSTM(9, 43, batch_first=True, bidirectional=True)
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(model.directions.parameters()), stock.parameters())
    _, (last, _) = stock(model.embedding(tokens))
    assert_close(model(tokens), model.head(last.reshape(1, -1)))


@each_model
def test_graphs_can_overlap_and_be_reused(name):
    model, first, second = build(name), random_batch(6, 9), random_batch(7, 9)

    def gradients():
        model.zero_grad()
        loss = model(first).square().sum() + model(second).sum()
        loss.backward(retain_graph=True)
        loss.backward()
        return [parameter.grad for parameter in model.parameters()]

    with fast.disabled():
        expected = gradients()
    assert_close(gradients(), expected, rtol=1e-4, atol=1e-5)


@each_model
def test_evaluation_follows_the_weights(name):
    model, tokens = build(name), random_batch(6, 9)
    with torch.no_grad():
        model(tokens)
        for parameter in model.parameters():
            parameter.data.mul_(-0.5)
        with fast.disabled():
            expected = model(tokens)
        assert_close(model(tokens), expected)


@each_model
def test_default_layers_are_reached_without_leaving_the_fast_path(name, monkeypatch):
    model, seen = build(name), []
    monkeypatch.setattr(WordTable, "forward", None)
    for key in ("pooled", "hint", "last"):
        (path,) = model.layers[key]
        model.get_submodule(path.removesuffix(":input")).register_forward_hook(lambda _, x, y: seen.append(y))
    model(random_batch(6, 9))
    assert [(len(feature), feature.ndim, feature.requires_grad) for feature in seen] == [(6, 2, True)] * 3


@pytest.mark.parametrize(("name", "path"), [("cnn", "convolutions.1"), ("lstm", "directions.0"), ("cnn", "embedding")])
def test_a_hook_on_a_fused_module_fires(name, path):
    model, seen = build(name), []
    model.get_submodule(path).register_forward_hook(lambda *_: seen.append(path))
    model(random_batch(6, 9))
    assert seen == [path]


@each_model
def test_other_precisions_and_devices_take_the_stock_path(name):
    model, tokens = build(name), random_batch(6, 9)
    expected = model(tokens)
    assert_close(copy.deepcopy(model).double()(tokens).float(), expected)
    with torch.autocast("cpu"):
        assert not fast.applies(model.embedding)
    assert logits_and_gradients(model.to("meta"), tokens.to("meta"))[0].shape == (6, 3)


@each_model
@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu(name):
    model, tokens = build(name), random_batch(6, 9)
    expected = logits_and_gradients(model, tokens)
    assert_close(logits_and_gradients(model.cuda(), tokens.cuda()), expected, check_device=False, rtol=1e-2, atol=1e-3)


@each_model
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_diverged_word_shows_in_its_texts_only(name, value):
    model = build(name)
    model.embedding.weight.data[7] = value
    logits, _ = logits_and_gradients(model, batch([[3, 4, 5, 6, 8, 7, 9, 3, 4, 5, 6], [3, 4], [7]]))
    assert logits.isfinite().all(1).tolist() == [False, True, False]


@each_model
@pytest.mark.parametrize("word", [-1, WORDS])
def test_a_word_outside_the_vocabulary_is_refused(name, word):
    with pytest.raises(IndexError):
        build(name)(batch([[2, word]]))


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        (TextCNN, {"kernels": []}),
        (TextCNN, {"kernels": [2, 0]}),
        (TextCNN, {"channels": 0}),
        (TextCNN, {"second_kernel": 3, "second_channels": 4}),
        (TextLSTM, {"hidden": 0}),
        (TextLSTM, {"width": -1}),
        (TextLSTM, {"dropout": 1.0}),
    ],
)
def test_a_bad_size_is_named(kind, sizes):
    with pytest.raises(UserError, match=next(iter(sizes))):
        kind(WORDS, 3, **sizes)


def test_word_vectors_start_small_or_from_a_file(tmp_path):
    file = tmp_path / "glove.txt"
    file.write_text("cat 1 2 3\nabsent 4 5 6\n")
    data = SimpleNamespace(inputs=SimpleNamespace(form={"vocabulary": ["<pad>", "<unk>", "dog", "cat"]}))
    torch.manual_seed(0)
    assert TextLSTM(100, 2).embedding.weight.std().item() == pytest.approx(0.1, abs=0.003)
    model = TextCNN(4, 2, width=3, vectors=str(file))
    expected = torch.cat([model.embedding.weight[:3], torch.tensor([[1.0, 2, 3]])])
    model.prepare(data)
    assert_close(model.embedding.weight, expected)
    with pytest.raises(UserError, match="width=3"):
        TextCNN(4, 2, vectors=str(file)).prepare(data)


@each_model
def test_distributed_data_parallel_gets_every_gradient(name, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    model, tokens = build(name), random_batch(6, 9)
    expected = logits_and_gradients(model, tokens)[1]
    torch.distributed.init_process_group("gloo", f"file://{tmp_path / 'group'}", world_size=1, rank=0)
    try:
        wrapped = nn.parallel.DistributedDataParallel(model)
        for _ in range(2):  # it notices a parameter without a gradient in the step after
            model.zero_grad()
            F.cross_entropy(wrapped(tokens), torch.arange(6) % 3).backward()
    finally:
        torch.distributed.destroy_process_group()
    assert_close([parameter.grad for parameter in model.parameters()], expected)
