"""`distill study`: adding to a study, trimming it, and a co-author's rerun."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

QUICK = "trainer.max_steps=3", "seeds=1"
LOSS = """
from helpers.scale import SCALE

def gap(student, teacher):
    return SCALE * (student - teacher).abs().mean()
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    forget_own_code()


def forget_own_code():
    for name in "own_gap", "helpers", "helpers.scale":
        sys.modules.pop(name, None)
    sys.path_importer_cache.clear()


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def students(folder="study"):
    return pd.read_csv(Path(folder, "results.csv")).query("role == 'student' and peer == 0")


def succeeds(done):
    assert done.returncode == 0, done.stderr
    return done


def test_add_inherits_the_settings_and_train_says_when_it_would_not(cli):
    succeeds(
        cli("train", "dataset.labels=300", "student.hidden=8", "loss=kd", "loss.temperature=3", *QUICK, "out=study")
    )
    succeeds(cli("study", "add", "study", "seeds=2"))
    succeeds(cli("study", "add", "study", "strategy=passive", "loss=mse_logits"))
    table = students()
    assert table.groupby("condition").seed.agg(list).to_dict() == {"direct": [0, 1], "passive": [0, 1]}
    assert table.labels.nunique() == table.parameters.nunique() == 1
    assert "direct" in pd.read_csv("study/comparisons.csv").query("condition == 'passive'").baseline.tolist()

    assert "new section" not in succeeds(cli("train", "dataset.labels=300", *QUICK, "out=study")).stderr
    assert "they have dataset.labels=300" in succeeds(cli("train", *QUICK, "out=study")).stderr


def test_more_seeds_reach_the_conditions_that_were_added_later(cli):
    succeeds(cli("train", "experiment=few_labels", "condition=direct", *QUICK, "out=study"))
    succeeds(cli("study", "add", "study", "loss=kd", "condition_name=mine"))
    succeeds(cli("study", "add", "study", "seeds=2"))
    assert students().groupby("condition").seed.agg(list).to_dict() == {"direct": [0, 1], "mine": [0, 1]}


def test_add_to_a_preset_and_remove(cli, trained_lessons):
    succeeds(
        cli(
            "train",
            "experiment=methods",
            "search.weights=[]",
            "condition=direct,kd",
            "baseline=kd",
            *QUICK,
            "out=study",
        )
    )
    succeeds(cli("study", "add", "study", "loss=dist"))
    assert students().condition.tolist() == ["direct", "kd", "passive"]
    assert set(students().experiment) == {"methods"}

    assert "It has: 'direct'" in cli("study", "remove", "study", "kdd").stderr
    done = succeeds(cli("study", "remove", "study", "kd"))
    table = pd.read_csv("study/results.csv")
    assert "kd" not in set(table.condition) and "no condition" not in done.stdout
    assert not list(Path("study").glob("*/methods-digits-kd"))
    assert all(Path("study", path, "weights.safetensors").exists() for path in table.model_path.dropna())

    trained_lessons.clear()
    succeeds(cli("study", "add", "study", "condition=kd"))
    assert "kd" in set(students().condition) and not trained_lessons


