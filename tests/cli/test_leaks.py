"""No example reaches both sides of a split, whether through a copy or through a teacher."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest

QUICK = "student.width=8", "teacher.width=8", "linear_reference=false", "runtime.fast=false", "optimizer.lr=0.05"


@pytest.fixture
def train(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(out, rows, *overrides, test=None):
        for name, part in {"train": rows, "test": test}.items():
            if part:
                pd.DataFrame(part, columns=["text", "label"]).to_csv(f"{out}-{name}.csv", index=False)
        files = f"dataset.train={out}-train.csv", *([f"dataset.test={out}-test.csv"] if test else [])
        sized = [it for it in QUICK if "teacher=saved" not in overrides or not it.startswith("teacher.")]
        return cli(
            "train", "dataset=text_files", *files, *sized, "seeds=1", "trainer.epochs=1", f"out={out}", *overrides
        )

    return run


def students(study):
    return pd.read_csv(Path(study, "results.csv")).query("role == 'student'")


def model(study, role="student"):
    return Path(study, pd.read_csv(Path(study, "results.csv")).query("role == @role").model_path.iloc[0])


def reviews(start, stop):
    return [(f"{['bad', 'good'][n % 2]} film word{n}", ["no", "yes"][n % 2]) for n in range(start, stop)]


def test_copies_in_another_case_or_spacing_stay_on_one_side(train):
    draw = random.Random(0)
    distinct = [(f"word{n} other{n}", draw.choice("ab")) for n in range(150)]
    rows = [
        (spell(text), label) for text, label in distinct for spell in (str, str.upper, lambda it: it.replace(" ", "  "))
    ]
    assert train("study", rows, "dataset.validation=0.3", "trainer.epochs=12", "seeds=2").returncode == 0
    assert students("study").validation_accuracy.mean() < 0.75, "The labels are random, so only a leak could score."


def test_training_rows_that_copy_a_test_row_are_left_out_and_counted(train):
    copies = [(text.upper(), label) for text, label in reviews(100, 107)]
    done = train("study", reviews(0, 30) + copies, test=reviews(100, 120))
    assert "7 training rows were left out" in " ".join(done.stdout.split())
    assert students("study").labels.tolist() == [30]
    assert "word100" not in json.loads((model("study") / "vocabulary.json").read_text())


@pytest.mark.parametrize("setting", ["dataset.validation=0.5", "dataset.labels=4"])
def test_a_class_with_one_row_is_learnt_on_every_seed(train, setting):
    rows, test = [*reviews(0, 40), ("rare rare", "odd")], [("rare", "odd"), ("rare rare rare", "odd")]
    long = "trainer.epochs=25", "dataset.select=false", "view=none"
    assert train("study", rows, setting, "seeds=4", *long, test=test).returncode == 0
    assert students("study").test_accuracy.min() > 0


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([f"T-{n}" for n in range(60)], "like ids"),
        ([f"{n % 20 / 7:.3f}" for n in range(60)], "real numbers"),
        (["joy", "anger", "joy;anger"] * 20, "several labels in one cell"),
    ],
)
def test_labels_that_are_no_classes_are_named(train, labels, cause):
    rows = [(f"word{n}", label) for n, label in enumerate(labels)]
    done = train("study", rows)
    assert done.returncode == 2 and cause in done.stderr and "dataset.task=" in done.stderr
    if "ids" not in cause:
        assert train("study", rows, "dataset.task=classification").returncode == 0


def test_one_seen_test_row_among_thousands_is_found_through_every_generation(train):
    def taught_by(out, path, rows, test, *more):
        return train(out, rows, "strategy=passive", "teacher=saved", f"teacher.path={path}", *more, test=test)

    assert train("first", reviews(0, 2500), "trainer.max_steps=1", test=reviews(9000, 9010)).returncode == 0
    fresh, tainted = reviews(9000, 9200), [*reviews(9000, 9200), ("Good  film word1235", "yes")]
    assert taught_by("second", model("first"), reviews(3000, 3040), fresh, "teacher.train=true").returncode == 0
    for path in model("first"), model("second", "teacher"), model("second"):
        done = taught_by("third", path, reviews(4000, 4040), tainted)
        assert done.returncode == 2 and "has seen 1 of these 201 test examples" in done.stderr
    assert taught_by("third", model("second"), reviews(4000, 4040), fresh).returncode == 0


def test_a_teacher_of_format_1_is_checked_by_its_sample(cli, tmp_path):
    path = Path(__file__).parents[1] / "fixtures/format_1/study/models/main-digits-direct/seed-0/student-0"
    common = "train", "strategy=passive", "teacher=saved", f"teacher.path={path}", "seeds=1", "trainer.max_steps=1"
    assert cli(*common, "dataset.test=20", f"out={tmp_path / 'same'}").returncode == 0
    done = cli(*common, f"out={tmp_path / 'other'}")
    assert done.returncode == 2 and "has seen at least" in done.stderr


@pytest.mark.parametrize("name", ["weights.safetensors", "vocabulary.json", "seen.npy"])
def test_a_damaged_model_is_refused_and_a_rerun_restores_it(train, cli, name):
    train("study", reviews(0, 40))
    path = model("study") / name
    content = path.read_bytes()
    path.write_bytes(content[:-30] + bytes(30))
    done = cli("predict", model("study"), "study-train.csv", "--out", "out.csv")
    assert done.returncode == 2 and "checksum" in done.stderr
    train("study", reviews(0, 40))
    assert path.read_bytes() == content
