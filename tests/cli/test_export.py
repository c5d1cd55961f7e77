import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, processors
from torch import nn

from distill.data.text.tokenizer import split_words
from distill.data.tokens import RESERVED, encoder, text_form
from distill.errors import UserError
from distill.models.lstm import TextLSTM
from distill.models.resnet import ResNet
from distill.models.saved import Calibration, SavedModel, save_model
from distill.models.textcnn import TextCNN
from distill.predict.export import export
from distill.predict.tokenizer_file import word_tokenizer
from distill.recipe import Recipe
from distill.teachers.huggingface import HuggingFace
from distill.teachers.subwords import shifted_tokenizer

onnxruntime = pytest.importorskip("onnxruntime")

CLASSES = ["oui", "=non", "peut-être"]
WORDS = ["café", "bad", "好", "so", "film", "!"]
TEXT = text_form([*RESERVED, *WORDS, *(f"w{number}" for number in range(4000))], 20)
IMAGE = {"kind": "image", "shape": [3, 8, 8], "mean": [0.5] * 3, "std": [0.2] * 3}
TEXTS = ["", "Café, so BAD<br />film!", "好好 unseen [PAD]", "so bad " * 30]

SERVE = """
import json, sys
sys.modules.update(dict.fromkeys(["torch", "distill", "transformers"]))
import numpy as np, onnxruntime, tokenizers

tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1] + ".tokenizer.json")
session = onnxruntime.InferenceSession(sys.argv[1])

def logits(texts):
    tokens = np.array([text.ids for text in tokenizer.encode_batch(texts)], np.int64)
    return session.run(["logits"], {"tokens": tokens})[0].tolist()

texts = json.load(sys.stdin)
print(json.dumps([logits(texts), [logits([text])[0] for text in texts]]))
"""


def save(folder, target, form, **options):
    torch.manual_seed(0)
    facts = {"classes": 3, "class_names": CLASSES, "shape": form.get("shape")}
    recipe = Recipe(target, Recipe(target, options).arguments(**facts, vocabulary_size=len(TEXT["vocabulary"])))
    module = recipe.build().eval()
    save_model(
        folder / "model", SavedModel(module, CLASSES, form, calibration=Calibration(1.5, [0.5, 0, -0.5])), recipe
    )
    return module


@pytest.fixture
def check_served(cli, tmp_path):
    """Exports the saved model, and compares `distill predict` with a server that has neither torch nor distill."""

    def check(*options, tolerance=1e-5):
        graph = tmp_path / "new/model.onnx"
        result = cli("export", tmp_path / "model", "--out", graph, *options)
        assert (result.returncode, result.stderr) == (0, "")
        pd.DataFrame({"id": range(len(TEXTS)), "text": TEXTS}).to_csv(tmp_path / "texts.csv", index=False)
        cli("predict", tmp_path / "model", tmp_path / "texts.csv", "--out", tmp_path / "wanted.csv")
        wanted = pd.read_csv(tmp_path / "wanted.csv").iloc[:, 1:].to_numpy()
        assert np.ptp(wanted, axis=0).max() > 3 * tolerance
        served = subprocess.check_output([sys.executable, "-c", SERVE, graph], input=json.dumps(TEXTS), text=True)
        for logits in json.loads(served):
            np.testing.assert_allclose(torch.tensor(logits).softmax(1), wanted, atol=tolerance)
        return graph

    return check


def test_int8_is_served_without_torch_in_a_quarter_of_the_space(check_served, tmp_path):
    save(tmp_path, TextCNN, TEXT, width=32, channels=4)
    graph = check_served("--int8", tolerance=1e-3)
    assert graph.stat().st_size < 0.3 * (tmp_path / "model/weights.safetensors").stat().st_size
    assert b"textcnn.py" not in graph.read_bytes()
    description = json.loads(graph.with_name("model.onnx.json").read_bytes())
    assert description["classes"] == CLASSES and description.items() >= TEXT.items()