def test_a_co_author_gets_the_same_scores_from_the_studys_own_code(cli, tmp_path, monkeypatch):
    write("own_gap.py", LOSS)
    write("helpers/scale.py", "SCALE = 1\n")
    write("conf/loss/gap.yaml", "_target_: own_gap.gap\nweight: 1.0\n")
    write("conf/secrets.yaml", "key: 1\n")
    write("${x}.csv", "text,label\n" + "".join(f"word{row} cue{row % 3},class{row % 2}\n" for row in range(60)))
    data = "dataset=text_files", "dataset.train=${x}.csv", "student=textcnn", "student.width=4", "teacher.width=4"
    command = (
        "train",
        "-cd",
        "conf",
        *data,
        "strategy=passive",
        "strategy.pretrain=false",
        "loss=gap",
        *QUICK,
        "out=study",
    )
    succeeds(cli(*command))
    write("helpers/scale.py", "SCALE = 1000\n")
    forget_own_code()
    succeeds(cli(*command))
    [kept] = Path("study").glob("conditions/*-passive")
    assert {path.name for path in kept.glob("co*/**/*.*")} == {"own_gap.py", "scale.py", "gap.yaml"}
    libraries = json.loads((kept / "condition.json").read_text())["environment"]["libraries"]
    assert libraries["torch"] == torch.__version__ and "omegaconf" in libraries

    for name in "study", "${x}.csv":
        (shutil.copytree if name == "study" else shutil.copy)(name, tmp_path / name)
    monkeypatch.chdir(shutil.rmtree(tmp_path / "project") or tmp_path)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    forget_own_code()
    for allow in [], ["--allow", "own_gap"]:
        done = cli("study", "rerun", "../study", "--out", "again", *allow)
        assert done.returncode == 2 and "helpers" in done.stderr and not Path("again").exists()
    assert "add --allow" in cli("study", "add", "../study", "seeds=2").stderr

    done = succeeds(cli("study", "rerun", "../study", "--out", "again", "--allow"))
    assert "scores equal those of" in done.stdout
    columns = ["condition", "test_accuracy", "test_loss"]
    pd.testing.assert_frame_equal(students("again")[columns], students("../study")[columns])
    assert students("again").test_loss.nunique() == 2, "each condition ran its own version of the code"
    succeeds(cli("study", "add", "again", "strategy=direct", "--allow"))
    assert students("again").dataset.nunique() == 1 and students("again").parameters.nunique() == 1
    assert "scores differ" in cli("study", "rerun", "../study", "--out", "other", "--allow", "optimizer.lr=1").stdout


def test_a_rerun_without_allow_runs_nothing_that_a_config_names(cli):
    succeeds(cli("train", *QUICK, "out=study"))
    [path] = Path("study").glob("conditions/*-direct/config.yaml")
    original = yaml.safe_load(path.read_text())
    write("marker.py", "open('ran', 'w')")
    for change in [
        {"student": {"_target_": "marker.Net"}},
        {"dataset": {"_target_": "distill.files.write_text", "path": "ran", "text": ""}},
        {"optimizer": {"_target_": "torch.optim.optimizer.torch.save"}},
        {"hydra": {"callbacks": {"own": {"_target_": "marker.Net"}}}},
        {"metrics": ["marker.score"]},
        {"teacher": original["teacher"] | {"allow": ["marker"]}},
    ]:
        path.write_text(yaml.safe_dump(original | change))
        assert "add --allow" in cli("study", "rerun", "study", "--out", "again").stderr
    path.write_text(yaml.safe_dump(original | {"hydra": {"job_logging": {"handlers": {"file": {"()": "marker.f"}}}}}))
    assert "scores equal" in succeeds(cli("study", "rerun", "study", "--out", "again")).stdout
    assert not Path("ran").exists()


def test_a_study_of_release_1_is_rerun_and_extended(cli):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format_1", ".", dirs_exist_ok=True)
    for name in "lstm-reviews-direct", "main-pictures-direct", "main-reviews-direct", "main-reviews-passive":
        succeeds(cli("study", "remove", "study", name))
    succeeds(cli("study", "rerun", "study", "--out", "again"))
    assert students("again").condition.tolist() == students().condition.tolist()
    succeeds(cli("study", "add", "study", "strategy=direct_longer"))
    assert students().parameters.nunique() == 1 and "direct_longer" in set(students().condition)


def test_add_without_allow_runs_nothing_that_the_stored_command_names(cli):
    succeeds(cli("train", *QUICK, "out=study"))
    [path] = Path("study").glob("conditions/*-direct/command.json")
    command = json.loads(path.read_text())
    write("marker.py", "open('ran', 'w')")
    for words in [r"++student={_target_:marker.Net,note:'\${'}"], ["metrics=[accuracy]", "metrics.0=marker.score"]:
        path.write_text(json.dumps(command | {"overrides": [*command["overrides"], *words]}))
        assert "add --allow" in cli("study", "add", "study", "seeds=2").stderr
    assert not Path("ran").exists()
