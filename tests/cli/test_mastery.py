import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from distill.mastery.claims import judge, post_net
from distill.mastery.net import Net
from distill.results.records import Condition, Outputs, Result
from distill.results.study import Study

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def model(tmp_path):
    post_net().save(tmp_path / "true.json")
    return tmp_path / "true.json"


def test_simulate_fit_and_predict(cli, tmp_path):
    data, out = tmp_path / "data.csv", tmp_path / "fit"
    items = ["0.2,0.9", ".3,.8", "0.1,0.7", "0.5,0.95"]
    assert (
        cli("mastery", "simulate", "--prior", 0.6, "--items", *items, "--missing", 0.25, "--out", data).returncode == 0
    )
    assert pd.read_csv(data, index_col="learner").isna().mean(axis=None) == pytest.approx(0.25, abs=0.01)
    assert cli("mastery", "fit", data, "--classes", "1-3", "--restarts", 2, "--out", out).returncode == 0
    fitted = json.loads((out / "model.json").read_text())
    assert fitted["prior"] == pytest.approx(0.6, abs=0.03)
    assert fitted["items"]["exercise_3"] == pytest.approx([0.1, 0.7], abs=0.03)
    assert (out / "report.html").read_text().count("<img") == 3
    assert cli("mastery", "predict", out, data, "--out", tmp_path / "p.csv").returncode == 0
    predicted, learners = pd.read_csv(tmp_path / "p.csv"), pd.read_csv(out / "learners.csv")
    assert len(learners) == 10_000 and predicted.filter(like="p_well_").notna().sum(axis=None) == 40_000
    np.testing.assert_allclose(predicted.p_mastered, learners.p_mastered)


def test_the_posts_data(cli, shared, tmp_path):
    cli("mastery", "fit", shared / "data/khan_bnet/bnet.csv", "--out", tmp_path)
    fitted = json.loads((tmp_path / "model.json").read_text())
    assert (fitted["log_likelihood"], fitted["prior"]) == pytest.approx((-19230.12, 0.80), abs=0.005)
    assert len(pd.read_csv(tmp_path / "learners.csv")) == 9815


def test_new_learners_are_read_as_the_models_were(cli, tmp_path):
    net = Net(["a", "b"], [0.5, 0.5], [[0.2, 0.2], [0.8, 0.8]], threshold=0.4, coding="1")
    net.save(tmp_path / "model.json")
    for text, expected in [("id,a,z\nAl,1,1\n", 0.2), ("student,skill,correct\nAl,a,0\nAl,a,1\nAl,z,1\n", 0.8)]:
        (tmp_path / "new.csv").write_text(text)
        done = cli("mastery", "predict", tmp_path, tmp_path / "new.csv", "--out", tmp_path / "p.csv")
        assert "does not have z" in done.stdout
        assert pd.read_csv(tmp_path / "p.csv").p_mastered[0] == pytest.approx(expected)


def quiz(right="1", wrong="0", names=("a", "b", "c", "d")):
    drawn = pd.concat(Net.from_pairs(0.6, [[0.2, 0.9]] * 4).simulate(40).frames())
    log = drawn.set_axis(["student", *names], axis=1).melt("student", var_name="exercise", value_name="correct")
    return log.assign(correct=np.where(log.correct == 1, right, wrong))


def predicted(cli, folder, file, *options):
    done = cli("mastery", "predict", folder, file, "--out", folder / "p.csv", *options)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(folder / "p.csv")


def test_a_log_coded_plus_and_minus_one_is_fitted_and_predicted_like_zero_and_one(cli, tmp_path):
    for name, log in {"plain": quiz(), "signs": quiz("+1", "-1")}.items():
        log.to_csv(tmp_path / f"{name}.csv", index=False)
        cli("mastery", "fit", tmp_path / f"{name}.csv", "--out", tmp_path / name)
    plain, signs = (predicted(cli, tmp_path / name, tmp_path / f"{name}.csv") for name in ("plain", "signs"))
    pd.testing.assert_frame_equal(plain, signs)
    done = cli("mastery", "predict", tmp_path / "plain", tmp_path / "signs.csv", "--out", tmp_path / "p.csv")
    assert done.returncode == 2 and "--wrong -1" in done.stderr
    pd.testing.assert_frame_equal(plain, predicted(cli, tmp_path / "plain", tmp_path / "signs.csv", "--wrong", "-1"))