@pytest.mark.skipif(torch.__version__ < "2.14", reason="PyTorch 2.11 cannot export an LSTM for texts of any length")
def test_an_lstm_is_served_without_torch(check_served, tmp_path):
    save(tmp_path, TextLSTM, TEXT, width=4, hidden=3)
    check_served()


def test_a_transformer_is_served_without_torch(check_served, save_tiny_bert, tmp_path):
    save_tiny_bert(tmp_path / "bert", WORDS)
    save(tmp_path, HuggingFace, TEXT, name=str(tmp_path / "bert"), fine_tune=True, max_length=20)
    check_served()


def test_an_image_model_runs_at_any_batch_size(cli, tmp_path):
    module = save(tmp_path, ResNet, IMAGE, widths=[4, 4, 8, 8])
    assert cli("export", tmp_path / "model", "--out", tmp_path / "model.onnx").returncode == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for batch in torch.randn(1, 3, 8, 8), torch.randn(33, 3, 8, 8):
        (found,) = session.run(["logits"], {"inputs": batch.numpy()})
        calibrated = 1.5 * module(batch) + torch.tensor([0.5, 0, -0.5])
        torch.testing.assert_close(torch.from_numpy(found), calibrated, atol=1e-5, rtol=0)


TRICKY = st.sampled_from([*"aΣΣ'.ʰ\u0301İ_1 \t\x00\xa0\u200b\xad\ufe0f好ก", "<br />", "<BR>", "<br", "/>", "<pad>"])


@settings(max_examples=40)
@given(st.lists(st.text() | st.lists(TRICKY, max_size=12).map("".join), max_size=5))
@example(["ΟΔΟΣ ΟΔΟΣ'Α Σ", "cafe\u0301<br\xa0/>so\xadft"])
def test_the_tokenizer_file_splits_words_as_training_does(texts):
    texts = ["one word", *texts]
    form = text_form([*RESERVED, *split_words(texts, 6).distinct[1:]], 6)
    served = word_tokenizer(form["vocabulary"], 6).encode_batch(texts)
    assert [text.ids for text in served] == encoder(form)(texts).take(torch.arange(len(texts))).tolist()


@pytest.mark.parametrize(
    "model",
    [
        models.BPE({"<s>": 0, "a": 1, "b": 2, "ab": 3}, [("a", "b")]),
        models.Unigram([("<s>", 0.0), ("a", -2.0), ("b", -2.0), ("ab", -1.0)], 0),
    ],
)
def test_other_kinds_of_tokenizer_leave_0_for_padding(model):
    tokenizer = Tokenizer(model)
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.post_processor = processors.Sequence([processors.RobertaProcessing(("</s>", 4), ("<s>", 0))])
    found = shifted_tokenizer(tokenizer, 5).encode_batch(["aba</s>bbb", "b"])
    assert [text.ids for text in found] == [[1, 4, 2, 5, 5], [1, 3, 5, 0, 0]]


def test_a_graph_that_holds_only_at_the_traced_size_is_not_written(tmp_path):
    class Fickle(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs) * (1 if inputs.shape[0] > 2 else -1)

    with pytest.raises(UserError, match="branch"):
        export(SavedModel(Fickle(4, 3), CLASSES, {"kind": "vector", "shape": [4]}), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_mistakes_get_one_message(cli, tmp_path, monkeypatch):
    save(tmp_path, TextCNN, TEXT, width=2)
    (tmp_path / "mine.onnx.json").write_text("{}")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for model, out, message in [
        ("model", "model/model.json", ".onnx"),
        ("absent", "model.onnx", "model.json"),
        ("model", "mine.onnx", "would be overwritten"),
        ("model", "model.onnx", "distill[onnx]"),
    ]:
        result = cli("export", tmp_path / model, "--out", tmp_path / out)
        assert result.returncode == 2 and message in result.stderr
