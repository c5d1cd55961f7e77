import numpy as np
import pandas as pd
import pytest

CLASSES = ["bad", "good"]


@pytest.fixture
def train(cli, tmp_path):
    """Runs `distill train` on texts whose first word tells their class."""
    rows = [{"text": f"{CLASSES[row % 2]} film word{row}", "label": CLASSES[row % 2]} for row in range(120)]
    pd.DataFrame(rows).to_csv(tmp_path / "texts.csv", index=False)
    common = "dataset=text_files", f"dataset.train={tmp_path / 'texts.csv'}", "seeds=1", "student.width=8"
    quick = "optimizer.lr=0.05", "trainer.epochs=3", "trainer.batch_size=16", "runtime.fast=false"
    return lambda out, *overrides: cli("train", *common, *quick, f"out={tmp_path / out}", *overrides)


def accuracies(study):
    return pd.read_csv(study / "results.csv").query("role != 'reference'").set_index("role")["test_accuracy"].to_dict()


def test_swapped_columns_are_refused_before_training_until_their_order_is_given(train, tmp_path):
    np.save(tmp_path / "logits.npy", np.tile([[-2.0, 2.0], [2.0, -2.0]], (60, 1)))
    teacher = "strategy=passive", "teacher=logits", f"teacher.path={tmp_path / 'logits.npy'}"
    refused = train("study", *teacher)
    assert refused.returncode == 2 and "another order" in refused.stderr
    assert not list(tmp_path.rglob("*.safetensors"))
    alone = "strategy.pretrain=false", "strategy.label_weight=0"
    assert train("study", *teacher, *alone, "teacher.class_order=[good,bad]").returncode == 0
    assert accuracies(tmp_path / "study") == {"student": 1, "teacher": 1}
    assert "cannot be trained" in train("other", *teacher, "teacher.train=true").stderr


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_saved_teacher_teaches_unless_it_has_seen_the_test_texts(train, tmp_path, fine_tune):
    train("first")
    (model,) = (tmp_path / "first").glob("models/*/seed-0/student-0")
    teacher = "strategy=passive", "teacher=saved", f"teacher.path={model}", f"teacher.train={fine_tune}"
    assert train("second", *teacher, "strategy.pretrain=false", "strategy.label_weight=0").returncode == 0
    assert accuracies(tmp_path / "second") == {"student": 1, "teacher": 1}
    refused = train("third", *teacher, "dataset.split_seed=1")
    assert refused.returncode == 2 and "has seen" in refused.stderr
    assert not list((tmp_path / "third").rglob("*.safetensors"))


def test_a_rerun_learns_from_answers_that_were_edited(train, tmp_path):
    table = pd.read_csv(tmp_path / "texts.csv")
    teacher = "strategy=passive", "teacher=column", "teacher.column=answer"
    for answers in table.label.map({"bad": "good", "good": "bad"}), table.label:
        table.assign(answer=answers).to_csv(tmp_path / "texts.csv", index=False)
        done = train("study", *teacher, "strategy.pretrain=false", "strategy.label_weight=0")
        assert done.returncode == 0, done.stderr
    students = pd.read_csv(tmp_path / "study/results.csv").query("role == 'student'")
    assert students.set_index("condition").test_accuracy.to_dict() == {"passive": 0, "passive #2": 1}
