"""Every loss, as its config file sets it up, runs through the loop and teaches."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from torch import nn

from distill.cli.configs import CONF
from distill.cli.setup import make_setup, make_strategy
from distill.data import tokens
from distill.data.arrays import from_tensors
from distill.data.dataset import Dataset
from distill.data.views import crop_flip
from distill.plan.lessons import Loss
from distill.recipe import Recipe
from distill.training.objective import BoundTerm

# The first two need transformers and have tests of their own. The last is `consistency` with the main job's numbers.
ELSEWHERE = {"tinybert", "minilm", "consistency_digits"}
LOSSES = sorted({path.stem for path in Path(CONF).glob("loss/*.yaml")} - ELSEWHERE)
ON_FEATURES = ["fitnet", "rkd", "similarity", "pkt", "crd"]
NEED_MAPS = ["attention", "reviewkd"]
ON_LOGITS = [loss for loss in LOSSES if loss not in ON_FEATURES + NEED_MAPS]
# The files' weights suit CIFAR's ResNets. Beside models this small, some would drown the labels.
WEIGHTS = {"attention": 10, "crd": 0.1, "fitnet": 0.3, "mse_probs": 10, "pkt": 100, "rkd": 0.1, "similarity": 10}
STEPS_AN_EPOCH = 7
LABELS = torch.arange(150) % 3
MODELS = {
    "mlp": ["student.hidden=[12]", "teacher.hidden=[24,16]"],
    "resnet": ["student.widths=[4,4,8,8]", "teacher.widths=[4,8,8,12]", "teacher.depth=8"],
    "textcnn": ["student.width=8", "student.channels=6", "teacher.width=8", "teacher.channels=4"],
    "lstm": ["student.width=8", "student.hidden=8", "teacher.width=8", "teacher.hidden=6"],
}


def images():
    """Noise, brighter in the channel of its class."""
    noise = torch.randn(len(LABELS), 3, 8, 8, generator=torch.Generator().manual_seed(0))
    return from_tensors(noise + torch.eye(3)[LABELS, :, None, None], LABELS)


def texts():
    """Two filler words around the class's own."""
    fillers = torch.randint(3, 8, (len(LABELS), 2), generator=torch.Generator().manual_seed(0)).tolist()
    rows = [f"w{first} w{label} w{last}" for label, (first, last) in zip(LABELS.tolist(), fillers, strict=True)]
    inputs = tokens.encode(rows, tokens.text_form([*tokens.RESERVED, *(f"w{word}" for word in range(8))], 10))
    return Dataset("words", inputs, LABELS, ["a", "b", "c"], torch.arange(30))


@pytest.fixture
def terms_seen(monkeypatch):
    """The first student's value of each loss against another model, step by step, with its weight and warm-up."""
    seen, call = {}, BoundTerm.__call__

    def recorded(term, *arguments):
        value = call(term, *arguments)
        if term.sources and term.own.learner.name == "student":
            seen.setdefault(term.loss.recipe.name, []).append(value.item())
        return value

    monkeypatch.setattr(BoundTerm, "__call__", recorded)
    return seen


@pytest.fixture
def run(bench, tmp_path_factory):
    """Gives the students' test accuracies. The tests share a store, so each teacher is trained once."""

    def run(model, *overrides):
        rate = {"mlp": 0.002, "lstm": 0.06}.get(model, 0.02)
        quick = f"optimizer.lr={rate}", "trainer.epochs=5", "trainer.batch_size=16", "trainer.patience=null"
        with initialize_config_dir(CONF, version_base=None):
            config = compose("config", [f"student={model}", f"teacher={model}", *MODELS[model], *quick, *overrides])
        config = OmegaConf.to_container(config, resolve=True)
        data = texts() if model in ("textcnn", "lstm") else images()
        runner = bench.runner(data, store=tmp_path_factory.getbasetemp() / "methods")
        states = runner.run(make_strategy(config)(make_setup(config)), [0])[0]
        return [bench.accuracy(state, data) for who, state in states.items() if who.role == "student"]

    return run


