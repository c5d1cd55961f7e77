import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from distill.data import array_files
from distill.data.tokens import RESERVED, text_form
from distill.models.saved import Calibration, SavedModel, load_model, save_model
from distill.models.textcnn import TextCNN
from distill.predict.evaluate import threshold_for
from distill.recipe import Recipe

CLASSES = ["Good", "bad", "=odd"]
WORDS = list("abcdefg")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate") / "model"
    torch.manual_seed(1)
    recipe = Recipe(TextCNN, {"classes": 3, "vocabulary_size": 9, "width": 8, "channels": 8})
    form = text_form([*RESERVED, *WORDS], 20) | {"text_column": "body", "label_column": "verdict"}
    module = recipe.build()
    torch.nn.init.normal_(module.embedding.weight)
    save_model(folder, SavedModel(module, CLASSES, form, calibration=Calibration(4.0, decision=[0, 0, 0.5])), recipe)
    return folder


def test_the_scores_are_scikit_learns(cli, model, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS, 3)) + " <b>" for _ in range(200)]
    predicted, probabilities = np.array(load_model(model).predict(texts)), load_model(model).predict_proba(texts)
    confidence = probabilities[np.arange(200), list(map(CLASSES.index, predicted))]
    labels = np.where(random.random(200) < confidence, predicted, random.choice(CLASSES, 200))
    table = pd.DataFrame({"Verdict": ["", *map(str.upper, labels)], "body": ["no label", *texts]})
    table.to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr(array_files, "VALUES_AT_ONCE", 150)
    result = cli("evaluate", model, tmp_path / "t.csv", "--out", tmp_path / "out", "--precision", 0.9)
    assert result.returncode == 0 and "no label" in result.stdout

    found = json.loads((tmp_path / "out/metrics.json").read_text())
    assert found["rows"] == 200 and found["accuracy"] == pytest.approx(np.mean(predicted == labels))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(list(map(CLASSES.index, labels)), probabilities), 1e-4)
    kept = confidence >= found["threshold"] - 1e-6
    assert found["accuracy"] < 0.9 <= np.mean((predicted == labels)[kept])
    assert found["coverage"] == pytest.approx(kept.mean())
    classes = pd.read_csv(tmp_path / "out/classes.csv").fillna(0)
    wanted = metrics.precision_recall_fscore_support(labels, predicted, labels=CLASSES, average=None, zero_division=0)
    np.testing.assert_allclose(classes[["precision", "recall", "f1", "support"]].T, wanted)
    assert list(classes["class"]) == ["Good", "bad", "'=odd"]
    worst = np.argmax(confidence * (predicted != labels))
    page = (tmp_path / "out/report.html").read_text()
    assert texts[worst].replace("<b>", "&lt;b&gt;") in page and "<b>" not in page


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=1), st.sampled_from([0.5, 0.7, 0.9, 1.0]))
def test_the_threshold_is_the_lowest_that_gives_the_precision(picks, precision):
    confidence, right = np.array([eighths / 8 for eighths, _ in picks]), np.array([right for _, right in picks])
    enough = [level for level in confidence if right[confidence >= level].mean() >= precision]
    found = threshold_for(precision, confidence, right)
    assert found == {"threshold": min(enough, default=None), "coverage": np.mean(confidence >= min(enough, default=2))}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("body,verdict\na,bad\nb,great\n", "row 3: the label 'great'"),
        ("body,other\na,bad\n", "--label-column"),
        ("body,verdict\na,\n", "no labelled rows"),
        ("body,verdict\n,bad\n", "no texts"),
    ],
)
def test_a_mistake_gets_one_message_and_no_files(cli, model, tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    result = cli("evaluate", model, tmp_path / "t.csv", "--out", tmp_path / "out")
    assert result.returncode == 2 and message in result.stderr and not (tmp_path / "out").exists()