@pytest.mark.parametrize(
    ("arguments", "theirs"),
    [
        ("mastery simulate --out real.csv", "real.csv"),
        ("mastery predict true.json log.csv --out real.csv", "real.csv"),
        ("mastery fit log.csv --out .", "learners.csv"),
        ("mastery fit log.csv --out .", "mastery.pdf"),
        ("mastery trace log.csv --out .", "skills.csv"),
        ("mastery fit log.csv --topics true.json --out .", "topics.csv"),
        ("mastery payoff log.csv --out .", "report.html"),
        ("reproduce mastery out=. seeds=2", "model.json"),
    ],
)
def test_a_file_that_the_command_did_not_write_is_kept(cli, tmp_path, model, monkeypatch, arguments, theirs):
    monkeypatch.chdir(tmp_path)
    quiz(names=post_net().exercises[:4]).to_csv("log.csv", index=False)
    (tmp_path / theirs).write_text("learner,exercise_1\nAl,1\n")
    done = cli(*arguments.split())
    assert done.returncode == 2 and theirs in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"log.csv", "true.json", theirs}
    assert (tmp_path / theirs).read_text() == "learner,exercise_1\nAl,1\n"


def test_a_command_replaces_its_own_report_and_not_anothers(cli, tmp_path):
    quiz().to_csv(tmp_path / "log.csv", index=False)
    runs = [cli("mastery", command, tmp_path / "log.csv", "--out", tmp_path) for command in ("fit", "fit", "payoff")]
    assert [done.returncode for done in runs] == [0, 0, 2] and "report.html" in runs[-1].stderr


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t")])
def test_excels_encodings_give_the_same_learners(cli, tmp_path, encoding, separator):
    log = quiz(names=["élan", "größe", "año", "d"]).assign(student=lambda log: "Zoë " + log.student.astype(str))
    log.to_csv(tmp_path / "plain.csv", index=False)
    log.to_csv(tmp_path / "excel.txt", index=False, encoding=encoding, sep=separator)
    cli("mastery", "fit", tmp_path / "plain.csv", "--out", tmp_path)
    plain = predicted(cli, tmp_path, tmp_path / "plain.csv")
    pd.testing.assert_frame_equal(predicted(cli, tmp_path, tmp_path / "excel.txt"), plain)


def test_our_own_formula_guard_is_no_part_of_a_name(cli, tmp_path):
    quiz(names=["-ing endings", "+ fractions", "=x", "d"]).to_csv(tmp_path / "log.csv", index=False)
    cli("mastery", "fit", tmp_path / "log.csv", "--out", tmp_path)
    cli("mastery", "simulate", tmp_path, "--learners", 5, "--out", tmp_path / "s.csv")
    assert "'-ing endings" in (tmp_path / "s.csv").read_text()
    assert (predicted(cli, tmp_path, tmp_path / "s.csv").tried == 4).all()


def test_names_stay_text(cli, tmp_path):
    (tmp_path / "in.csv").write_text("id,<b>x</b>,$\\bad{$,=1+1\n@cmd,1,0,1\n007,0,0,0\nNA,1,1,1\n")
    assert cli("mastery", "fit", tmp_path / "in.csv", "--out", tmp_path).returncode == 0
    assert "<b>" not in (tmp_path / "report.html").read_text()
    assert "'=1+1" in (tmp_path / "exercises.csv").read_text()
    assert [line.split(",")[0] for line in (tmp_path / "learners.csv").read_text().splitlines()[1:]] == [
        "'@cmd",
        "007",
        "NA",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit learners.csv --out .", "overwrite the input"),
        ("fit learners.csv --out learners.csv", "need a folder"),
        ("fit learners.csv --ignore c", "under-determined"),
        ("fit learners.csv --classes 2-999999999", "from 2 to 20"),
        ("fit learners.csv --threshold 85", "threshold"),
        ("predict true.json learners.csv --out learners.csv", "overwrite the input"),
        ("predict true.json learners.csv --out p.csv", "None of these exercises"),
        ("simulate true.json --out true.json", "overwrite the input"),
        ("simulate --prior 1.5 --items .1,.9 --out s.csv", "between 0 and 1"),
        ("simulate --prior .5 --out s.csv", "both --prior and --items"),
        ("simulate --missing 30 --out s.csv", "share missing"),
        ("payoff learners.csv", "three different columns"),
    ],
)
def test_mistakes_get_a_message_and_change_nothing(cli, tmp_path, model, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "learners.csv").write_text("a,b,c\n1,0,1\n0,0,1\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli("mastery", *arguments.split())
    assert done.returncode == 2 and message in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "newer distill"), ({"prior": 0.1}, "prior"), ({"items": {"a": [0.5]}}, "not a valid")],
)
def test_a_bad_model_is_refused(cli, tmp_path, model, change, message):
    model.write_text(json.dumps(json.loads(model.read_text()) | change))
    assert message in cli("mastery", "simulate", model, "--out", tmp_path / "s.csv").stderr


def test_a_model_written_by_hand(cli, tmp_path):
    (tmp_path / "model.json").write_text('{"prior": 1, "items": {"sums": [0, 1], "roots": [1, 0]}}')
    cli("mastery", "simulate", tmp_path, "--learners", 2, "--out", tmp_path / "s.csv")
    assert (tmp_path / "s.csv").read_text() == "learner,sums,roots\n1,1,0\n2,1,0\n"


