"""Unlabelled rows, views and targets, and that each strategy teaches what its name says."""

import signal
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import distill
from distill import losses
from distill.data import digits, views
from distill.data.dataset import Dataset, Tensors
from distill.data.splits import Splitting
from distill.models.mlp import MLP
from distill.models.textcnn import TextCNN
from distill.plan import strategies
from distill.plan.job import Job, Listing
from distill.plan.lessons import CLEAN, Lesson, Loss, Term
from distill.plan.names import loss_named
from distill.plan.settings import Search, StrategyOptions
from distill.recipe import Recipe
from distill.runner.check import trial
from distill.runner.search import search_weight
from distill.runner.teachers import surest_rows
from distill.seeding import uniform

FEW = Splitting(0, labels=40)


def jitter(batch):
    return batch + 0.3 * torch.randn_like(batch)


def normalised(classes):
    return nn.Sequential(nn.Linear(8, 7), nn.Dropout(0.3), nn.BatchNorm1d(7), nn.Dropout(0.3), nn.Linear(7, classes))


def texts():
    labels = torch.arange(200) % 3
    words = torch.randint(2, 20, (200, 9), generator=torch.Generator().manual_seed(0)) + 20 * labels[:, None]
    form = {"kind": "text", "vocabulary": [str(word) for word in range(60)]}
    return Dataset("texts", Tensors(words, form), labels, list("abc"), torch.arange(160, 200), augment=views.words)


def with_view(setup, view):
    return replace(setup, student=replace(setup.student, view=view), teacher=replace(setup.teacher, view=view))


def spy(seen):
    def loss(student, teacher, index):
        seen.append((student.detach(), teacher, index))
        return F.mse_loss(student, teacher)

    return Recipe(loss)


@pytest.mark.parametrize("strategy", ["active", "passive", "self_training", "mean_teacher", "kdcl"])
@pytest.mark.parametrize("model", ["stacked", "batch norm", "text"])
def test_a_vanishing_weight_gives_the_controls_result(bench, model, strategy):
    recipes = {
        "stacked": Recipe(MLP, {"hidden": [6, 5], "dropout": 0.3}),
        "batch norm": Recipe(normalised),
        "text": Recipe(TextCNN, {"width": 8, "dropout": 0.3}),
    }
    setup = bench.setup(*[recipes[model]] * 2, loss=loss_named("consistency"), options=StrategyOptions(weight=1e-20))
    runner = bench.runner(texts() if model == "text" else replace(bench.data, augment=jitter), FEW)
    control, method, real = (
        runner.run(make(own), [0, 1])[1][setup.student]
        for make, own in [
            (strategies.direct_longer, setup),
            (getattr(strategies, strategy), setup),
            (getattr(strategies, strategy), replace(setup, options=StrategyOptions())),
        ]
    )
    assert method.result.steps == control.result.steps
    torch.testing.assert_close(bench.weights(method), bench.weights(control), atol=1e-4, rtol=0)
    assert (bench.weights(real) - bench.weights(control)).abs().max() > 1e-3


@pytest.mark.parametrize(("share", "unlabelled"), [(0.75, 48), (0.5, 16), (0, 0), (0.99, 121)])
def test_a_batch_has_a_fixed_number_of_labels_and_the_unlabelled_share(bench, share, unlabelled):
    seen, runner = [], bench.runner(splitting=Splitting(0, labels=32 + 8))
    setup = bench.setup(loss=Loss(spy(seen)), batch_size=16, unlabeled_share=share, max_steps=2)
    runner.run(strategies.passive(setup), [0])
    for _, _, rows in seen:
        assert torch.isin(rows, runner.split(0).train).sum() == 16
        assert torch.isin(rows, runner.split(0).unlabeled).sum() == unlabelled == len(rows) - 16
    assert len(seen) == 2


def test_few_labels_train_to_the_end_by_default(bench):
    setup = with_view(bench.setup(Recipe(MLP), epochs=None, batch_size=64), CLEAN)
    data = digits.load()
    state = bench.runner(data, Splitting(labels=100)).run(strategies.direct(setup), [0])[0][setup.student]
    assert (state.result.steps, state.result.labels) == (1000, 100) and bench.accuracy(state, data) > 0.72


