"""`distill train` and `distill reproduce`, as a user calls them."""

import json
import subprocess
import sys

import pandas as pd
import pytest
import torch

QUICK = "trainer.epochs=2", "seeds=2", "device=cpu"


def results(folder):
    return pd.read_csv(folder / "results.csv").query("role != 'reference'").reset_index(drop=True)


def test_the_main_job_ends_with_verdicts_and_a_whole_study(cli, tmp_path):
    done = cli("train", "-m", "strategy=direct,direct_longer,passive,active", *QUICK, f"out={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert str(tmp_path / "report.html") in done.stdout and "tensorboard --logdir" in done.stdout
    table = results(tmp_path)
    assert table.groupby("condition").size().to_dict() == {"direct": 2, "direct_longer": 2, "passive": 4, "active": 4}
    assert table.test_accuracy.min() > 0.7
    assert all((tmp_path / path / "weights.safetensors").exists() for path in table.model_path)
    comparisons = pd.read_csv(tmp_path / "comparisons.csv").set_index(["condition", "baseline"])
    means = table[table.role == "student"].groupby("condition").test_accuracy.mean()
    assert comparisons.difference["active", "passive"] == pytest.approx(means["active"] - means["passive"])
    assert not any((tmp_path / "store" / "checkpoints").iterdir())


def test_a_rerun_adds_seeds_and_never_overwrites(cli, tmp_path, trained_lessons):
    common = "train", "trainer.epochs=1", f"out={tmp_path / 'study'}"
    cli(*common, "seeds=[0]")
    first = results(tmp_path / "study")
    cli(*common, "-m", "seeds=[0],[1]", "strategy.peers=3")
    cli(*common, "seeds=[0]", "optimizer.lr=0.01")
    table = results(tmp_path / "study")
    assert len(trained_lessons) == 3
    assert list(zip(table.condition, table.seed, strict=True)) == [
        ("direct", 0),
        ("direct", 1),
        ("direct optimizer.lr=0.01", 0),
    ]
    pd.testing.assert_frame_equal(table[:1].drop(columns="optimizer.lr"), first)

    cli("train", "-m", "optimizer.lr=0.003,0.01", "trainer.epochs=1", "seeds=2", f"out={tmp_path / 'sweep'}")
    swept = results(tmp_path / "sweep").set_index(["condition", "seed"]).test_loss
    assert swept["direct optimizer.lr=0.003", 0] == pytest.approx(first.test_loss[0], abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trainer.epoch=3"], "trainer.epoch"),
        (["student.hiden=3"], "Did you mean student.hidden?"),
        (["trainer.epochs=many"], "many"),
        (["student.dropout=much"], "student.dropout=much"),
        (["strategy=activ"], "activ"),
        (["strategy=direct,active"], "add -m"),
        (["-m", "student.dropout=0.1,much"], "student.dropout=much"),
        (["-m", "strategy=direct,active", "--cfg", "job"], "give strategy one value"),
        (["dataset.train=reviews.csv"], "needs dataset=text_files"),
        (["+strategy.arguments.times=3"], "times is not an option"),
        (["student=textcnn"], "does not fit the data"),
        (["seeds=0"], "trains nothing"),
        (["-m", "seeds=1,2,3"], "seeds=[1,2,3]"),
        (["student_examples.count=9999"], "9999 examples"),
        (["dataset.labels=9999"], "only 4000"),
        (["strategy=active", "strategy.peers=1"], "at least 2"),
        (["strategy=passive", "loss=attention"], "no 'stages' layers"),
        (["optimizer.lr=-1"], "learning rate"),
        (["device=gpu"], "auto, cpu and cuda"),
        (["device=cuda"], "no GPU"),
        (["out=file/study"], "Not a directory"),
        (["--config-dir", "conf"], "name of a built-in config"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    (tmp_path / "file").touch()
    (tmp_path / "conf" / "loss").mkdir(parents=True)
    (tmp_path / "conf" / "loss" / "kd.yaml").touch()
    done = cli("train", *arguments)
    assert done.returncode == 2
    assert message in done.stderr and done.stderr.count("\n") == 1 and len(done.stderr) < 400
    assert not list(tmp_path.glob("outputs/*"))


def test_a_setting_applies_to_every_choice_of_a_swept_group(cli, tmp_path):
    sweep = "-m", "strategy=passive", "loss=kd,dist", "loss.temperature=2", "trainer.max_steps=1", "seeds=1"
    assert cli("train", *sweep, f"out={tmp_path}").returncode == 0
    configs = [path.read_text() for path in tmp_path.glob("conditions/*passive*/config.yaml")]
    assert len(configs) == 2 and all("temperature: 2\n" in config for config in configs)


def test_studies_started_together_get_their_own_folders():
    from distill.files import new_folder

    assert len({new_folder() for _ in range(100)}) == 100


def test_a_diverged_condition_is_shown_as_failed_and_costs_the_others_nothing(cli, tmp_path):
    done = cli("train", "-m", "optimizer=sgd", "optimizer.lr=1e30,0.1", *QUICK, f"out={tmp_path}")
    assert done.returncode == 1
    assert "diverged" in done.stdout
    assert results(tmp_path).test_accuracy.isna().tolist() == [True, True, False, False]


def test_every_strategy_learns(cli, tmp_path):
    names = "teacher_only,assistant,born_again,mixed_peers,teachers,mutual,kdcl"
    done = cli("train", "-m", f"strategy={names}", "trainer.epochs=3", "seeds=1", f"out={tmp_path}")
    assert done.returncode == 0, done.stderr
    table = results(tmp_path)
    assert table.test_accuracy.min() > 0.7
    roles = table.groupby("condition").role.agg(lambda roles: "".join(sorted(role[0] for role in roles))).to_dict()
    assert roles == dict(zip(names.split(","), ["t", "stt", "stt", "st", "sttt", "ss", "ss"], strict=True))


def test_the_methods_preset_searches_on_its_own_seeds_and_leaves_out_what_cannot_apply(cli, tmp_path):
    done = cli("train", "experiment=methods", "condition=direct,kd,attention", "-m", *QUICK, f"out={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert "attention is left out" in done.stderr and "kd: the search chose" in done.stderr
    table = results(tmp_path)
    assert set(table.condition) == {"direct", "kd"} and set(table.seed) == {0, 1}
    assert "must differ" in cli("train", "experiment=methods", "condition=kd", "seeds=[1000]", f"out={tmp_path}").stderr


def test_a_search_can_begin_a_study(cli, tmp_path):
    done = cli("train", "strategy=passive", "search.weights=[0.1,1]", "trainer.max_steps=2", *QUICK, f"out={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert set(results(tmp_path).seed) == {0, 1}


def test_reproduce_digits_judges_the_claims_of_the_figures_that_ran(cli, tmp_path):
    done = cli("reproduce", "digits", "experiment=hard_student", "seeds=3", f"out={tmp_path}")
    assert done.returncode == 0, done.stderr
    table = results(tmp_path)
    means = table[table.role == "student"].groupby("condition").test_accuracy.mean()
    assert set(means.index) == {"labels", "l2_0", "l2_5", "l2_10", "smoothed_labels"}
    assert means["labels"] < 0.45 < 0.6 < means["l2_5"]
    claims = pd.read_csv(tmp_path / "claims.csv")
    assert "supported" in set(claims[claims.experiment == "hard_student"].verdict)
    assert set(claims[claims.experiment != "hard_student"].verdict) == {"inconclusive"}


@pytest.mark.parametrize("family", ["textcnn", "lstm"])
def test_reproduce_text_runs_every_condition_and_shows_the_published_figures(cli, tmp_path, family):
    (tmp_path / "ag_news").mkdir()
    for part in "train", "test":
        rows = [(number % 4, f"day {number % 7} of topic{number % 4} {part}{number}") for number in range(200)]
        pd.DataFrame(rows, columns=["label", "text"]).to_csv(tmp_path / "ag_news" / f"{part}.csv.gz", index=False)
    small = "student.width=16", "teacher.width=16", "optimizer.lr=0.03", "trainer.epochs=5", "seeds=1"
    places = f"data_dir={tmp_path}", f"out={tmp_path / 'study'}"
    done = cli("reproduce", "text", "dataset=ag_news", f"student={family}", *small, *places)
    assert done.returncode == 0, done.stderr
    assert "Expected to take" in done.stderr
    assert "(subset)" in done.stdout and {"textcnn": "90.21", "lstm": "90.53"}[family] in done.stdout
    table = results(tmp_path / "study")
    assert table.condition.nunique() == 6 and table.test_accuracy.min() > 0.7
    model = json.loads((tmp_path / "study" / table.model_path[0] / "model.json").read_text())
    assert family in model["target"]


def test_help_imports_nothing_heavy():
    script = "import sys, distill.cli.main, distill.cli.train; sys.exit(len({'torch', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_exit_is_silent_when_triton_was_loaded_before_the_job():
    done = subprocess.run([sys.executable, "-c", "import torch._dynamo, distill.cli.job"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