def test_an_exercise_that_counts_against_mastery_is_named(cli, tmp_path):
    cli("mastery", "simulate", "--prior", 0.5, "--items", *[".2,.9"] * 4, ".8,.2", "--out", tmp_path / "s.csv")
    done = cli("mastery", "fit", tmp_path / "s.csv", "--out", tmp_path)
    sure = (pd.read_csv(tmp_path / "learners.csv").p_mastered > 0.9).sum()
    assert "Doing well on exercise_5 counts against" in done.stdout and f"Mastered: {sure:,};" in done.stdout


def test_an_exercise_that_few_tried_is_named_too(cli, tmp_path):
    log = quiz()
    ranked = (log.correct == "1").groupby(log.student).sum().sort_values().index
    rare = pd.DataFrame({"student": ranked[[0, 1, -2, -1]], "exercise": "rare", "correct": [1, 1, 1, 0]})
    pd.concat([log, rare]).to_csv(tmp_path / "log.csv", index=False)
    assert "Doing well on rare counts" in cli("mastery", "fit", tmp_path / "log.csv", "--out", tmp_path).stdout
    assert pd.read_csv(tmp_path / "exercises.csv").backwards.tolist() == [False] * 4 + [True]


def test_many_answers_outweigh_a_lucky_few_unless_the_posts_rule_is_asked_for(cli, tmp_path):
    random, student = np.random.default_rng(0), np.arange(4000) // 20
    rows = list(
        zip(student, np.arange(4000) % 5, 1 * (random.random(4000) < np.where(student % 2, 0.85, 0.4)), strict=True)
    )
    rows += [("lucky", n, 1) for n in range(5)] + [("steady", n % 5, int(n >= 14)) for n in range(72)]
    rows += [("never", n % 5, 0) for n in range(72)] + [("once", 0, 1), ("absent", 0, "")]
    pd.DataFrame(rows, columns=["student", "skill", "correct"]).to_csv(tmp_path / "log.csv", index=False)
    cli("mastery", "fit", tmp_path / "log.csv", "--out", tmp_path)
    learners = pd.read_csv(tmp_path / "learners.csv", index_col="learner")[-5:]
    assert learners.p_mastered.steady > learners.p_mastered.lucky > learners.p_mastered.once
    assert learners.status.tolist()[1:] == ["mastered", "not yet", "too little evidence", "too little evidence"]
    assert learners.loc["steady", ["answers", "right"]].tolist() == [72, 58]
    np.testing.assert_allclose(predicted(cli, tmp_path, tmp_path / "log.csv").p_mastered[-5:], learners.p_mastered)
    cli("mastery", "fit", tmp_path / "log.csv", "--threshold", 0.85, "--out", tmp_path)
    by_the_rule = predicted(cli, tmp_path, tmp_path / "log.csv").set_index("learner").p_mastered
    assert by_the_rule.steady < 0.5 < by_the_rule.once


def test_a_format_1_model_still_cuts_a_log_at_its_threshold(cli, tmp_path):
    shutil.copy(FIXTURES / "format_1/mastery/model.json", tmp_path)
    (tmp_path / "log.csv").write_text("student,skill,correct\n" + "Al,a,1\n" * 5 + "Al,a,0\nBo,a,0\nCy,a,1\n")
    al, bo, cy = predicted(cli, tmp_path, tmp_path / "log.csv").p_mastered
    assert al == bo < cy


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("format_*/mastery")), ids=lambda path: path.parent.name)
def test_a_stored_model_opens_whole(cli, tmp_path, stored):
    shutil.copy(stored / "model.json", tmp_path)
    expected = pd.read_csv(stored.parent / "expected/mastery.csv")
    pd.testing.assert_frame_equal(predicted(cli, tmp_path, stored.parent / "answers.csv")[expected.columns], expected)


def test_payoff(cli, tmp_path):
    random = np.random.default_rng(0)
    learner = random.integers(100, size=1200)
    correct = random.random(1200) < np.where(learner % 2, 0.9, 0.3)
    log = pd.DataFrame({"a": learner, "b": random.choice(list("uvwxyz"), 1200), "c": correct})
    log.to_csv(tmp_path / "log.csv", header=False, index=False)
    done = cli(
        "mastery", "payoff", tmp_path / "log.csv", "--learner", 1, "--exercise", 2, "--correct", 3, "--out", tmp_path
    )
    table = pd.read_csv(tmp_path / "payoff.csv")
    assert table.answers[0] == 1200 and table.log_loss_gain_low[0] > 0
    assert (
        f"{table.log_loss_gain[0]:+z.4f}" in done.stdout and "overall record" in (tmp_path / "report.html").read_text()
    )
    assert table.filter(like="auc_with_").notna().sum(axis=1).min() == 3 and table.baseline.nunique() == 4
    assert all(line.count("[") == line.count("]") for line in done.stdout.splitlines())


