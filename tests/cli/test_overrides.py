"""What a command line means: unusual names, keys that nothing reads, and conditions that pin a choice."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from distill.cli.configs import Sweep, compose, to_yaml
from distill.cli.launch import run_study
from distill.cli.overrides import quoted
from distill.cli.setup import check_settings
from distill.errors import UserError

QUICK = "trainer.max_steps=1", "seeds=1"
TEXTS = "dataset=text_files", "student.width=4", *QUICK


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return text


def write_texts(path):
    return write(path, "text,label\n" + "".join(f"word{row} cue{row % 2},class{row % 2}\n" for row in range(40)))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("[négatif,élogieux]", ["négatif", "élogieux"]),
        ("[très bien, 好 ,1]", ["très bien", "好", 1]),
        ("[c#,a&b,it's,so (so),<5,x=y]", ["c#", "a&b", "it's", "so (so)", "<5", "x=y"]),
        ("[é, 'a,b',${trainer.batch_size}]", ["é", "a,b", 64]),
        ("{a:é,b:[è,2]}", {"a": "é", "b": ["è", 2]}),
        ("Texte, résumé (2) [fin]", "Texte, résumé (2) [fin]"),
        ("é${trainer.batch_size}", "é64"),
    ],
)
def test_names_need_no_quotes(typed, meant):
    assert OmegaConf.to_container(compose([f"student.names={typed}"]), resolve=True)["student"]["names"] == meant


@pytest.mark.parametrize("values", ["é,è", "choice(é,è)"])
def test_a_sweep_over_accented_names(values):
    assert [job.condition_name for job in Sweep(["-m", f"condition_name={values}"]).jobs()] == ["é", "è"]


@settings(max_examples=8)
@given(st.text(st.sampled_from("a é'\"\\${}[],=()"), min_size=1))
def test_any_text_survives_as_an_override_and_in_a_stored_config(text):
    assert compose([quoted("baseline", text)]).baseline == text
    assert OmegaConf.create(to_yaml({"names": [text]})).names[0] == text


@pytest.mark.parametrize("name", ["${x}.csv", "${seeds} ${a b.csv"])
def test_a_file_with_the_name_of_an_interpolation(cli, name):
    write_texts(name)
    done = cli("train", "-m", "student.dropout=0,0.1", *TEXTS, f"dataset.train={name}", "out=${y}", "store=s${seeds}")
    assert done.returncode == 0, done.stderr
    assert {OmegaConf.load(path).dataset.train for path in Path("${y}").glob("*/*direct*/config.yaml")} == {name}
    assert Path("s1").is_dir() and not list(Path("${y}").glob("pending/*"))


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        (["+metrics_x=[f1]"], "metrics_x"),
        (["+trainer.foo=1"], "trainer.foo"),
        (["++foo.bar=1"], "foo.bar"),
        (["+strategy.wait=1"], "strategy.wait"),
        (["+search.foo=1"], "search.foo"),
        (["+hydra.foo=1"], "hydra.foo"),
        (["+teacher_trainer.foo=1"], "teacher_trainer.foo"),
        (["-m", "+foo=1,2"], "foo"),
        (["+loss@hint=kd"], "hint"),
        (["--config-dir=conf", "experiment=stray"], "epochs"),
        (["--config-dir=conf", "-m", "condition=direct,stray"], "epoks"),
        (["--seeds", "3"], "--seeds"),
    ],
)
def test_a_key_that_nothing_reads_is_named(cli, arguments, key):
    write("conf/experiment/stray.yaml", "# @package _global_\nepochs: 3")
    write("conf/condition/stray.yaml", "# @package _global_\ntrainer: {epoks: 3}")
    done = cli("train", *arguments, *QUICK)
    assert done.returncode == 2 and key in done.stderr and done.stderr.count("\n") == 1
    assert not Path("outputs").exists()


def test_an_added_key_may_serve_an_interpolation():
    assert compose(["+root=/data", "data_dir=${root}/sets"]).data_dir == "/data/sets"


def test_a_users_condition_is_never_reported_with_what_it_did_not_train():
    top = "# @package _global_\n"
    write("conf/loss/soft.yaml", "_target_: distill.losses.mse_probs\nweight: 1.0")
    write("conf/condition/base.yaml", top + "defaults: [override /loss: soft, override /strategy: passive]")
    write("conf/condition/mine.yaml", top + "defaults: [base, _self_]\ntrainer: {batch_size: 32}")

    def names(*overrides):
        out = run_study(["-cd", "conf", "-m", "condition=kd,mine", *overrides, *QUICK], summary=False)
        return {json.loads(path.read_text())["name"] for path in out.glob("conditions/*/condition.json")} - {"majority"}

    assert names("loss=kd") == {"kd"}
    assert names("trainer.batch_size=16") == {"kd", "mine trainer.batch_size=16"}
    assert names("loss=soft", "loss._target_=distill.losses.mse_logits") == {
        "mine loss._target_=distill.losses.mse_logits"
    }
    with pytest.raises(UserError, match="select no condition"):
        names("strategy=active")


def test_a_study_in_the_folder_of_its_data_loses_nothing(cli):
    kept = {"results.csv": write_texts("results.csv")} | {
        name: write(name, "[]") for name in ("pending/a.json", "logs/a")
    }
    done = cli("train", *TEXTS, "dataset.train=results.csv", "out=.")
    assert done.returncode == 2 and "results.csv would overwrite the input" in done.stderr
    assert {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()} == kept

    shutil.move("results.csv", "texts.csv")
    assert cli("train", "-m", *TEXTS, "dataset.train=absent.csv,other.csv", "out=.").returncode == 2
    assert cli("train", *TEXTS, "dataset.train=texts.csv", "out=.").returncode == 0
    assert (
        set(pd.read_csv("results.csv").role) == {"student", "reference"}
        and Path("pending/a.json").exists()
        and Path("logs/a").exists()
    )


def test_flags_that_show_a_config(cli):
    write("conf/loss/soft.yaml", "_target_: distill.losses.mse_probs")
    assert "baseline: é" in cli("train", "--cfg", "job", "baseline=é").stdout
    assert "mse_probs" in cli("train", "-cd", "conf", "loss=soft", "-c", "job", "-p", "loss").stdout
    assert "== Groups" in cli("train", "--help").stdout
    assert "--config-dir" in cli("train", "--hydra-help").stdout
    assert cli("train", "seeds=3", "--cfg", "job", "-p", "seeds").stdout == "3\n"
    # This flag turns on debug logging, so it gets a process of its own.
    info = [sys.executable, "-m", "distill", "train", "-cd", "conf", "loss=soft", "--info", "defaults"]
    assert "loss/soft" in subprocess.check_output(info, text=True)
    assert not Path("outputs").exists()


@pytest.mark.parametrize("student", ["bag", "ngrams"])
def test_a_students_own_optimizer_does_not_reach_the_teacher(student):
    def teachers_optimizer(*overrides):
        setup = check_settings(compose(["dataset=ag_news", "teacher=textcnn", *overrides]))[-1]
        return setup.teacher.optimizer

    ours, usual = teachers_optimizer(f"student={student}"), teachers_optimizer()
    assert ours.recipe.options["lr"] == usual.recipe.options["lr"] == 0.001
    assert ours.schedule == usual.schedule
