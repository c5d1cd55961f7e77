import json
import re

import numpy as np
import pandas as pd
import pytest
import torch

import distill
from distill.data.tables.find_columns import find_columns
from distill.errors import UserError
from distill.predict.calibrate import calibrate
from distill.tasks.metrics import find_metric
from distill.tasks.task import CLASSIFICATION

TOPICS = {"Card": "card pin chip visa", "Loan": "loan rate debt repay", "=Fee": "fee cost charge price"}
QUICK = ["student=bag", "student.pieces=200", "student.width=16", "trainer.max_steps=60", "optimizer.lr=0.05"]


def tickets(count, seed=0):
    random = np.random.default_rng(seed)
    intents = [list(TOPICS)[row % 3] for row in range(count)]
    filler = ["why", "is", "my", "the", "so", "please", "help", "now"]
    texts = [" ".join([*random.choice(filler, 5), *random.choice(TOPICS[intent].split(), 2)]) for intent in intents]
    channels = random.choice(["chat", "mail"], count)
    return pd.DataFrame({"id": range(count), "channel": channels, "Customer's message": texts, "Intent": intents})


@pytest.fixture
def fit(cli, tmp_path):
    def run(table, *options):
        table.to_csv(tmp_path / "rows.csv", index=False, sep=";")
        result = cli("fit", tmp_path / "rows.csv", "--out", tmp_path / "out", *options)
        assert result.returncode == 0, result.stderr
        return result.stdout, json.loads((tmp_path / "out/metrics.json").read_text())

    return run


def test_few_labels_are_all_learnt_from_and_a_weaker_student_is_not_shipped(cli, fit, tmp_path):
    table, test, out = tickets(150), tmp_path / "test.csv", tmp_path / "out"
    table.loc[30:, "Intent"] = ""
    tickets(60, 1).to_csv(test, index=False)
    said, scores = fit(table, "--teacher", "none", "--test", test, *QUICK)
    assert "30 labelled rows and 120 unlabelled" in said and "student (shipped)" in said and scores["accuracy"] > 0.9
    assert set(pd.read_csv(out / "results.csv").query("role == 'student'").labels) == {24, 30}
    assert distill.load_model(out / "model").predict(["the visa chip", "fee price"]) == ["Card", "=Fee"]
    cli("evaluate", out / "model", test, "--out", tmp_path / "scores")
    assert json.loads((tmp_path / "scores/metrics.json").read_text()) == pytest.approx(scores, abs=1e-5)

    said, scores = fit(table, "--teacher", "none", "--test", test, *QUICK, "trainer.max_steps=1", "optimizer.lr=1e-9")
    assert "TF-IDF (shipped)" in said and scores["accuracy"] > 0.9


def test_a_teachers_answers_alone_give_agreement(fit):
    table = tickets(120).rename(columns={"Intent": "llm"})
    table["llm"] = [json.dumps({name: 0.9}) if row % 10 else "" for row, name in enumerate(table.llm)]
    said, scores = fit(table, "--teacher-column", "llm", "--teacher", "none", *QUICK)
    assert "agreement (%)" in said and "accuracy (%)" not in said
    assert "accuracy" not in scores and scores["agreement"] > 0.9


def test_a_teachers_column_with_gaps_is_scored_on_the_rows_that_it_answers(fit, tmp_path):
    test = tickets(30, 1)
    test.assign(llm=[*test.Intent[:9], "Loan", *[""] * 20]).to_csv(tmp_path / "test.csv", index=False)
    options = "--teacher-column", "llm", "--label", "Intent", "--teacher", "none", "--test", tmp_path / "test.csv"
    said, _ = fit(tickets(60).assign(llm=lambda rows: rows.Intent), *options, "dataset.validation=0.2", *QUICK)
    assert re.search(r"its teacher, on 10 rows +90.0 \[59.6, 98.2\]", said)