@pytest.mark.parametrize("clean", [True, False])
def test_a_target_comes_from_the_clean_view_or_the_students(bench, clean):
    seen, runner = [], bench.runner(splitting=FEW)
    setup = with_view(bench.setup(loss=Loss(spy(seen), clean=clean, sharpen=3), max_steps=1), Recipe(jitter))
    state = runner.run(strategies.passive(setup), [0])[0][setup.teacher]
    ((_, target, rows),) = seen
    on_clean = runner.models.build(setup.teacher, 0, state.model)(bench.data.inputs.values[rows])
    assert torch.allclose(target, 3 * on_clean, atol=1e-5) == clean


def test_balance_moves_the_targets_towards_the_labels_shares(bench):
    runner, setup = bench.runner(splitting=FEW), bench.setup()
    teacher = replace(setup.teacher, train=False)
    rows = runner.split(0).train
    rows = torch.cat([rows[runner.data.labels[rows] == 0][:5], rows[runner.data.labels[rows] == 1][:2]])

    def shares(balance):
        seen = []
        step = trial(Lesson({setup.student: [Term(Loss(spy(seen), balance=balance), (teacher,))]}), rows, 0, runner, [])
        step(next(step.batches_from(0)), 0)
        return seen[0][1].softmax(1).mean(0)

    wanted = torch.tensor([6, 3, 1]) / 10  # Each class's count, and one more.
    assert (shares(1) - wanted).abs().max() < 0.05 < 0.15 < (shares(0) - wanted).abs().max()


def test_bending_curves_a_straight_stroke_without_moving_it():
    ramp = torch.linspace(-0.95, 0.95, 20).expand(1, 1, 20, 20)  # Each pixel holds its own x.
    noise = torch.tensor([[0.5] * 5 + [1, 0.5, 0.5]])
    moved = (views.affine(ramp, noise, {"kind": "image"}, bend=0.3) - ramp)[0, 0, :, 10]
    torch.testing.assert_close(moved, 0.3 * (ramp[0, 0, 0].square() - 1 / 3))


def test_each_term_may_have_its_own_view(bench):
    seen, runner = [], bench.runner(splitting=FEW)
    setup = bench.setup(loss=Loss(spy(seen), clean=True), max_steps=1)
    terms = setup.learning_from(setup.student, view=setup.view(lambda batch: 0 * batch))
    runner.run([Lesson({setup.student: terms})], [0])
    ((own, target, _),) = seen
    assert own.std(0).max() < 1e-6 < 1e-2 < target.std(0).max()


def test_only_rows_above_the_threshold_teach(bench):
    runner, setup = bench.runner(splitting=FEW), bench.setup()
    teacher = replace(setup.teacher, train=False)

    def gradient(threshold):
        lesson = Lesson({setup.student: [Term(Loss(Recipe(losses.sigmoid_kd), threshold=threshold), (teacher,))]})
        step = trial(lesson, runner.split(0).train[:1], 0, runner, [])
        batch = next(step.batches_from(0))
        step(batch, 0)
        sure = torch.cat([part.stored[teacher] for part in batch], 1).softmax(-1).amax(-1)
        return step.forwards[setup.student].module.head.bias.grad.abs().sum(), sure

    everything, sure = gradient(0)
    assert gradient(float(sure.min()) - 1e-4)[0] == everything != gradient(float(sure.median()))[0] > 0
    assert gradient(float(sure.max()) + 1e-4)[0] == 0


def test_a_ramp_is_a_share_of_the_lesson(bench):
    def one(student, teacher):
        return 0 * student.sum() + 1

    setup = bench.setup(
        loss=Loss(Recipe(one), ramp=0.5),
        options=StrategyOptions(label_weight=0),
        evaluate_every=1,
        epochs=4,
        batch_size=20,
    )
    curve = bench.runner(splitting=FEW).run(strategies.passive(setup), [0])[0][setup.student].result.curve
    assert [point["train_loss"] for point in curve[-8:]] == [0.25, 0.5, 0.75, 1, 1, 1, 1, 1]