def from_scratch(strategy, loss):
    return f"strategy={strategy}", "strategy.pretrain=false", f"loss={loss}", f"loss.weight={WEIGHTS.get(loss, 1)}"


def last_epoch(values):
    return fmean(values[-STEPS_AN_EPOCH:])


def falls(values):
    return last_epoch(values) < 0.9 * fmean(values[:STEPS_AN_EPOCH])


@pytest.mark.parametrize("strategy", ["passive", "active"])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_serves_both_kinds_of_learning(run, terms_seen, loss, strategy):
    """The students learn the task, and end closer to their source than when the loss is all but switched off."""
    model, overrides, ends = "resnet" if loss in NEED_MAPS else "mlp", from_scratch(strategy, loss), []
    if (loss, strategy) == ("dist", "active"):  # correlations ignore scale, so untrained peers would drown the labels
        overrides += ("strategy.pretrain=true",)
    for weight in 1e-6, 1:
        accuracies = run(model, *overrides, f"strategy.weight={weight}")
        ends.append(last_epoch(terms_seen.popitem()[1]) / weight)
    untaught, taught = ends
    assert min(accuracies) >= 0.8 and taught < 0.95 * untaught


@pytest.mark.parametrize("loss", ON_LOGITS)
def test_a_loss_on_logits_teaches_without_labels(run, loss):
    assert run("mlp", *from_scratch("passive", loss), "strategy.label_weight=0")[0] >= 0.9


@pytest.mark.parametrize("loss", ON_FEATURES)
@pytest.mark.parametrize("model", ["textcnn", "lstm", "resnet"])
def test_each_model_has_default_layers(run, terms_seen, model, loss):
    assert run(model, *from_scratch("passive", loss))[0] >= 0.9
    assert falls(terms_seen.popitem()[1])


def test_losses_combine(run, terms_seen):
    maps = "+loss@also.maps=attention", "also.maps.weight=10"
    hint = "+loss@also.hint=fitnet", "also.hint.weight=1", "also.hint.warmup=0.5"
    assert run("resnet", *from_scratch("passive", "kd"), *maps, *hint)[0] >= 0.9
    assert {name for name, values in terms_seen.items() if falls(values)} == {"kd", "attention", "FitNet"}


def test_a_weight_rises_evenly_during_its_warm_up(run, terms_seen):
    run("mlp", "strategy=passive", "loss=kd", "+loss@also.late=kd", "also.late.warmup=2")
    at_once, warmed_up = torch.tensor(terms_seen["kd"]).view(-1, 2).T
    steps = torch.arange(1, 5 * STEPS_AN_EPOCH + 1)
    torch.testing.assert_close(warmed_up / at_once, (steps / (2 * STEPS_AN_EPOCH)).clamp_max(1))


@pytest.mark.parametrize("augment", [crop_flip, None])
def test_a_teacher_runs_at_every_step_only_to_see_the_students_view(bench, augment):
    """Student and teacher are the same function, so they disagree only if they see different images."""
    gaps, batches = [], []

    class Corner(nn.Module):
        def __init__(self):
            super().__init__()
            self.unused = nn.Parameter(torch.zeros(()))

        def forward(self, images):
            batches.append(images)
            return images[:, :, 0, 0] + 0 * self.unused

    def gap(student, teacher):
        gaps.append((student - teacher).abs().max().item())
        return (student - teacher).square().mean()

    data = replace(images(), augment=augment)
    setup = bench.setup(Recipe(Corner), Recipe(Corner), loss=Loss(Recipe(gap)), epochs=1)
    bench.runner(data).run(setup.teaching(replace(setup.teacher, train=False), setup.student), [0])
    assert gaps == [0] * STEPS_AN_EPOCH
    views = [batch for batch in batches if len(batch) == 16]
    assert len(views) == (STEPS_AN_EPOCH - 1) * (2 if augment else 1)
    assert all((view == 0).any() == bool(augment) for view in views)  # what a shift moves into view
