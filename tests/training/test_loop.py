"""The loop against plain PyTorch, and what it promises about seeds, teachers and test data."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from distill import losses
from distill.data.splits import Splitting
from distill.models.mlp import MLP
from distill.models.saved import read_weights
from distill.plan import strategies
from distill.plan.lessons import Learner, Lesson, Loss, Term
from distill.plan.optimizer import Optimizer
from distill.plan.settings import StrategyOptions, Trainer
from distill.recipe import Recipe
from distill.runner.check import trial
from distill.seeding import permutation, stream
from distill.training.batches import labelled_sizes
from distill.training.lbfgs import LBFGS

NO_VALIDATION = Splitting(validation=0)


def plain(runner, seed, name, phase, models, teacher=None, make=lambda p: torch.optim.Adam(p, 0.01), schedule=None):
    rows = runner.split(seed).train
    optimizers = [make(model.parameters()) for model in models]
    schedulers = [schedule(optimizer) for optimizer in optimizers] if schedule else []
    for epoch in range(3):
        for batch in rows[permutation(len(rows), stream(seed, name, phase), epoch)].split([16] * 9 + [17]):
            x, y = runner.data.inputs.values[batch], runner.data.labels[batch]
            outputs = [model(x) for model in models]
            for own, optimizer in zip(outputs, optimizers, strict=True):
                others = [teacher(x)] if teacher else [other for other in outputs if other is not own]
                loss = F.cross_entropy(own, y) + sum(F.mse_loss(own, other.detach()) / len(others) for other in others)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            for scheduler in schedulers:
                scheduler.step()


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("name", ["direct", "direct_longer", "passive", "active"])
def test_each_strategy_equals_a_plain_loop(bench, name, fast):
    setup, runner = bench.setup(options=StrategyOptions(peers=3)), bench.runner(splitting=NO_VALIDATION, fast=fast)
    for seed, states in runner.run(getattr(strategies, name)(setup), [0, 1]).items():
        models = {learner.name: runner.models.build(learner, seed) for learner in states}
        for who, model in models.items():
            plain(runner, seed, who, 0, [model])
        if name != "direct":
            students = [model for who, model in models.items() if who != "teacher"]
            plain(runner, seed, "student", 1, students, models.get("teacher"))
        for learner, state in states.items():
            torch.testing.assert_close(read_weights(state.model), dict(models[learner.name].state_dict()))


@pytest.mark.parametrize(
    ("settings", "schedule"),
    [
        ({"schedule": "cosine"}, lambda it: torch.optim.lr_scheduler.CosineAnnealingLR(it, 30)),
        ({"schedule": "linear"}, lambda it: torch.optim.lr_scheduler.LinearLR(it, 1, 0, 30)),
        ({"schedule": "step", "milestones": [1, 2]}, lambda it: torch.optim.lr_scheduler.MultiStepLR(it, [10, 20])),
        ({"warmup": 1}, lambda it: torch.optim.lr_scheduler.LinearLR(it, 0.1, 1, 9)),
    ],
)
@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(torch.optim.SGD, {"lr": 0.1}),
        Recipe(torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}),
        Recipe(torch.optim.AdamW, {"lr": 0.01, "weight_decay": 0.1}),
    ],
)
def test_optimizers_and_schedules_equal_torchs(bench, recipe, settings, schedule):
    setup, runner = bench.setup(optimizer=Optimizer(recipe, **settings)), bench.runner(splitting=NO_VALIDATION)
    state = runner.run(strategies.direct(setup), [0, 1])[1][setup.student]
    model = runner.models.build(setup.student, 1)
    assert state.result.steps == 30
    plain(runner, 1, "student", 0, [model], make=recipe.build, schedule=schedule)
    torch.testing.assert_close(read_weights(state.model), dict(model.state_dict()))


def test_lbfgs_finds_the_minimum_that_torchs_finds(bench):
    optimizer = Optimizer(Recipe(LBFGS, {"iterations": 60}), l2=5)
    setup = bench.setup(student=Recipe(MLP, {"hidden": []}), optimizer=optimizer, epochs=1)
    runner = bench.runner(splitting=NO_VALIDATION)
    for seed, states in runner.run(strategies.direct(setup), [0, 1, 2]).items():
        model, rows = runner.models.build(setup.student, seed), runner.split(seed).train
        x, y = bench.data.inputs.values[rows], bench.data.labels[rows]

        def closure(model=model, x=x, y=y):
            model.zero_grad()
            loss = F.cross_entropy(model(x), y) + 5 / (2 * len(x)) * model.head.weight.square().sum()
            loss.backward()
            return loss

        torch.optim.LBFGS(model.parameters(), max_iter=200, line_search_fn="strong_wolfe").step(closure)
        ours = read_weights(states[setup.student].model)["head.weight"]
        torch.testing.assert_close(ours, model.head.weight.detach(), atol=2e-3, rtol=0)


@pytest.mark.parametrize("seed", [0, 2])
def test_a_seed_is_the_same_alone_and_stacked(bench, seed):
    setup = bench.setup(student=Recipe(MLP, {"hidden": 6, "dropout": 0.2}), epochs=30, patience=2)
    lessons = strategies.active(setup)
    stacked, alone = bench.runner().run(lessons, [0, 1, 2, 3]), bench.runner().run(lessons, [seed])
    assert len({own[setup.student].result.steps for own in stacked.values()}) > 1, "each seed stops by itself"
    for learner, state in alone[seed].items():
        assert state.result.steps == stacked[seed][learner].result.steps
        torch.testing.assert_close(bench.weights(state), bench.weights(stacked[seed][learner]), atol=1e-4, rtol=0)


def test_the_best_epoch_is_restored_and_a_second_lesson_may_keep_its_start(bench):
    setup, runner = bench.setup(epochs=20, patience=2), bench.runner()
    first = runner.run(strategies.direct(setup), [0])[0][setup.student]
    scores = [point["validation_accuracy"] for point in first.result.curve[1:]]
    assert runner.scorer(first.outputs["validation"], runner.split(0).validation)[0] == max(scores)

    def unlearn(logits, labels):
        return -losses.cross_entropy(logits, labels)

    harm = Lesson({setup.student: [Term(Loss(Recipe(unlearn)))]})
    harmed = replace(setup.student, optimizer=Optimizer(Recipe(torch.optim.Adam, {"lr": 1.0})))
    second = runner.run([*strategies.direct(setup), Lesson({harmed: harm.terms[harmed]})], [0])[0][setup.student]
    assert second.result.steps > first.result.steps and second.result.discarded == [1]
    assert torch.equal(bench.weights(second), bench.weights(first))


def normalised(classes):
    return nn.Sequential(nn.Linear(8, 7), nn.BatchNorm1d(7), nn.Dropout(0.5), nn.Linear(7, classes))


def test_teaching_changes_no_weight_or_buffer_of_a_teacher(bench):
    loss = Loss(Recipe(losses.FitNet), student_layers="pooled", teacher_layers="pooled")
    setup, runner = bench.setup(teacher=Recipe(normalised), loss=loss), bench.runner()
    step = trial(strategies.passive(setup)[-1], runner.split(0).train, 0, runner, [])
    teacher, adapter = step.forwards[setup.teacher].module, step.loss_modules[setup.student]
    before = [{name: value.clone() for name, value in it.state_dict().items()} for it in (teacher, adapter)]
    for number, batch in zip(range(5), step.batches_from(0), strict=False):
        step(batch, number)
    torch.testing.assert_close(dict(teacher.state_dict()), before[0], rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in teacher.parameters())
    assert any(not torch.equal(parameter, before[1][name]) for name, parameter in adapter.named_parameters())


def test_no_gradient_reaches_a_peer(bench):
    setup, runner = bench.setup(), bench.runner()
    student, peer = setup.peers()
    lesson = Lesson({student: [Term(setup.losses[0], (peer,))], peer: [Term(setup.label_loss, weight=0.0)]})
    step = trial(lesson, runner.split(0).train, 0, runner, [])
    step(next(step.batches_from(0)), 0)
    assert all(parameter.grad.any() for parameter in step.forwards[student].module.parameters())
    assert not any(parameter.grad.any() for parameter in step.forwards[peer].module.parameters())


@pytest.mark.parametrize("splitting", [Splitting(0.15), NO_VALIDATION, Splitting(labels=60)])
def test_scrambled_test_labels_change_no_weight(bench, splitting):
    labels = bench.data.labels.clone()
    labels[bench.data.test_rows] = (labels[bench.data.test_rows] + 1) % 3
    setup = bench.setup(epochs=8, patience=1)
    honest, scrambled = (
        bench.runner(data, splitting).run(strategies.passive(setup), [0])[0][setup.student]
        for data in (bench.data, replace(bench.data, labels=labels))
    )
    assert torch.equal(bench.weights(honest), bench.weights(scrambled))
    assert bench.accuracy(scrambled, replace(bench.data, labels=labels)) < 0.3 < bench.accuracy(honest)


def test_hidden_labels_reach_no_learner(bench, monkeypatch):
    splitting, setup = Splitting(0.15, labels=40), bench.setup(loss=Loss(Recipe(losses.dkd)))
    split = splitting.split(bench.data, 0)
    labels = bench.data.labels.clone()
    labels[split.unlabeled] = (labels[split.unlabeled] + 1) % 3
    monkeypatch.setattr(Splitting, "split", lambda *_: split)  # The draw keeps the classes' shares, so it would move.
    first, second = (
        bench.runner(data, splitting).run(strategies.passive(setup), [0])[0][setup.student]
        for data in (bench.data, replace(bench.data, labels=labels))
    )
    assert torch.equal(bench.weights(first), bench.weights(second))
    assert first.result.labels == 34
    assert first.result.steps == 2 * 3 * 3, "unlabelled rows make no lesson longer than the control's"


def test_a_diverged_seed_fails_alone_and_takes_its_student_with_it(bench):
    def explodes_on_seed_one(logits, labels):
        value = losses.cross_entropy(logits, labels)
        return value * torch.tensor([1, torch.nan, 1]) if len(value) == 3 else value

    explodes_on_seed_one.stackable = True
    setup = bench.setup()
    lessons = [Lesson({setup.teacher: [Term(Loss(Recipe(explodes_on_seed_one)))]}), *strategies.passive(setup)[1:]]
    states, healthy = bench.runner().run(lessons, [0, 1, 2]), bench.runner().run(strategies.passive(setup), [2])
    assert "teacher diverged" in states[1][setup.student].result.error
    assert states[1][setup.student].outputs == {}
    torch.testing.assert_close(bench.weights(states[2][setup.student]), bench.weights(healthy[2][setup.student]))


@given(st.integers(1, 500), st.integers(1, 70))
def test_batches_cover_every_example_once(examples, size):
    sizes = labelled_sizes(
        Learner("", "", Recipe(MLP), Optimizer(Recipe(torch.optim.SGD)), Trainer(batch_size=size)), examples
    )
    assert sum(sizes) == examples
    assert max(sizes) <= size + 1
    assert min(sizes) > 1 or size == 1 or examples == 1


def test_training_leaves_the_callers_random_state_alone(bench):
    torch.manual_seed(5)
    expected = torch.rand(1)
    torch.manual_seed(5)
    bench.runner().run(strategies.direct(bench.setup(student=Recipe(normalised))), [0])
    assert torch.rand(1) == expected
