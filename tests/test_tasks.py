"""Multi-label tasks, regression, pairs of texts, altered copies, and a user's own PyTorch data."""

import random
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import distill
from distill.data.text.files import load

FAST = {
    "trainer": distill.Trainer(epochs=12, batch_size=32),
    "optimizer": partial(torch.optim.Adam, lr=0.05),
    "seeds": 1,
}
QUICK = "student.width=8", "teacher.width=8", "seeds=1", "optimizer.lr=0.03", "trainer.epochs=8", "view=none"
WORDS = ["red", "green", "blue", "large"]


def table(path, count=240):
    draw, rows = random.Random(0), []
    for number in range(count):
        chosen, other = draw.sample(WORDS, draw.randint(1, 2)), draw.choice(WORDS)
        price = 1000 + 100 * sum(WORDS.index(word) for word in chosen)
        rows.append([f"n{number} {' '.join(chosen)}", f"m{number} {other}", ";".join(chosen), price, other in chosen])
    pd.DataFrame(rows, columns=["text", "other", "tags", "price", "same"]).to_csv(path, index=False)
    return "dataset=text_files", f"dataset.train={path}"


def scores(study, metric):
    return pd.read_csv(Path(study) / "results.csv").groupby(["condition", "role"])[f"test_{metric}"].mean()


@pytest.mark.parametrize(
    ("task", "column", "metric", "guess"),
    [("multilabel", "tags", "macro_f1", 0.3), ("regression", "price", "pearson", 0.1)],
)
def test_a_task_is_learnt_taught_and_predicted(cli, tmp_path, task, column, metric, guess):
    data = *table(tmp_path / "rows.csv"), f"dataset.task={task}", f"dataset.label_column={column}", "dataset.labels=150"
    done = cli("train", "-m", *data, *QUICK, "strategy=direct,active", f"out={tmp_path / 'study'}")
    assert done.returncode == 0, done.stderr
    found = scores(tmp_path / "study", metric).fillna(0)
    assert found["majority", "reference"] < guess and found.drop("majority").min() > 0.85

    (path,) = tmp_path.glob("study/models/*direct/seed-0/student-0")
    model = distill.load_model(path)
    (predicted,) = model.predict(["n3 green large"])
    assert predicted == pytest.approx(1400, abs=60) if task == "regression" else set(predicted) == {"green", "large"}
    teacher = (
        "strategy=passive",
        "teacher=saved",
        f"teacher.path={path}",
        "strategy.label_weight=0",
        "strategy.pretrain=false",
    )
    assert cli("train", *data, *QUICK[:1], *QUICK[2:], *teacher, f"out={tmp_path / 'next'}").returncode == 0
    if task == "regression":
        assert (
            scores(tmp_path / "next", "rmse")["passive"].max()
            < 70
            < scores(tmp_path / "next", "rmse")["majority"].item()
        )
    for loss in "loss=dkd", "label_loss=cross_entropy":
        refused = cli("train", *data, "strategy=active", loss, f"out={tmp_path / 'no'}")
        assert refused.returncode == 2 and f"cannot serve {task}" in refused.stderr and not (tmp_path / "no").exists()


@pytest.mark.parametrize(
    "cells",
    [["a;B", "b ; a", ";", "", "A"], ["a|B", "b|a", "|", "", "A"], ["['a', 'B']", '["b","a"]', "[]", "", "[A]"]],
)
def test_a_cells_labels_as_people_write_them(tmp_path, cells):
    pd.DataFrame({"text": list("vwxyz"), "label": cells}).to_csv(tmp_path / "train.csv", index=False)
    (tmp_path / "test.csv").write_text("text,label\nu,b\n")
    data = load(tmp_path / "train.csv", tmp_path / "test.csv", task="multilabel")
    assert [name.lower() for name in data.classes] == ["a", "b"]
    assert data.labels.nan_to_num(-1).tolist() == [[1, 1], [1, 1], [0, 0], [-1, -1], [1, 0], [0, 1]]


def test_numbers_with_decimal_commas_come_back_in_their_units(tmp_path):
    (tmp_path / "train.csv").write_text("text;label\na;1,250\nb;3,750\nc;\nd;2,500\n")
    (tmp_path / "test.csv").write_text("text;label\ne;900\n")
    data = load(tmp_path / "train.csv", tmp_path / "test.csv", task="regression")
    assert data.units == (1.25, 2.5), "The test labels have no part in the scale."
    assert data.in_units(data.labels).nan_to_num(0).flatten().tolist() == pytest.approx([1.25, 3.75, 0, 2.5, 900])


@pytest.mark.parametrize("strategy", ["passive", "self_training", "mean_teacher", "kdcl", "born_again", "mixed_peers"])
def test_every_strategy_serves_each_task_from_python(tmp_path, strategy):
    inputs = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
    cases = {
        "multilabel": ((inputs[:, :3] > 0).int(), 3, "micro_f1"),
        "regression": (50 + 9 * inputs[:, 0], 1, "pearson"),
    }
    for task, (labels, width, metric) in cases.items():
        data = distill.from_tensors(inputs, labels, unlabeled=inputs + 0.01, task=task)
        distill.compare(data, *[partial(nn.Linear, 4, width)] * 2, [strategy], out=tmp_path / task, **FAST)
        assert scores(tmp_path / task, metric)[strategy, "student"] > 0.9


def test_a_finished_regression_teacher_answers_in_the_users_units(tmp_path):
    inputs, teacher = torch.randn(200, 2), nn.Linear(2, 1)
    teacher.weight.data, teacher.bias.data = torch.tensor([[9.0, 0]]), torch.tensor([50.0])
    data = distill.from_tensors(inputs, 50 + 9 * inputs[:, 0], task="regression")
    alone = distill.StrategyOptions(label_weight=0, pretrain=False)
    distill.compare(
        data, lambda: nn.Linear(2, 1), distill.trained(teacher), "passive", options=alone, out=tmp_path, **FAST
    )
    found = scores(tmp_path, "rmse")["passive"]
    assert found["teacher"] < 1e-3 and found["student"] < 1


