"""Nothing assumes the CPU. The meta device, which holds no values, shows that without a GPU."""

import pytest
import torch

from distill import losses
from distill.data.dataset import Dataset, Tensors
from distill.models.lstm import TextLSTM
from distill.models.mlp import MLP
from distill.models.textcnn import TextCNN
from distill.plan import strategies
from distill.plan.lessons import Loss
from distill.recipe import Recipe
from distill.training.batches import Material
from distill.training.lbfgs import LBFGS
from distill.training.optimizers import Optimizer
from distill.training.step import Classroom


def texts():
    labels = torch.arange(200) % 3
    words = torch.randint(2, 20, (200, 9), generator=torch.Generator().manual_seed(0)) + 20 * labels[:, None]
    words[::2, 5:] = 0
    form = {"kind": "text", "vocabulary": [str(word) for word in range(60)]}
    return Dataset("texts", Tensors(words, form), labels, ["a", "b", "c"], torch.arange(160, 200))


MODELS = {
    "mlp": Recipe(MLP),
    "textcnn": Recipe(TextCNN, {"width": 8}),
    "lstm": Recipe(TextLSTM, {"width": 8, "hidden": 6}),
}


@pytest.mark.parametrize("strategy", [strategies.passive, strategies.active])
@pytest.mark.parametrize(("model", "optimizer"), [*((name, torch.optim.Adam) for name in MODELS), ("mlp", LBFGS)])
def test_a_step_reads_nothing_back_from_the_device(bench, strategy, model, optimizer):
    setup = bench.setup(MODELS[model], MODELS[model], Optimizer(Recipe(optimizer)), Loss(Recipe(losses.dkd)))
    lab = bench.course(None if model == "mlp" else texts(), device="meta").lab
    lesson, rows = strategy(setup)[-1], lab.split(0).train
    material = Material(0, 0, rows, lab.data.labels[rows], dict.fromkeys(lesson.frozen, torch.zeros(len(rows), 3)))
    room = Classroom(lesson, {learner: [lab.model(learner, 0)] for learner in lesson.terms}, [material], lab)
    for step, batch in zip(range(2), room.feed.batches(0), strict=False):
        assert all(loss.device.type == "meta" for loss in room.step(batch, step))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_bf16_learns_and_keeps_float32_weights(bench, device):
    setup = bench.setup(epochs=6)
    half, full = (
        bench.course(device=device, precision=precision).run(strategies.passive(setup), [0, 1])[0][setup.student]
        for precision in ("bf16", "float32")
    )
    assert half.result.test_accuracy > 0.8
    assert 0 < (bench.weights(half) - bench.weights(full)).abs().mean() < 0.05


@pytest.mark.cuda
@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("strategy", [strategies.passive, strategies.active])
@pytest.mark.parametrize("model", MODELS)
def test_cuda_gives_the_cpus_result(bench, model, strategy, graphs, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    setup, data = bench.setup(MODELS[model], MODELS[model], epochs=2), None if model == "mlp" else texts()
    on_cpu = bench.course(data).run(strategy(setup), [0, 1])[1][setup.student]
    on_gpu = bench.course(data, device="cuda", cuda_graphs=graphs).run(strategy(setup), [0, 1])[1][setup.student]
    torch.testing.assert_close(bench.weights(on_gpu), bench.weights(on_cpu), atol=5e-3, rtol=0)
