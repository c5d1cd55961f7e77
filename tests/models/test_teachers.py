import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distill.data import tokens
from distill.data.dataset import Dataset, Tensors
from distill.data.images.pixels import Images, image_form
from distill.errors import UserError
from distill.models.inference import logits
from distill.models.mlp import MLP
from distill.models.saved import SavedModel, load_model, save_model
from distill.models.textcnn import TextCNN
from distill.plan.lessons import Learner
from distill.recipe import Recipe
from distill.runner.models import Models
from distill.teachers.class_order import confirm_order, teacher_columns
from distill.teachers.huggingface import HuggingFace
from distill.teachers.logits import Logits
from distill.teachers.saved import Saved
from distill.training.compute import Compute

CLASSES = ["bird", "cat", "dog"]
TEXTS = ["a cat", "", "a dog a dog a bird", "zebra", "dog " * 50]
SCORES = (np.arange(15).reshape(5, 3) / 4 - 1.125).astype(np.float32)


def learner(recipe):
    return Learner("teacher", "teacher", recipe, None, None)


def build(recipe, data):
    return Models(data, Compute(torch.device("cpu"))).build(learner(recipe), 0)


def inputs_for(model, data):
    return Models(data, Compute(torch.device("cpu"))).inputs(learner(None), model)


def dataset(inputs=None, classes=CLASSES):
    inputs = inputs or Tensors(torch.randn(5, 2))
    return Dataset("pets", inputs, torch.arange(5) % len(classes), classes, torch.tensor([1, 4]), texts=lambda: TEXTS)


def outputs(target, data, **options):
    model = build(Recipe(target, options), data)
    return logits(model, inputs_for(model, data))


def save(folder, target, data, **options):
    recipe = Models(data, Compute(torch.device("cpu"))).recipe(learner(Recipe(target, options)), 0)
    model = build(recipe, data)
    save_model(folder, SavedModel(model, data.classes, inputs_for(model, data).form), recipe)
    return logits(model, inputs_for(model, data))


@given(st.permutations(CLASSES))
def test_classes_are_matched_by_name_in_any_order_and_case(names):
    assert [names[column] for column in teacher_columns([name.upper() for name in names], CLASSES, None)] == CLASSES
    assert [names[column] for column in teacher_columns(["x", "y", "z"], CLASSES, names)] == CLASSES


def test_numbered_classes_go_by_their_numbers():
    assert teacher_columns(["LABEL_0", "LABEL_1", "LABEL_2"], CLASSES, None) == [0, 1, 2]
    assert teacher_columns(["2", "0", "1"], CLASSES, None) == [1, 2, 0]
    assert teacher_columns(["low", "middle", "high"], ["1", "10", "2"], None) == [0, 2, 1]


@pytest.mark.parametrize(
    ("names", "order", "message"),
    [(["cat", "dog"], None, "has 2 classes"), (["cat", "dog", "fish"], None, "Set"), (CLASSES, ["cat"] * 3, "once")],
)
def test_classes_that_do_not_match_are_refused(names, order, message):
    with pytest.raises(UserError, match=message):
        teacher_columns(names, CLASSES, order)


@given(st.sampled_from([2, 3, 10, 100]), st.floats(0, 1), st.sampled_from([1, 20, 256]), st.integers(0, 999))
def test_a_teacher_in_the_right_order_is_accepted_however_weak(count, skill, examples, seed):
    generator = torch.Generator().manual_seed(seed)
    labels, guesses = torch.randint(count, (2, examples), generator=generator)
    scores = torch.eye(count)[labels.where(torch.rand(examples, generator=generator) < skill, guesses)]
    names = list(map(str, range(count)))
    confirm_order(scores, labels, names)
    if skill > 0.7 and examples == 256:
        with pytest.raises(UserError, match="another order"):
            confirm_order(scores.roll(1, 1), labels, names)


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: frame.to_csv(path, index=False, header=False),
        lambda frame, path: frame.to_csv(path, index=False),
        lambda frame, path: frame.to_csv(path),
        lambda frame, path: frame.set_axis(CLASSES, axis=1).iloc[:, ::-1].assign(note="x").to_csv(path),
        lambda frame, path: frame.add_prefix("logit_").assign(label=1).to_csv(path, sep=";", decimal=","),
        lambda frame, path: np.savetxt(path, frame, delimiter=","),
    ],
)
def test_a_table_of_logits_as_it_is_usually_saved(tmp_path, write):
    write(pd.DataFrame(SCORES), tmp_path / "logits.csv")
    assert (outputs(Logits, dataset(), path=tmp_path / "logits.csv").numpy() == SCORES).all()


