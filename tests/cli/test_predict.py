import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from distill.data import array_files, digits
from distill.data.images.pixels import image_form
from distill.data.tables import cells as table_cells
from distill.data.tokens import RESERVED, text_form
from distill.errors import UserError
from distill.models.mlp import MLP
from distill.models.saved import Calibration, SavedModel, load_model, save_calibrated, save_model
from distill.models.textcnn import TextCNN
from distill.predict import predictions
from distill.recipe import Recipe
from distill.results.study import Study

WORDS = ["café", "bad", "好", "so", "null", "film", "!"]
TEXTS = ["café, so bad", "null", "好 film!", "so so", "bad"]
CLASSES = ["=1+1", "-1", "très, bien"]
FORMS = {
    "text": text_form([*RESERVED, *WORDS], 400),
    "vector": {"kind": "vector", "shape": [3]},
    "image": image_form([3, 4, 4], [0.5] * 3, [0.25] * 3),
}


def read(path):
    return pd.read_csv(path, dtype={"prediction": str}, keep_default_na=False)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    for kind, form in FORMS.items():
        target = TextCNN if kind == "text" else MLP
        recipe = Recipe(target, Recipe(target).arguments(classes=3, shape=form.get("shape"), vocabulary_size=9))
        save_model(folder / kind, SavedModel(recipe.build(), CLASSES, form), recipe)
    return folder


@pytest.fixture
def predict(cli, tmp_path):
    def run(model, source, *options):
        result = cli("predict", model, source, "--out", tmp_path / "out.csv", *options)
        assert result.returncode == 0, result.stderr
        return read(tmp_path / "out.csv")

    return run


@pytest.fixture
def check_against_training(cli, predict, tmp_path):
    """`write_test(rows)` gives the test examples as a file, and may remove what training read."""

    def check(overrides, write_test, role="student"):
        result = cli("train", *overrides, "seeds=1", "trainer.max_steps=6", "device=cpu", f"out={tmp_path / 'study'}")
        assert result.returncode == 0, result.stderr
        study = Study(tmp_path / "study")
        condition = study.conditions()[0]
        recorded = next(result for result in study.results(condition) if result.role == role)
        stored = study.outputs(condition, 0)
        model = shutil.move(study.folder / recorded.model_path, tmp_path / "alone")
        shutil.rmtree(study.folder)

        table = predict(model, write_test(stored.rows))
        assert list(table.prediction) == [condition.classes[at] for at in stored.logits[recorded.learner].argmax(1)]
        probabilities = table[[f"p_{name}" for name in condition.classes]].to_numpy()
        loss = -np.log(probabilities[np.arange(len(table)), stored.labels]).mean()
        assert loss == pytest.approx(recorded.test_loss, abs=1e-5)
        return table

    return check


@pytest.fixture
def reviews(tmp_path):
    random = np.random.default_rng(0)
    for name, count in ("train", 60), ("test", 20):
        texts = [" ".join(random.choice([*WORDS, name], length)) for length in random.integers(0, 12, count)]
        labels = ["Good" if "so" in text else "07" for text in texts]
        pd.DataFrame({"Text": texts, "Label": labels}).to_csv(tmp_path / f"{name}.csv", index=False)
    return ["dataset=text_files", f"dataset.train={tmp_path / 'train.csv'}", f"dataset.test={tmp_path / 'test.csv'}"]


@pytest.mark.parametrize("family", ["textcnn", "lstm"])
def test_texts_get_the_evaluation_of_training(check_against_training, reviews, tmp_path, family):
    overrides = [*reviews, f"student={family}", "student.width=8", "dataset.max_length=6"]
    table = check_against_training(overrides, lambda rows: tmp_path / "test.csv")
    assert list(table) == ["prediction", "p_07", "p_Good"]


def test_a_hugging_face_teacher_gets_the_evaluation_of_training(
    check_against_training, reviews, save_tiny_bert, tmp_path
):
    save_tiny_bert(tmp_path / "bert", WORDS)

    def without_the_original(rows):
        shutil.rmtree(tmp_path / "bert")
        return tmp_path / "test.csv"

    teacher = ["strategy=teacher_only", "teacher=hf", f"teacher.name={tmp_path / 'bert'}", "teacher.train=true"]
    check_against_training([*reviews, *teacher], without_the_original, "teacher")