def test_several_teachers_teach_their_mean_logits(bench):
    seen, runner = [], bench.runner(splitting=FEW)
    setup = bench.setup(loss=Loss(spy(seen)), options=StrategyOptions(teachers=3), max_steps=1)
    states = runner.run(strategies.passive(setup), [0])[0]
    ((_, target, rows),) = seen
    each = [runner.stored.of(who, states[who], 0, rows) for who in states if who.role == "teacher"]
    assert len(each) == 3 and not torch.allclose(each[0], each[1])
    torch.testing.assert_close(target, sum(each) / 3)


@pytest.mark.parametrize(
    ("strategy", "chain"),
    [("born_again", ["student 1", "student 2", "student"]), ("assistant", ["teacher", "assistant", "student"])],
)
def test_each_link_of_a_chain_learns_from_the_one_before(bench, strategy, chain):
    seen, runner = [], bench.runner(splitting=FEW)
    setup = replace(bench.setup(loss=Loss(spy(seen)), max_steps=1), assistant=Recipe(MLP, {"hidden": 9}))
    states = runner.run(getattr(strategies, strategy)(setup), [0])[0]
    learners = {learner.name: learner for learner in states}
    for (_, target, rows), source in zip(seen, chain[:-1], strict=True):
        torch.testing.assert_close(target, runner.stored.of(learners[source], states[learners[source]], 0, rows))
    own, _, rows = seen[-1]
    is_fresh = torch.allclose(own, runner.models.build(setup.student, 0)(bench.data.inputs.values[rows]), atol=1e-6)
    assert is_fresh == (strategy == "born_again")
    assert [who.name for who in states if who.role == "student"] == ["student"]


def test_mixed_peers_learn_from_each_other(bench):
    seen = []
    setup = bench.setup(loss=Loss(spy(seen)), max_steps=1)
    states = bench.runner().run(strategies.mixed_peers(setup), [0])[0]
    (student, from_peer, _), (peer, from_student, _) = seen
    assert torch.equal(student, from_student) and torch.equal(peer, from_peer)
    assert states[setup.teacher].result.parameters > states[setup.student].result.parameters


@pytest.mark.parametrize("model", [Recipe(MLP), Recipe(normalised)])
def test_a_mean_teacher_is_the_moving_average_of_the_students_weights(bench, model):
    setup, runner = bench.setup(model, options=StrategyOptions(decay=0.7)), bench.runner(splitting=FEW)
    lesson = runner.with_defaults(strategies.mean_teacher(setup)[-1])
    step = trial(lesson, runner.split(0).train, 0, runner, [])
    student, teacher = (step.forwards[who].module for who in lesson.learners)
    expected = nn.utils.parameters_to_vector(student.parameters()).detach()
    for number, batch in zip(range(6), step.batches_from(0), strict=False):
        step(batch, number)
        expected = expected.lerp(nn.utils.parameters_to_vector(student.parameters()), max(0.3, 1 / (number + 2)))
    torch.testing.assert_close(nn.utils.parameters_to_vector(teacher.parameters()), expected)


def test_rounds_take_the_surest_rows_in_the_labels_shares():
    generator = torch.Generator().manual_seed(0)
    truth = (torch.arange(1000) % 5 == 0).long()
    biased = 2 * F.one_hot(truth).float() + torch.randn(1000, 2, generator=generator) + torch.tensor([0, 3.0])
    places, logits = surest_rows(biased, truth[:50], 0.5)
    assert logits[places].argmax(1).bincount().tolist() == pytest.approx([400, 100], abs=1)
    assert (
        (logits[places].argmax(1) == truth[places]).float().mean() > 0.93 > (biased.argmax(1) == truth).float().mean()
    )


def test_rounds_use_more_and_more_rows_in_the_controls_steps(bench):
    seen, runner = [], bench.runner(splitting=FEW)
    setup = bench.setup(loss=Loss(spy(seen)), options=StrategyOptions(rounds=3), epochs=9)
    state = runner.run(strategies.self_training(setup), [0])[0][setup.student]
    rows = [len(torch.cat([it[2] for it in seen[start : start + 9]]).unique()) - 40 for start in (0, 9, 18)]
    assert rows == pytest.approx([20, 60, 100], abs=4) and state.result.steps == 2 * 27


class Shrink(nn.Module):
    """Its count of calls is state that a checkpoint must keep."""

    def __init__(self, models):
        super().__init__()
        self.weights = [models["student"].head.weight]
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, step):
        self.calls += 1
        self.weights[0].data *= 1 - self.calls / 100