def test_a_faulty_cell_in_the_first_row_is_named_and_not_taken_for_a_header(tmp_path):
    (tmp_path / "logits.csv").write_text("#DIV/0!,0.125,1.5\n" + "0.5,1.5,2.5\n" * 4)
    with pytest.raises(UserError, match=r"row 1.*#DIV/0!"):
        outputs(Logits, dataset(), path=tmp_path / "logits.csv")


def test_logits_may_leave_out_the_test_rows_or_be_probabilities(tmp_path):
    def read(array):
        np.save(tmp_path / "logits.npy", array)
        return outputs(Logits, dataset(), path=tmp_path / "logits.npy")

    short, probabilities = read(SCORES[:3]), torch.from_numpy(SCORES).softmax(1)
    assert (short[[0, 2, 3]].numpy() == SCORES[:3]).all() and short[[1, 4]].isnan().all()
    torch.testing.assert_close(read(probabilities).softmax(1), probabilities)
    for wrong, message in (SCORES[:4], "4 rows"), (SCORES[:, :2], "2 classes"), (SCORES * np.nan, "example 1"):
        with pytest.raises(UserError, match=message):
            read(wrong)


def read_scores(tmp_path, array, **options):
    np.save(tmp_path / "scores.npy", array)
    classes = list(map(str, range(array.shape[1])))
    data = Dataset(
        "rows", Tensors(torch.zeros(len(array), 1)), torch.zeros(len(array)).long(), classes, torch.tensor([0])
    )
    teacher = Logits(tmp_path / "scores.npy", **options)
    return logits(teacher, teacher.own_inputs(data)).softmax(1).numpy(), teacher.notes[0]


def top_three(probabilities, rest):
    return np.where(probabilities >= np.sort(probabilities)[:, -3:-2], probabilities, rest)


@pytest.mark.parametrize(
    ("save", "how"),
    [
        (lambda p: p * np.where(np.arange(200) == 7, 0.7, 1)[:, None], "probabilities, of which 1 row did not"),
        (lambda p: p.round(2), "as probabilities"),
        (lambda p: (100 * p).round(), "as percentages"),
        (lambda p: top_three(p, 0), "as probabilities"),
        (lambda p: top_three(p, np.nan), "as probabilities"),
        (lambda p: np.log(top_three(p, np.nan)), "as log-probabilities"),
        (lambda p: np.log(p) + 5, "as logits"),
        (lambda p: np.log(p / p.min()), "as logits"),
    ],
)
def test_probabilities_as_they_are_usually_saved(tmp_path, save, how):
    truth = (3 * torch.randn(200, 8, generator=torch.Generator().manual_seed(0))).softmax(1).numpy()
    found, note = read_scores(tmp_path, save(truth))
    assert how in note
    assert np.abs(found.max(1) - truth.max(1)).max() < 0.03


def test_probabilities_with_one_decimal(tmp_path):
    truth = np.random.default_rng(0).dirichlet([2] * 4, 100)
    assert np.abs(read_scores(tmp_path, truth.round(1))[0] - truth).max() < 0.11


def test_values_that_could_be_either_are_refused_until_a_setting_decides(tmp_path):
    scores = np.tile([0.9, 0.6, 0.3], (20, 1))
    with pytest.raises(UserError, match=r"row 1 .* sums to 1\.8.*teacher\.values"):
        read_scores(tmp_path, scores)
    assert read_scores(tmp_path, scores, values="probabilities")[0][0] == pytest.approx([1 / 2, 1 / 3, 1 / 6])
    assert read_scores(tmp_path, scores, values="logits")[0][0] == pytest.approx([0.4368, 0.3236, 0.2397], abs=1e-4)
    scores = scores / 1.8
    scores[4] = -1
    with pytest.raises(UserError, match=r"row 5 .* negative"):
        read_scores(tmp_path, scores)


def test_logits_beside_their_texts_may_come_in_any_order_and_with_other_rows(tmp_path):
    frame = pd.DataFrame(SCORES, columns=CLASSES).assign(text=TEXTS)
    pd.concat([frame.iloc[[3, 0, 4, 2]], frame[:2].assign(text=["x", "y"])]).to_csv(tmp_path / "logits.csv")
    found = outputs(Logits, dataset(), path=tmp_path / "logits.csv")
    assert (found[[0, 2, 3, 4]].numpy() == SCORES[[0, 2, 3, 4]]).all() and found[1].isnan().all()