def test_a_lopsided_table_with_gaps_finds_its_rare_class_with_true_probabilities(fit, tmp_path):
    random = np.random.default_rng(0)
    rare = random.random(5000) < 0.04
    table = pd.DataFrame({"amount": 1000 + 50 * random.normal(2.2 * rare), "age": random.integers(18, 80, 5000)})
    table = table.assign(shop=random.choice(["a", "b", ""], 5000), label=np.where(rare, "fraud", "fine"))
    table.loc[::9, "age"] = np.nan
    said, scores = fit(table, "trainer.max_steps=300")
    model = distill.load_model(tmp_path / "out/model")
    assert "'fraud' is rare" in said and scores["ece"] < 0.05
    assert (np.array(model.predict(table))[rare] == "fraud").mean() > 0.7
    assert model.predict_proba(table)[:, model.classes.index("fraud")].mean() == pytest.approx(0.04, abs=0.015)


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_other_tasks_are_fitted_evaluated_and_predicted(cli, fit, tmp_path, task):
    def labelled(count, seed):
        rows = tickets(count, seed).rename(columns={"Customer's message": "first"}).assign(second="so please")
        if task == "regression":
            return rows.assign(label=rows.Intent.map({"Card": 1000.5, "Loan": 2000.5, "=Fee": 3000.5}))
        return rows.assign(label=rows.Intent.map({"Card": "a;b", "Loan": "b", "=Fee": "c"}))

    test, model = tmp_path / "test.csv", tmp_path / "out/model"
    labelled(30, 1).to_csv(test, index=False)
    options = "--task", task, "--test", test, "--teacher", "none", "dataset.validation=0.2"
    _, scores = fit(labelled(120, 0), *options, "--text", "first", "second", *QUICK)
    assert scores["rmse"] < 300 if task == "regression" else scores["micro_f1"] > 0.9
    assert cli("evaluate", model, test, "--out", tmp_path / "scores").returncode == 0
    assert json.loads((tmp_path / "scores/metrics.json").read_text()) == pytest.approx(scores, abs=1e-3)
    assert cli("predict", model, test, "--out", tmp_path / "p.csv").returncode == 0
    first = pd.read_csv(tmp_path / "p.csv").prediction[0]
    assert first == (pytest.approx(1000, abs=400) if task == "regression" else "a;b")


@pytest.mark.parametrize("distortion", [0.3, 3.0])
def test_calibration_undoes_a_wrong_scale_and_leaves_even_classes_alone(distortion):
    generator = torch.Generator().manual_seed(0)
    logits = 3 * torch.randn(4000, 5, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    calibration = calibrate(CLASSIFICATION, distortion * logits[:300], labels[:300], labels[:300].bincount())
    ece = find_metric("ece", "classification")
    assert ece(calibration(distortion * logits), labels) < 0.04 < ece(distortion * logits, labels)
    assert not any([*calibration.shift, *calibration.decision])


@pytest.mark.parametrize(
    ("change", "texts", "label"),
    [
        (lambda rows: rows.drop(columns="channel"), ["Customer's message"], "Intent"),
        (lambda rows: rows.assign(Intent=rows.Intent.where(rows.id > 50)), ["Customer's message"], "Intent"),
        (lambda rows: rows.assign(TEXT="a", Label=rows.id % 2), ["TEXT"], "Label"),
        (
            lambda rows: pd.DataFrame({"容": rows.id.map("我的卡丢了怎么办{}".format), "类": rows.Intent}),
            ["容"],
            "类",
        ),
        (lambda rows: pd.DataFrame({"x": rows.id / 7, "y": rows.id**2, "kind": rows.Intent}), [], "kind"),
        (lambda rows: rows, "'channel' or 'Intent'. Choose with --label", None),
        (lambda rows: rows.assign(reply=rows.iloc[:, 2] + " thanks"), "or 'reply'. Choose with --text", None),
        (lambda rows: rows.assign(label=""), "'label' of .* is blank", None),
        (lambda rows: rows.assign(**{"Customer's message": ""}), "message. of .* is blank", None),
    ],
)
def test_columns_are_found_or_asked_for(tmp_path, change, texts, label):
    change(tickets(60)).to_csv(tmp_path / "rows.csv", index=False)
    if label is None:
        with pytest.raises(UserError, match=texts):
            find_columns(tmp_path / "rows.csv", None, None)
    else:
        found = find_columns(tmp_path / "rows.csv", None, None)
        assert (found.texts, found.label.name) == (texts, label)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "topic"], "no column 'topic'"),
        (["--label", "intent", "--text", "Customer's message", "seeds=3"], "one seed"),
        (["--label", "intent", "dataset.test=x.csv"], "--test"),
        (["--label", "intent", "--teacher", "./no/such/folder"], "--teacher none"),
    ],
)
def test_a_mistake_gets_one_message_and_no_files(cli, tmp_path, options, message):
    tickets(60).to_csv(tmp_path / "rows.csv", index=False)
    result = cli("fit", tmp_path / "rows.csv", "--out", tmp_path / "out", *options)
    assert result.returncode == 2 and message in result.stderr and not (tmp_path / "out").exists()
