import contextlib
import copy
import io
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD, Adam, AdamW
from torch.testing import assert_close

from distill.models import fast
from distill.models.lstm import TextLSTM
from distill.models.textcnn import TextCNN
from distill.training.deferred_adam import defer

WORDS = 600


def build(kind=TextCNN):
    torch.manual_seed(0)
    sizes = {"channels": 8} if kind is TextCNN else {"hidden": 8, "bidirectional": True}
    return kind(WORDS, 3, width=10, dropout=0.2, **sizes)


def optimizers(model, kind=Adam, **options):
    (table,) = defer(model, kind, options)
    return [table, kind([p for p in model.parameters() if p is not table.parameters[0]], **options)]


def loss(model):
    tokens = (WORDS ** torch.rand(6, 7)).long() * (torch.arange(7) < torch.randint(8, (6, 1)))  # most words are rare
    return F.cross_entropy(model(tokens), tokens[:, 0] % 3)


def train(model, optimizers, steps, loss=loss):
    for step in steps:
        torch.manual_seed(step)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 1e-3 * min(step / 10, 1 + math.cos(step / 40))
            optimizer.zero_grad()
        loss(model).backward()
        for optimizer in optimizers:
            optimizer.step()


def assert_same_movement(model, stock, start, tolerance=1e-3):
    for ours, theirs, first in zip(model.parameters(), stock.parameters(), start.parameters(), strict=True):
        assert (ours - theirs).norm() <= tolerance * (theirs - first).norm()


@pytest.mark.parametrize("family", [TextCNN, TextLSTM])
@pytest.mark.parametrize(("kind", "options"), [(Adam, {}), (AdamW, {"weight_decay": 0.3, "betas": (0.8, 0.98)})])
def test_training_follows_stock_modules_and_optimizer(family, kind, options):
    model, stock = build(family), build(family)
    ours, theirs = optimizers(model, kind, **options), [kind(stock.parameters(), **options)]
    for steps in (range(280), range(280, 320)):
        train(model, ours, steps)
        with fast.disabled():
            train(stock, theirs, steps)
        ours[0].settle()
        assert_same_movement(model, stock, build(family))


@pytest.mark.parametrize(("scale", "tolerance"), [(1.0, 1e-5), (1e-4, 1e-5), (1e-8, 1e-2), (1e-11, 1e-3)])
@pytest.mark.parametrize("betas", [(0.9, 0.999), (0.9, 0.98), (0.0, 0.9), (0.95, 0.999)])
def test_an_idle_row_drifts_as_under_adam_whatever_its_gradients_size(scale, tolerance, betas):
    """The worst case: a gradient in the first step only, while bias correction changes fastest."""
    model = build()
    model.embedding.weight.data.zero_()
    stock = nn.Parameter(torch.zeros(2, 10, dtype=torch.float64))
    ours, theirs = defer(model, Adam, {"betas": betas})[0], Adam([stock], betas=betas)
    for step in range(300):
        row = torch.tensor([min(step, 1)])
        for optimizer, vectors in ((ours, ours.fetch(row.numpy())), (theirs, stock[row])):
            optimizer.zero_grad()
            (scale * vectors.sum()).backward()
            optimizer.step()
    ours.release()
    assert_close(model.embedding.weight[:2], stock.float(), rtol=tolerance, atol=0)


def twice(model):
    return loss(model) + loss(model)


def partly_stock(model):
    total = loss(model)
    with fast.disabled() if torch.rand(()) < 0.3 else contextlib.nullcontext():
        return total + loss(model)


@pytest.mark.parametrize(("objective", "decay"), [(twice, 0.0), (partly_stock, 0.1), (loss, 15.0)])
def test_several_passes_dense_gradients_and_strong_decay(objective, decay):
    model, stock = build(), build()
    ours = optimizers(model, AdamW, weight_decay=decay)
    train(model, ours, range(40), objective)
    ours[0].release()
    train(stock, [AdamW(stock.parameters(), weight_decay=decay)], range(40), objective)
    assert_same_movement(model, stock, build())


@pytest.mark.parametrize("family", [TextCNN, TextLSTM])
def test_resume_is_exact(family):
    model, resumed, file = build(family), build(family), io.BytesIO()
    first, second = optimizers(model, AdamW), optimizers(resumed, AdamW)
    train(model, first, range(10))
    first[0].settle()
    train(model, first, range(10, 30))
    torch.save([part.state_dict() for part in (model, *first)], file)
    file.seek(0)
    for part, state in zip((resumed, *second), torch.load(file, weights_only=True), strict=True):
        part.load_state_dict(state)
    for learner, parts in ((model, first), (resumed, second)):
        train(learner, parts, range(30, 60))
        parts[0].release()
    assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_step_leaves_other_words_alone_until_they_are_read():
    model = build().eval()
    (table,) = defer(model, Adam, {})
    for word in (5, 6):
        before = copy.deepcopy(model.state_dict())["embedding.weight"]
        table.zero_grad()
        model(torch.tensor([[word]])).sum().backward()
        table.step()
        assert (model.embedding.weight != before).any(1).nonzero().flatten().tolist() == [word]
    unsettled = model(torch.tensor([[5]]))
    table.release()
    assert model.embedding.weight.grad is None
    assert_close(model(torch.tensor([[5]])), unsettled, rtol=0, atol=0)
    loss(model).backward()
    assert model.embedding.weight.grad is not None


def test_divergence_reaches_the_table():
    model = build()
    ours = optimizers(model)
    train(model, ours, range(12), lambda model: loss(model) * math.inf)
    ours[0].release()
    assert model.embedding.weight.isnan().any()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (SGD, {}),
        (Adam, {"weight_decay": 0.1}),
        (Adam, {"amsgrad": True}),
        (AdamW, {"maximize": True}),
        (Adam, {"betas": (0.9, 0.95)}),
        (Adam, {"eps": 0.0}),
    ],
)
def test_other_optimizers_are_not_deferred(kind, options):
    assert defer(build(), kind, options) == []


def test_other_models_are_not_deferred():
    for model in (nn.Linear(2, 2), nn.Sequential(build()), build().double(), build().requires_grad_(False)):
        assert defer(model, Adam, {}) == []
    with fast.disabled():
        assert defer(build(), Adam, {}) == []