def test_a_saved_teacher_gets_its_own_class_order_and_normalisation(tmp_path):
    pixels = torch.randint(256, (5, 1, 3, 3), dtype=torch.uint8)
    then, now = (Images(pixels, image_form((1, 3, 3), [level], [level])) for level in (0.5, 0.2))
    wanted = save(tmp_path / "model", MLP, dataset(then, CLASSES[::-1])).flip(1)
    torch.testing.assert_close(outputs(Saved, dataset(now), path=tmp_path / "model"), wanted)
    teacher = Saved(CLASSES, tmp_path / "model")
    assert teacher.get_submodule(teacher.layers["pooled"][0])
    assert teacher.own_inputs(dataset(now)) is now
    with pytest.raises(UserError, match=r"\(1, 3, 3\).*\(2,\)"):
        outputs(Saved, dataset(), path=tmp_path / "model")


def in_words(*words):
    return dataset(tokens.encode(TEXTS, {"kind": "text", "vocabulary": ["<pad>", "<unk>", *words], "max_length": 20}))


def test_a_saved_teacher_reads_texts_in_its_own_vocabulary_and_can_be_saved_again(tmp_path):
    wanted = save(tmp_path / "first", TextCNN, in_words("a", "cat", "dog"), width=4)
    torch.testing.assert_close(save(tmp_path / "second", Saved, in_words("dog"), path=str(tmp_path / "first")), wanted)
    shutil.rmtree(tmp_path / "first")
    again = load_model(tmp_path / "second").module
    torch.testing.assert_close(logits(again, again.encode(TEXTS)), wanted)


def test_a_saved_file_cannot_allow_its_own_code(tmp_path):
    save(tmp_path / "first", MLP, dataset())
    save(tmp_path / "second", Saved, dataset(), path=str(tmp_path / "first"), allow=["torch"])
    source = tmp_path / "second/source/model.json"
    source.write_text(json.dumps(json.loads(source.read_text()) | {"target": "torch.nn.Identity"}))
    outer = json.loads((tmp_path / "second/model.json").read_text())
    del outer["checksums"]["source/model.json"]
    (tmp_path / "second/model.json").write_text(json.dumps(outer))
    with pytest.raises(UserError, match="If you trust it"):
        load_model(tmp_path / "second")


@pytest.fixture(scope="module")
def hub(tmp_path_factory, save_tiny_bert):
    folder, special = tmp_path_factory.mktemp("hub"), ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
    options = {"max_position_embeddings": 16, "pad_token_id": 1, "id2label": {0: "DOG", 1: "BIRD", 2: "CAT"}}
    for name, kind in ("trained", "BertForSequenceClassification"), ("headless", "BertModel"):
        save_tiny_bert(folder / name, ["a", "bird", "cat", "dog"], kind, special, **options)  # Id 0 is not the padding.
    return folder


def test_a_hugging_face_teacher_agrees_with_transformers_text_by_text(hub):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    network, tokenizer = (
        kind.from_pretrained(hub / "trained") for kind in (AutoModelForSequenceClassification, AutoTokenizer)
    )
    batches = (tokenizer(text, truncation=True, max_length=16, return_tensors="pt") for text in TEXTS)
    wanted = torch.cat([network(**batch).logits for batch in batches])[:, [1, 2, 0]]
    torch.testing.assert_close(outputs(HuggingFace, dataset(), name=str(hub / "trained")), wanted)


def test_a_hugging_face_head_must_fit_unless_it_is_fine_tuned(hub):
    two = dataset(classes=["no", "yes"])
    for name, data, message in [("headless", dataset(), "teacher.train=true"), ("trained", two, "has 3 classes")]:
        with pytest.raises(UserError, match=message):
            outputs(HuggingFace, data, name=str(hub / name))
        assert outputs(HuggingFace, data, name=str(hub / name), fine_tune=True).shape == (5, len(data.classes))
    with pytest.raises(UserError, match="raw texts"):
        outputs(HuggingFace, replace(dataset(), texts=None), name=str(hub / "trained"))
    with pytest.raises(UserError, match="cannot be loaded"):
        HuggingFace(CLASSES, str(hub))


def test_a_hugging_face_digest_follows_the_files_and_not_the_new_head(hub):
    first, second, other = (HuggingFace(CLASSES, str(hub / name), True) for name in ("headless", "headless", "trained"))
    assert first.digest == second.digest != other.digest


def test_a_saved_hugging_face_model_needs_only_its_folder(hub, tmp_path):
    source, data = shutil.copytree(hub / "headless", tmp_path / "source"), in_words("dog")
    wanted = save(tmp_path / "model", HuggingFace, data, name=str(source), fine_tune=True)
    shutil.rmtree(source)
    torch.testing.assert_close(outputs(Saved, data, path=tmp_path / "model"), wanted)
