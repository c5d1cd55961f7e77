import types
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import distill
from distill.data import digits
from distill.models.mlp import MLP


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


def losses_of(folder):
    return (
        pd.read_csv(folder / "results.csv")
        .query("role == 'student' and seed == 0")
        .groupby("condition")
        .test_loss.mean()
    )


def test_a_changed_value_in_a_module_never_returns_the_old_score(compare, tmp_path, trained_lessons):
    settings = types.SimpleNamespace(W=1.0)
    globals()["hidden_settings"] = settings

    def loss(student, teacher):
        return hidden_settings.W * (student - teacher).square().mean()  # noqa: F821

    run = partial(compare, net, None, ["direct", "active"], loss)
    run()
    run()
    assert list(losses_of(tmp_path).index) == ["active", "direct"], "Equal results are one condition."
    count = len(trained_lessons)
    run(resume=True)
    assert len(trained_lessons) == count
    settings.W = 50.0
    report = run()
    assert losses_of(tmp_path)["active #2"] != losses_of(tmp_path)["active"]
    assert ("active #2", "direct") in set(zip(report.comparisons.condition, report.comparisons.baseline, strict=True))


def test_each_augmentation_of_vectors_gives_its_own_result(examples, tmp_path):
    data = distill.from_tensors(*examples)
    for augment in None, lambda batch, noise: batch * noise[:, :1], lambda batch, noise: batch + noise[:, :1]:
        distill.compare(
            replace(data, augment=augment), net, None, "direct", seeds=1, trainer=distill.Trainer(2), out=tmp_path
        )
    assert losses_of(tmp_path).nunique() == 3


@pytest.mark.parametrize(
    "choice", ["loss=fitnet", "loss=rkd", "loss=crd", "loss=kl", "strategy=mutual", "strategy=assistant"]
)
def test_a_name_means_in_python_what_it_does_on_the_command_line(cli, tmp_path, choice):
    chosen = {"strategy": "passive"} | dict([choice.split("=")])
    overrides = [f"{key}={name}" for key, name in chosen.items()]
    same = "seeds=1", "trainer.max_steps=3", "optimizer=adam", "dataset.validation=0"
    assert cli("train", *overrides, *same, f"out={tmp_path / 'shell'}").returncode == 0
    distill.compare(
        digits.load(),
        partial(MLP, hidden=[32]),
        partial(MLP, hidden=[256], dropout=0.3),
        chosen["strategy"],
        chosen.get("loss"),
        assistant=partial(MLP, hidden=[96]),
        seeds=1,
        trainer=distill.Trainer(max_steps=3),
        splitting=distill.Splitting(validation=0),
        out=tmp_path / "python",
    )
    assert losses_of(tmp_path / "python").item() == losses_of(tmp_path / "shell").item()


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 2)

    def forward(self, left, right):
        return {"logits": self.head(torch.cat([left, right], 1))}


def test_inputs_may_be_a_dictionary_and_unlabelled_rows_reach_no_label_loss(examples, tmp_path):
    def parts(values):
        return {"left": values[:, :2], "right": values[:, 2:]}

    data = distill.from_tensors(parts(examples[0]), examples[1], unlabeled=parts(examples[0] + 0.01))
    fast = {"trainer": distill.Trainer(epochs=8), "optimizer": partial(torch.optim.Adam, lr=0.1)}
    report = distill.compare(data, TwoInputs, label_loss=nn.CrossEntropyLoss(), seeds=1, out=tmp_path, **fast)
    students = report.summary.query("role == 'student'")
    assert "self_training" in set(students.condition) and students.test_accuracy.min() > 0.9


def test_an_unlabelled_row_that_a_model_cannot_read_is_found_before_training(tmp_path):
    unlabeled = torch.randint(9, (50, 6))
    unlabeled[31, 2] = 99
    data = distill.from_tensors(torch.randint(9, (80, 6)), torch.arange(80) % 2, unlabeled=unlabeled)
    with pytest.raises(distill.UserError, match=r"does not fit the data: .* 99"):
        distill.compare(data, lambda: nn.EmbeddingBag(9, 2), None, "active", out=tmp_path)


def test_a_seed_fixes_initial_weights_that_come_from_numpy(compare, tmp_path):
    def numpy_net():
        layer = nn.Linear(5, 2)
        layer.weight.data = torch.tensor(np.random.normal(size=(2, 5))).float()
        return layer

    first, again = (compare(numpy_net, None, "direct", out=tmp_path / name).summary.test_loss[0] for name in "ab")
    assert first == again


def test_a_peer_with_its_own_noise_is_not_taken_from_the_store_for_one_without(compare, trained_lessons):
    def noisy(own_noise):
        return lambda setup: setup.on_labels(replace(setup.student, own_noise=own_noise))

    strategies = {"shared": noisy(False), "own": noisy(True)}
    report = compare(net, None, strategies, view=lambda batch: batch + torch.randn_like(batch))
    assert len(trained_lessons) == 2 and report.summary.test_loss[0] != report.summary.test_loss[1]