def test_digits_get_the_evaluation_of_training(check_against_training, tmp_path):
    def write(rows):
        np.savetxt(tmp_path / "digits.csv", digits.load().inputs.values[rows], "%.9g", ",")
        return tmp_path / "digits.csv"

    check_against_training(["dataset.test=50"], write)


def test_images_get_the_evaluation_of_training(check_against_training, tmp_path):
    random = np.random.default_rng(0)
    names = [f"{kind}/{number}.png" for kind in ("cat", "dog") for number in range(6)]
    for path in (tmp_path / part / name for part in ("train", "test") for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (9, 12, 3), np.uint8)).save(path)
    data = ["dataset=image_folder", f"dataset.train={tmp_path / 'train'}", f"dataset.test={tmp_path / 'test'}"]
    table = check_against_training([*data, "student.widths=[8,8,8,8]"], lambda rows: tmp_path / "test")
    assert list(table.file) == names


def test_every_form_of_the_same_texts_gives_the_same_rows(predict, models, tmp_path):
    frame = pd.DataFrame({"id": range(5), "TEXT": TEXTS})
    frame.to_csv(tmp_path / "t.csv", index=False)
    expected = predict(models / "text", tmp_path / "t.csv")
    assert expected.iloc[:, 1].nunique() == len(TEXTS)
    frame.to_excel(tmp_path / "t.xlsx")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_csv(tmp_path / "table.txt", sep="\t")
    frame[["TEXT"]].to_csv(tmp_path / "one.csv.gz", index=False)
    (tmp_path / "lines.txt").write_text("\r\n".join(TEXTS), "utf-8-sig")
    for name in "t.xlsx", "t.jsonl", "table.txt", "one.csv.gz", "lines.txt":
        pd.testing.assert_frame_equal(predict(models / "text", tmp_path / name), expected)
    frame.rename(columns={"TEXT": "body"}).to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(predict(models / "text", tmp_path / "t.parquet", "--text-column", "body"), expected)


def test_a_model_remembers_its_column_and_keeps_others(cli, predict, models, tmp_path):
    model = load_model(models / "text")
    recipe = Recipe(TextCNN, {"classes": 3, "vocabulary_size": 9})
    save_model(tmp_path / "model", SavedModel(model.module, CLASSES, model.form | {"text_column": "Body"}), recipe)
    pd.DataFrame({"ID": [*"abcd", "007"], "body": TEXTS, "text": "x"}).to_csv(tmp_path / "t.csv", index=False)
    table = predict(tmp_path / "model", tmp_path / "t.csv", "--keep", "body", "id")
    assert list(table)[:3] == ["body", "ID", "prediction"] and (list(table.body), table.ID[4]) == (TEXTS, "007")
    np.testing.assert_allclose(table.iloc[:, 3:], model.predict_proba(TEXTS), atol=1e-4)
    assert (
        "'nothing'"
        in cli(
            "predict", tmp_path / "model", tmp_path / "t.csv", "--out", tmp_path / "out.csv", "--keep", "nothing"
        ).stderr
    )


def test_the_decision_moves_predictions_and_ranks_but_no_probability(predict, models, tmp_path):
    save_calibrated(models / "text", tmp_path / "model", Calibration(2.0, [0, 0, -9], [0, 0, 20]))
    model, plain = load_model(tmp_path / "model"), load_model(models / "text")
    wanted = (2 * torch.from_numpy(plain.predict_proba(TEXTS)).log() + torch.tensor([0, 0, -9])).softmax(1)
    np.testing.assert_allclose(model.predict_proba(TEXTS), wanted, atol=1e-4)
    assert model.predict(TEXTS) == [CLASSES[2]] * 5 and model.predict([]) == []
    (tmp_path / "t.txt").write_text("\n".join(TEXTS), "utf-8")
    table = predict(tmp_path / "model", tmp_path / "t.txt", "--top", 2)
    assert list(table) == ["prediction", "top_1", "p_top_1", "top_2", "p_top_2"]
    assert list(table.prediction) == list(table.top_1) == model.predict(TEXTS)
    np.testing.assert_allclose(table[["p_top_1", "p_top_2"]].T, [wanted[:, 2], wanted[:, :2].amax(1)], atol=1e-4)


@pytest.mark.parametrize("examples", ["one text", ["so", None], [("a", "pair")], pd.DataFrame({"text": ["so"]})])
def test_what_is_no_list_of_texts_is_refused(models, examples):
    with pytest.raises(UserError, match="list of strings"):
        load_model(models / "text").predict(examples)


