from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import distill


def net(width=8):
    return nn.Sequential(nn.Linear(5, width), nn.ReLU(), nn.Linear(width, 2))


@pytest.fixture
def examples():
    inputs = np.random.default_rng(0).normal(size=(300, 5))
    return inputs, np.where(inputs[:, 0] > 0, "yes", "no")


@pytest.fixture
def compare(examples, tmp_path):
    fast = {"trainer": distill.Trainer(epochs=5, batch_size=32), "optimizer": partial(torch.optim.Adam, lr=0.02)}
    return partial(distill.compare, distill.from_tensors(*examples), seeds=2, out=tmp_path, **fast)


def test_a_notebook_gets_verdicts_and_its_models_back(compare, examples, tmp_path):
    report = compare(net, lambda: net(32))
    assert set(report.comparisons.condition) == {"direct_longer", "passive", "active"}
    results = pd.read_csv(tmp_path / "results.csv").query("role != 'reference'")
    assert results.test_accuracy.min() > 0.85
    saved = distill.load_model(tmp_path / results.model_path[0], into=net())
    predicted = np.array(saved.classes)[saved.module(torch.tensor(examples[0]).float()).argmax(1)]
    assert (predicted == examples[1]).mean() > 0.85


def test_a_trained_teacher_is_used_as_it_is_with_several_losses(compare, tmp_path):
    teacher = nn.Linear(5, 2, bias=False)
    teacher.weight.data = torch.tensor([[-5.0, 0, 0, 0, 0], [5.0, 0, 0, 0, 0]])
    losses = {"kd": "kd", "l1": nn.L1Loss()}
    report = compare(net, distill.trained(teacher), ["direct", "passive"], losses, baseline="passive loss=kd")
    assert set(report.comparisons.condition) == {"direct", "passive loss=l1"}
    teachers = pd.read_csv(tmp_path / "results.csv").query("role == 'teacher'")
    assert set(teachers.test_accuracy) == {1.0}
    assert set(teachers.steps) == {0}
    assert teacher.training


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([net()], "pass its class or a function"),
        ([net, None, ["passive"]], "needs a teacher"),
        ([net, lambda: nn.Linear(4, 2)], "teacher, <lambda>, does not fit the data"),
        ([lambda: nn.Linear(5, 3)], r"shape \(4, 3\) for 4 examples of 2 classes"),
        ([net, None, ["activ"]], "no strategy 'activ'"),
        ([net, None, [lambda setup: [], lambda setup: []]], "same name"),
        ([net, None, "active", "kld"], "no loss 'kld'"),
    ],
)
def test_mistakes_are_named_before_any_training(compare, tmp_path, arguments, message):
    with pytest.raises(distill.UserError, match=message):
        compare(*arguments)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("inputs", "labels", "message"),
    [
        (np.ones((4, 2)), [0, 1, 0], "one label each"),
        (np.ones((4, 2)), [0, 1, np.nan, 1], "missing"),
        (np.ones((4, 2)), [1, 1, 1, 1], "only one class"),
        (np.array([[1], [np.nan], [1], [1]]), [0, 1, 0, 1], "Example 1"),
    ],
)
def test_bad_tensors_are_refused(inputs, labels, message):
    with pytest.raises(distill.UserError, match=message):
        distill.from_tensors(inputs, labels)
