import json
import sys

import pytest
import torch
from torch import nn

from distill.errors import UserError
from distill.models.lstm import TextLSTM
from distill.models.mlp import MLP
from distill.models.resnet import ResNet
from distill.models.saved import SavedModel, save_model
from distill.models.textcnn import TextCNN
from distill.predict.export import export
from distill.recipe import Recipe

onnxruntime = pytest.importorskip("onnxruntime")

CLASSES = ["oui", "=non", "peut-être"]
TEXT = {"kind": "text", "vocabulary": ["<pad>", "<unk>", *"abcdefgh"], "max_length": 400}
IMAGE = {"kind": "image", "shape": [3, 8, 8], "mean": [0.5] * 3, "std": [0.2] * 3}
VECTOR = {"kind": "vector", "shape": [4]}
MODELS = {
    "mlp": (MLP, VECTOR, {"dropout": 0.5}),
    "mlp_on_images": (MLP, IMAGE, {}),
    "resnet": (ResNet, IMAGE, {"widths": [4, 4, 8, 8]}),
    "textcnn": (TextCNN, TEXT, {"width": 6}),
    "deep_textcnn": (TextCNN, TEXT, {"width": 6, "kernels": [2, 3, 4, 5], "second_channels": 4}),
    "lstm": (TextLSTM, TEXT, {"width": 6, "hidden": 5}),
    "bidirectional_lstm": (TextLSTM, TEXT, {"width": 6, "hidden": 5, "bidirectional": True}),
}


def save(folder, target, form, options):
    torch.manual_seed(0)
    recipe = Recipe(target, Recipe(target, options).arguments(classes=3, shape=form.get("shape"), vocabulary_size=10))
    module = recipe.build().eval()
    save_model(folder, SavedModel(module, CLASSES, form), recipe)
    return module


@pytest.mark.parametrize(("target", "form", "options"), MODELS.values(), ids=MODELS)
def test_onnx_runtime_matches_the_model_at_any_size(cli, tmp_path, target, form, options):
    module = save(tmp_path / "model", target, form, options)
    result = cli("export", tmp_path / "model", "--out", tmp_path / "new/model.onnx")
    assert (result.returncode, result.stderr) == (0, "")
    description = json.loads((tmp_path / "new/model.onnx.json").read_bytes())
    assert description["classes"] == CLASSES and description.items() >= form.items()
    session = onnxruntime.InferenceSession(tmp_path / "new/model.onnx")
    for count, width in (1, 1), (1, 3), (7, 4), (33, 300):
        if form is TEXT:
            lengths = torch.randint(width + 1, (count, 1)).index_fill(0, torch.tensor([0]), 0 if width == 1 else width)
            batch = torch.randint(1, 10, (count, width)) * (torch.arange(width) < lengths)
        else:
            batch = torch.randn(count, *form["shape"])
        (found,) = session.run([description["output"]], {description["input"]: batch.numpy()})
        torch.testing.assert_close(torch.from_numpy(found), module(batch), atol=1e-5, rtol=0)


def test_a_graph_that_holds_only_at_the_traced_size_is_not_written(tmp_path):
    class Fickle(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs) * (1 if len(inputs) == 3 else -1)

    with pytest.raises(UserError, match="differ"):
        export(SavedModel(Fickle(4, 3), CLASSES, VECTOR), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_mistakes_get_one_message(cli, tmp_path, monkeypatch):
    save(tmp_path / "model", *MODELS["mlp"])
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for model, out, message in [
        ("model", "model/model.json", ".onnx"),
        ("absent", "model.onnx", "model.json"),
        ("model", "model.onnx", "distill[onnx]"),
    ]:
        result = cli("export", tmp_path / model, "--out", tmp_path / out)
        assert result.returncode == 2 and message in result.stderr