@pytest.mark.parametrize("kind", ["mean_teacher", "hook"])
def test_views_unlabelled_rows_and_hooks_resume_exactly(bench, kind):
    setup = with_view(bench.setup(loss=loss_named("consistency"), epochs=5), Recipe(jitter))
    lessons = strategies.mean_teacher(setup)
    plain = lessons if kind == "mean_teacher" else strategies.self_training(setup)
    lessons = lessons if kind == "mean_teacher" else [plain[0], replace(plain[1], hooks=[Recipe(Shrink)])]

    def stop_soon(steps, share):
        if share < 1 and next(steps, None) is None:
            signal.raise_signal(signal.SIGINT)

    for stops in range(30):  # noqa: B007
        try:
            broken = bench.runner(None, FEW, "broken").run(lessons, [0], partial(stop_soon, iter(range(6))))
            break
        except KeyboardInterrupt:
            pass
    whole, without = (bench.runner(None, FEW).run(own, [0])[0][setup.student] for own in (lessons, plain))
    assert 3 <= stops < 29 and torch.equal(bench.weights(broken[0][setup.student]), bench.weights(whole))
    assert torch.equal(bench.weights(whole), bench.weights(without)) == (kind == "mean_teacher")


@pytest.mark.parametrize("weights", [[1e-6, 1e3], [1e3, 1e-6]])
@pytest.mark.parametrize("splitting", [Splitting(0.3), Splitting()])
def test_the_search_takes_the_weight_that_is_best_on_validation_data(bench, weights, splitting):
    def mislead(student, teacher):
        return F.mse_loss(student, -teacher)

    setup = bench.setup(loss=Loss(Recipe(mislead)), options=StrategyOptions(pretrain=False))
    labels = bench.data.labels.clone()
    labels[bench.data.test_rows] = (labels[bench.data.test_rows] + 1) % 3  # On these, the harmful weight would win.
    data, search = replace(bench.data, labels=labels), Search(weights, [1000])
    job = Job(data, strategies.passive, setup, [0], Listing("", ""), bench.folder, None, splitting, search=search)
    assert search_weight(job, lambda done: None).setup.options.weight == 1e-6


def test_peers_cannot_have_different_examples(bench):
    setup = bench.setup()
    student, peer = setup.peers()
    peer = replace(peer, examples=replace(peer.examples, count=5))
    with pytest.raises(distill.UserError, match="different examples"):
        Lesson({student: setup.learning_from(peer), peer: setup.learning_from(student)})


@given(
    st.lists(st.lists(st.integers(1, 99), max_size=12), min_size=1, max_size=5), st.floats(0, 0.95), st.integers(0, 9)
)
def test_dropping_words_keeps_their_order_and_at_least_one(rows, drop, key):
    tokens = torch.tensor([row + [0] * (12 - len(row)) for row in rows])
    for row, seen in zip(
        rows, views.words(tokens, uniform(torch.arange(len(rows)) + key, 8), drop).tolist(), strict=True
    ):
        kept, rest = [word for word in seen if word], iter(row)
        assert seen[: len(kept)] == kept and all(word in rest for word in kept) and bool(kept) == bool(row)


def test_words_are_dropped_at_the_asked_rate():
    kept = views.words(torch.ones(500, 40, dtype=torch.int64), uniform(torch.arange(500), 8), 0.3).sum(1).float()
    assert kept.mean() == pytest.approx(28, abs=0.4) and kept.var() == pytest.approx(40 * 0.3 * 0.7, rel=0.2)


def test_the_affine_view_is_torchs():
    images, noise = torch.rand(6, 2, 9, 9), uniform(torch.arange(6), 8)
    angle, scale, slant, right, down = (2 * noise[:, :5] - 1).T
    cosine, sine = ((1 + 0.15 * scale) * part(0.25 * angle) for part in (torch.cos, torch.sin))
    matrix = torch.stack([cosine, 0.2 * slant - sine, 0.15 * right, sine, cosine, 0.15 * down], 1).view(6, 2, 3)
    grid = F.affine_grid(matrix, images.shape, align_corners=False)
    expected = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    torch.testing.assert_close(views.affine(images, noise, {"kind": "image"}), expected)