def test_empty_texts_keep_their_rows_and_a_label_is_never_a_formula(predict, models, tmp_path):
    (tmp_path / "t.csv").write_text("id,text\n1,\n2,bad\n3,\n")
    table = predict(models / "text", tmp_path / "t.csv")
    assert table.iloc[0].equals(table.iloc[2]) and not table.iloc[0].equals(table.iloc[1])
    assert list(table) == ["prediction", "p_=1+1", "p_-1", "p_très, bien"]
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(0, 50, (200, 3)))
    assert set(predict(models / "vector", tmp_path / "x.npy").prediction) >= {"'=1+1", "-1"}


@pytest.mark.parametrize(
    ("kind", "name"), [("text", "t.csv"), ("text", "t.txt"), ("vector", "v.npy"), ("image", "i.npy"), ("image", "i")]
)
def test_inputs_stream_and_the_pieces_add_up(models, tmp_path, monkeypatch, kind, name):
    random = np.random.default_rng(0)
    pd.DataFrame({"text": TEXTS}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.txt").write_text("\n".join(TEXTS), "utf-8")
    np.save(tmp_path / "v.npy", random.random((5, 3)))
    pixels = random.integers(0, 256, (5, 4, 4, 3), np.uint8)
    pixels[0] = 1  # alone, it would pass for fractions
    np.save(tmp_path / "i.npy", pixels.astype(float))
    (tmp_path / "i").mkdir()
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"i/{number}.png")
    model = load_model(models / kind)
    (whole,) = predictions(model, tmp_path / name)
    monkeypatch.setattr(array_files, "VALUES_AT_ONCE", 6)
    monkeypatch.setattr(table_cells, "BLOCK_CHARACTERS", 6)
    pieces = list(predictions(model, tmp_path / name))
    assert len(pieces) > 2
    pd.testing.assert_frame_equal(pd.concat(pieces, ignore_index=True), whole, atol=1e-6)


def test_a_frame_is_bounded_by_its_probabilities_too(models, tmp_path, monkeypatch):
    (tmp_path / "t.txt").write_text("\n".join(TEXTS), "utf-8")
    monkeypatch.setattr(array_files, "VALUES_AT_ONCE", 2 * len(CLASSES))
    assert list(map(len, predictions(load_model(models / "text"), tmp_path / "t.txt"))) == [2, 2, 1]


@pytest.mark.parametrize(
    "content",
    [
        "0.5,1,2\n3,4,5\n",
        "a,b,c\n0.5,1,2\n3,4,5\n",
        "0,1,2\n0.5,1.0,2.0\n3.0,4.0,5.0\n",
        ",a,b,c,Label\n0,0.5,1,2,x\n1,3,4,5,y\n",
        "Readings\n\na;b;c\n0,5;1;2\n3;4;5\n",
    ],
)
def test_tables_of_numbers(predict, models, tmp_path, content):
    (tmp_path / "v.csv").write_text(content)
    expected = load_model(models / "vector").module(torch.tensor([[0.5, 1, 2], [3, 4, 5]])).softmax(1).detach()
    np.testing.assert_allclose(predict(models / "vector", tmp_path / "v.csv").iloc[:, 1:], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "content", "out", "message"),
    [
        ("text", "body,id\nso,1\n", "old.csv", "--text-column"),
        ("text", "text\n", "old.csv", "no rows"),
        ("text", 'id,text\n1,so\n2,"cut', "old.csv", "row 3"),
        ("text", "text\nso\n", "in.csv", "overwrite the input"),
        ("text", "text\nso\n", "out.xlsx", "ends in .csv"),
        ("vector", "1,2\n3,4\n", "old.csv", "2 columns of values, but the model reads 3"),
        ("vector", "a,b,c\n1,2,3\n1,,3\n", "old.csv", "row 3, column 'b' has no value"),
        ("image", "text\nso\n", "old.csv", "cannot be read as an image"),
        ("absent", "text\nso\n", "old.csv", "model.json"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(cli, models, tmp_path, kind, content, out, message):
    (tmp_path / "in.csv").write_text("text\nso\n")
    assert cli("predict", models / "text", tmp_path / "in.csv", "--out", tmp_path / "old.csv").returncode == 0
    (tmp_path / "in.csv").write_text(content)
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    result = cli("predict", models / kind, tmp_path / "in.csv", "--out", tmp_path / out)
    assert result.returncode == 2 and message in result.stderr and result.stderr.count("\n") == 1
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