def add_condition(study, name, digest, wrong_classes, classes="abcd"):
    condition = Condition("main", name, "toy", name, name + digest, digest, list(classes), {}, seeds=[0, 1, 2, 3])
    condition, labels = study.register(condition, ""), np.arange(40) % len(classes)
    predicted = {"student-0": np.where(np.isin(labels, wrong_classes), 0, labels), "teacher-0": labels}
    logits = {learner: np.eye(len(classes))[chosen] for learner, chosen in predicted.items()}
    for seed in condition.seeds:
        student = Result("student", 0, seed, "diverged") if seed == 3 else Result("student", 0, seed, test_accuracy=0.5)
        study.record(condition, seed, [student, Result("teacher", 0, seed)], Outputs(np.arange(40), labels, logits))


def test_a_studys_students_are_learners_and_its_data_sets_stay_apart(cli, tmp_path):
    study = Study.create(tmp_path / "study")
    add_condition(study, "direct", "one", [2, 3])
    add_condition(study, "passive", "one", [])
    assert "holds a study" in cli("mastery", "fit", study.folder, "--out", study.folder).stderr
    assert "failed to train are left out: 2" in cli("mastery", "fit", study.folder, "--out", tmp_path / "a").stdout
    learners = pd.read_csv(tmp_path / "a/learners.csv")
    assert list(learners.seed) == [0, 1, 2] * 2
    np.testing.assert_allclose(learners.p_mastered, learners.condition == "passive", atol=1e-6)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a/exercises.csv").separation, [0, 0, 1, 1], atol=1e-6)

    add_condition(study, "active", "other", [], classes="ab")
    assert "under-determined" in cli("mastery", "fit", study.folder, "--out", tmp_path / "b").stdout
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "b/1-toy/learners.csv"), learners)


def test_a_study_that_predicts_numbers_has_no_exercises(cli, tmp_path):
    study = Study.create(tmp_path / "study")
    condition = Condition("main", "direct", "toy", "direct", "id", "data", ["y"], {}, task="regression", metric="rmse")
    condition = study.register(replace(condition, seeds=[0]), "")
    numbers = np.array([[0.5], [1.5]])
    study.record(condition, 0, [Result("student", 0, 0)], Outputs(np.arange(2), numbers, {"student-0": numbers}))
    done = cli("mastery", "fit", study.folder, "--out", tmp_path / "out")
    assert done.returncode == 2 and "predict one class" in done.stderr


def test_reproduce_offline_and_without_torch(tmp_path):
    code = (
        "import sys, distill.mastery.students;"
        "import distill.mastery.topics_report, distill.mastery.tracing_report;"
        "from distill.cli.main import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    overrides = [f"out={tmp_path}", f"data_dir={tmp_path / 'none'}", "seeds=8"]
    subprocess.run([sys.executable, "-c", code, "reproduce", "mastery", *overrides], check=True)
    claims = pd.read_csv(tmp_path / "claims.csv")
    assert list(claims.verdict[[0, 2, 3]]) == ["supported"] * 3
    assert set(claims.verdict[4:]) == {"inconclusive"} and claims.measure[4:].str.startswith("not run").all()


def test_reproduce_keeps_students_with_one_pseudonym_apart(cli, tmp_path):
    random = np.random.default_rng(0)
    sitting, exercise = np.divmod(np.arange(1500), 5)
    correct = random.random(1500) < random.choice([0.2, 0.9], 300)[sitting]
    log = pd.DataFrame({"name": [f"N{n % 30}" for n in sitting], "exercise": exercise, "time": 9, "correct": correct})
    (tmp_path / "khan_responses").mkdir()
    log.to_csv(tmp_path / "khan_responses/real.responses", header=False, index=False)
    cli("reproduce", "mastery", f"out={tmp_path}", f"data_dir={tmp_path}", "seeds=2")
    assert pd.read_csv(tmp_path / "khan_responses.csv").learners[0] == 300
    claims = pd.read_csv(tmp_path / "claims.csv")
    assert list(claims.verdict[4:6]) == ["supported", "inconclusive"] and "not measurable" in claims.measure[5]


def test_reproduce_refuses_an_unknown_key(cli):
    assert "'epochs=3'" in cli("reproduce", "mastery", "epochs=3").stderr


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.01, 0.04, "supported"),
        (0.06, 0.08, "contradicted"),
        (0.04, 0.06, "inconclusive"),
        (np.nan, np.nan, "inconclusive"),
    ],
)
def test_a_verdict_follows_the_interval(low, high, verdict):
    assert judge({"claim": "", "meaning": "", "below": 0.05}, (0.0, low, high))["verdict"] == verdict