@pytest.mark.parametrize("student", ["textcnn", "lstm"])
def test_a_student_compares_the_two_texts_of_a_pair(cli, tmp_path, student):
    data = *table(tmp_path / "rows.csv", 400), "dataset.text_column=[text,other]", "dataset.label_column=same"
    small = "student.hidden=8" if student == "lstm" else "student.kernels=[1]"
    done = cli(
        "train",
        *data,
        f"student={student}",
        small,
        *QUICK,
        "optimizer.lr=0.01",
        "trainer.epochs=25",
        "linear_reference=false",
        f"out={tmp_path / 'study'}",
    )
    assert done.returncode == 0, done.stderr
    assert scores(tmp_path / "study", "accuracy")["direct", "student"] > 0.8
    model = distill.load_model(*tmp_path.glob("study/models/*direct/seed-0/student-0"))
    assert list(model.predict([("n1 red", "m2 red"), ("n1 red", "m2 blue")])) == ["True", "False"]


def test_altered_copies_are_unlabelled_and_follow_their_originals_split(tmp_path):
    rows = [(" ".join(f"w{row}x{word}" for word in range(12)), row % 2) for row in range(60)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(tmp_path / "rows.csv", index=False)
    data = load(tmp_path / "rows.csv", altered_copies=3)
    split, texts = distill.Splitting(0.25).split(data, 0), data.texts()
    origin = dict(zip(data.hashes[:60].tolist(), range(60), strict=True))
    assert 80 < len(split.unlabeled) <= 3 * len(split.train) and len(texts) == len(data.inputs) == len(set(texts))
    assert {origin[it] for it in data.hashes[split.unlabeled].tolist()} <= set(split.train.tolist())
    tested = {word for row in data.test_rows for word in texts[row].split()}
    assert not tested & {word for row in split.unlabeled for word in texts[row].split()}


def test_a_pairs_altered_copies_keep_most_of_what_its_texts_share(tmp_path):
    rows = [(" ".join(f"w{row}x{word}" for word in range(20)), row % 2) for row in range(60)]
    pd.DataFrame(rows, columns=["a", "label"]).eval("b = a").to_csv(tmp_path / "rows.csv", index=False)
    fewer, more = (load(tmp_path / "rows.csv", text_column=["a", "b"], altered_copies=n).texts() for n in (1, 3))
    assert more[: len(fewer)] == fewer  # So a teacher's cached outputs still serve.
    pairs = [[set(text.split()) for text in copy.split("\x1e")] for copy in more[60:]]
    assert 0.85 < sum(len(a & b) / len(a | b) for a, b in pairs) / len(pairs) < 0.95


class Sequences(torch.utils.data.Dataset):
    """As a tokenized Hugging Face data set gives them: lists of unlike length, beside an id and the raw text."""

    def __init__(self, start, stop, labelled=True):
        self.numbers, self.labelled = range(start, stop), labelled

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, place):
        number = self.numbers[place]
        tokens = [1 + number % 2] + [3 + int(digit) for digit in str(number)]
        label = {"label": ["even", "odd"][number % 2]} if self.labelled else {}
        return {"idx": place, "text": f"number {number}", "input_ids": tokens, **label}


class Pooled(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.EmbeddingBag(13, 2, padding_idx=0)

    def forward(self, input_ids):
        return type("Output", (), {"logits": self.table(input_ids)})


def test_dictionaries_of_unlike_length_train_and_test_copies_are_left_out(tmp_path):
    data = distill.from_torch(Sequences(0, 130), Sequences(120, 170), unlabeled=Sequences(200, 300, labelled=False))
    report = distill.compare(data, Pooled, out=tmp_path, **FAST).summary.query("role == 'student'")
    assert data.classes == ["even", "odd"] and set(report.labels) == {120} and report.test_accuracy.min() > 0.95


def test_tuples_with_a_collate_function_and_bare_unlabelled_inputs(tmp_path):
    inputs = torch.randn(200, 3)

    def collate(examples):
        values, labels = zip(*examples, strict=True)
        return 2 * torch.stack(values), torch.tensor(labels)

    pairs = [(row, int(row[0] > 0)) for row in inputs]
    data = distill.from_torch(pairs[:100], pairs[100:150], unlabeled=list(inputs[150:]), collate_fn=collate)
    assert torch.equal(data.inputs.take(torch.tensor([199, 3])), 2 * inputs[[199, 3]])
    assert data.labels.tolist() == [label for _, label in pairs[:150]] + [-1] * 50

    direct = TensorDataset(inputs, (inputs[:, 0] > 0).long())
    assert (
        distill.compare(direct, lambda: nn.Linear(3, 2), None, "direct", out=tmp_path, **FAST).summary.test_accuracy[0]
        > 0.85
    )


def test_a_data_sets_own_random_transforms_are_seeded():
    class Noisy(TensorDataset):
        def __getitem__(self, place):
            return self.tensors[0][place] + torch.rand(1) + np.random.rand(), place % 2

    first, second = (distill.from_torch(Noisy(torch.arange(60.0).view(20, 3))) for _ in range(2))
    rows = torch.tensor([4, 5])
    assert first.digest == second.digest and torch.equal(first.inputs.take(rows), second.inputs.take(rows))
    assert not torch.equal(first.inputs.take(rows)[0], first.inputs.take(rows - torch.tensor([0, 2]))[0])
