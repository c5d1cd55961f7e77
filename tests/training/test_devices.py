"""Nothing assumes the CPU. The meta device, which holds no values, shows that without a GPU."""

from dataclasses import replace

import pytest
import torch

from distill import losses
from distill.data import views
from distill.data.dataset import Dataset, Tensors
from distill.data.splits import Splitting
from distill.models.lstm import TextLSTM
from distill.models.mlp import MLP
from distill.models.resnet import ResNet
from distill.models.textcnn import TextCNN
from distill.plan import strategies
from distill.plan.lessons import Loss
from distill.plan.optimizer import Optimizer
from distill.recipe import Recipe
from distill.runner.check import trial
from distill.training.batches import SeedData
from distill.training.lbfgs import LBFGS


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
    runner = bench.runner(None if model == "mlp" else texts(), device="meta")
    lesson, (rows, unlabeled) = runner.with_defaults(strategy(setup)[-1]), runner.split(0).train.chunk(2)
    stored = dict.fromkeys(lesson.frozen, torch.zeros(len(rows) + len(unlabeled), 3))
    data = SeedData(0, 0, rows, runner.data.labels[rows], unlabeled, stored)
    step = runner.trainer.step(
        lesson, {who: [runner.models.build(who, 0)] for who in lesson.terms}, [data], runner.compute
    )
    for number, batch in zip(range(2), step.batches_from(0), strict=False):
        assert all(loss.device.type == "meta" for loss in step(batch, number))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_bf16_learns_and_keeps_float32_weights(bench, device):
    setup = bench.setup(epochs=6)
    half, full = (
        bench.runner(device=device, precision=precision).run(strategies.passive(setup), [0, 1])[0][setup.student]
        for precision in ("bf16", "float32")
    )
    assert bench.accuracy(half) > 0.8
    assert 0 < (bench.weights(half) - bench.weights(full)).abs().mean() < 0.05


@pytest.mark.cuda
@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("strategy", [strategies.passive, strategies.active])
@pytest.mark.parametrize("model", MODELS)
def test_cuda_gives_the_cpus_result(bench, model, strategy, graphs, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    setup, data = bench.setup(MODELS[model], MODELS[model], epochs=2), None if model == "mlp" else texts()
    on_cpu = bench.runner(data).run(strategy(setup), [0, 1])[1][setup.student]
    on_gpu = bench.runner(data, device="cuda", cuda_graphs=graphs).run(strategy(setup), [0, 1])[1][setup.student]
    torch.testing.assert_close(bench.weights(on_gpu), bench.weights(on_cpu), atol=5e-3, rtol=0)


def pictures():
    labels = torch.arange(200) % 3
    images = torch.randn(200, 3, 8, 8, generator=torch.Generator().manual_seed(0)) + labels[:, None, None, None]
    return Dataset("pictures", Tensors(images), labels, ["a", "b", "c"], torch.arange(160, 200), augment=views.crop)


@pytest.mark.cuda
@pytest.mark.parametrize("strategy", [strategies.passive, strategies.active, strategies.mean_teacher])
@pytest.mark.parametrize("model", [*MODELS, "resnet"])
def test_graphs_change_nothing_with_dropout_views_a_ramp_and_unlabelled_rows(bench, model, strategy, monkeypatch):
    recipe, data = Recipe(ResNet, {"widths": [4, 4, 8, 8]}), pictures()
    if model in MODELS:
        recipe = Recipe(MODELS[model].target, {**MODELS[model].options, "dropout": 0.3})
        data = None if model == "mlp" else replace(texts(), augment=views.words)
    setup = bench.setup(recipe, recipe, loss=Loss(Recipe(losses.consistency), ramp=0.5, clean=True))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (replays.append(1), replay(graph)))

    def weights(graphs):
        runner = bench.runner(data, Splitting(validation=0.15, labels=64), device="cuda", cuda_graphs=graphs)
        return bench.weights(runner.run(strategy(setup), [0, 1])[1][setup.student])

    eager = weights(False)
    assert not replays
    graphed = weights(True)
    assert replays
    torch.testing.assert_close(graphed, eager, atol=2e-3, rtol=0)
    assert torch.equal(weights(True), graphed)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_under_bf16_a_recurrent_layer_stays_in_float32(bench, device):
    setup, runner = bench.setup(MODELS["lstm"]), bench.runner(texts(), device=device, precision="bf16")
    step = trial(strategies.direct(setup)[0], runner.split(0).train[:4], 0, runner, [])
    model, kinds = step.forwards[setup.student].module, []
    model.directions[0].register_forward_hook(lambda _, inputs, output: kinds.append(output[0].dtype))
    model.head.register_forward_hook(lambda _, inputs, output: kinds.append(output.dtype))
    step(next(step.batches_from(0)), 0)
    assert kinds == [torch.float32, torch.bfloat16]
