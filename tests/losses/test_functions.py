import json
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from distill import losses
from distill.errors import UserError

LOGIT_LOSSES = [losses.mse_logits, losses.mse_probs, losses.kd, losses.dist]
FEATURE_LOSSES = [losses.fitnet, losses.attention, losses.rkd, losses.similarity, losses.pkt]


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def evaluate(loss, student, teacher, **options):
    student = student.clone().requires_grad_()
    value = loss(student, teacher, **options)
    value.backward()
    assert value.isfinite() and student.grad.isfinite().all()
    return value.item(), student.grad


def test_values_and_gradients_match_the_reference_implementations(shared):
    cases = json.loads((shared / "oracles" / "losses.json").read_text())["cases"]
    assert len({case["method"] for case in cases}) == 10
    for case in cases:
        student, teacher, wanted = (
            torch.tensor(case[key], dtype=torch.float64) for key in ("student", "teacher", "grad_student")
        )
        labels = {"labels": torch.tensor(case["labels"])} if case["labels"] else {}
        value, gradient = evaluate(getattr(losses, case["method"]), student, teacher, **case["kwargs"], **labels)
        assert value == pytest.approx(case["loss"], rel=case["rtol"], abs=0), case["name"]
        assert (gradient - wanted).abs().max() <= case["rtol"] * wanted.abs().max(), case["name"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    ("student", "teacher", "expected"),
    [
        ([120, 0, 0, 0], [2, 1, 0, -1], 43.8177),
        ([0, 120, 0, 0], [2, 1, 0, -1], 391.328),
        ([120, 0, 0, 0], [120, 1, 0, -1], 2.12973),
        ([2, 1, 0, -1], [2000, 0, 0, 0], 2.91214),
    ],
)
def test_dkd_on_confident_logits(student, teacher, expected, dtype):
    student, teacher = torch.tensor([student], dtype=dtype), torch.tensor([teacher], dtype=dtype)
    value, _ = evaluate(losses.dkd, student, teacher, labels=torch.tensor([0]), temperature=1)
    assert value == pytest.approx(expected, rel=1e-5)


def test_dkd_takes_the_teachers_top_class_for_a_missing_label():
    student, teacher = normal(6, 4), normal(6, 4, seed=1)
    assert losses.dkd(student, teacher, torch.full((6,), -1)) == losses.dkd(student, teacher, teacher.argmax(1))


def test_kd_ignores_a_class_masked_on_both_sides():
    student, teacher = normal(3, 4), normal(3, 4, seed=1)
    masked = [F.pad(logits, (0, 1), value=-math.inf) for logits in (student, teacher)]
    assert evaluate(losses.kd, *masked)[0] == pytest.approx(losses.kd(student, teacher).item())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("level", [0.0, 0.1])
def test_a_constant_student_gets_an_ordinary_gradient(level, dtype):
    student, teacher = torch.full((6, 7), level, dtype=dtype), normal(6, 7)
    value, gradient = evaluate(losses.kd, student, teacher, standardize=True)
    scores = (teacher - teacher.mean(1, keepdim=True)) / teacher.std(1, keepdim=True)
    assert value == pytest.approx(losses.kd(student, scores).item(), rel=1e-4)
    assert 1e-3 < gradient.abs().max() < 10
    value, gradient = evaluate(losses.dist, student, teacher)
    assert value == 32 and 1e-3 < gradient.abs().max() < 10


def test_dist_is_zero_for_equal_logits_with_many_classes_or_one_example():
    for logits in normal(64, 1000), normal(1, 5):
        assert abs(losses.dist(logits, logits)) < 1e-4


def test_inputs_that_teach_nothing_warn():
    with pytest.warns(UserWarning, match="2 classes"):
        evaluate(losses.kd, normal(4, 2), normal(4, 2, seed=1), standardize=True)
    with pytest.warns(UserWarning, match="2 classes"):
        evaluate(losses.dist, normal(4, 2), normal(4, 2, seed=1))
    with pytest.warns(UserWarning, match="one pixel"):
        evaluate(losses.attention, normal(4, 3, 1, 1), normal(4, 5, 1, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: losses.kd(normal(4, 1), normal(4, 1), standardize=True), "at least 2 classes"),
        (lambda: losses.kd(normal(4, 3), normal(4, 3), temperature=0), "temperature"),
        (lambda: losses.fitnet(normal(6, 1), normal(6, 8)), r"\(6, 1\).*\(6, 8\)"),
        (lambda: losses.attention(normal(6, 8), normal(6, 8)), "image maps"),
        (lambda: losses.cross_entropy(normal(1, 3), torch.tensor([0]), smoothing=2), "smoothing"),
    ],
)
def test_meaningless_input_is_refused(call, message):
    with pytest.raises(UserError, match=message):
        call()


@pytest.mark.parametrize("triples", [1, 100, 10_000])
def test_rkd_follows_its_definition_however_many_triples_it_takes_at_once(monkeypatch, triples):
    def angles(points):
        sides = F.normalize(points[None] - points[:, None], dim=2) * (1 - torch.eye(len(points)))[..., None]
        return sides @ sides.mT

    monkeypatch.setattr("distill.losses.relations.TRIPLES_AT_ONCE", triples)
    student, teacher = normal(7, 2).double(), normal(7, 3, seed=1).double()
    value, gradient = evaluate(losses.rkd, student, teacher, distance_weight=0, angle_weight=1)
    wanted = evaluate(lambda own, target: F.smooth_l1_loss(angles(own), angles(target)), student, teacher)
    assert value == pytest.approx(wanted[0]) and torch.allclose(gradient, wanted[1])


def test_rkd_on_one_example_equal_rows_and_a_large_offset():
    value, gradient = evaluate(losses.rkd, normal(1, 4), normal(1, 6))
    assert value == 0 and not gradient.any()
    student, teacher = normal(6, 4), normal(6, 9, seed=1)
    assert losses.rkd(student + 1e4, teacher) == pytest.approx(losses.rkd(student, teacher).item(), rel=1e-2)
    student[1] = student[0]
    assert evaluate(losses.rkd, student, teacher)[1].abs().max() < 100


@pytest.mark.parametrize("loss", [losses.pkt, losses.similarity, losses.attention])
def test_a_dead_example_gets_an_ordinary_gradient(loss):
    student = normal(5, 3, 2, 2)
    student[0] = 0
    _, gradient = evaluate(loss, student, normal(5, 4, 2, 2, seed=1))
    assert gradient[0].abs().max() < 1 and gradient[1:].any()


@pytest.mark.parametrize("loss", FEATURE_LOSSES)
def test_half_precision_autocast_and_memory_layout_change_nothing(loss):
    student, teacher = ((3 * normal(4, 64, 16, 16, seed=seed)).half() for seed in (0, 1))
    expected = loss(student.float(), teacher.float()).item()
    with torch.autocast("cpu", torch.bfloat16):
        value, _ = evaluate(loss, student.contiguous(memory_format=torch.channels_last), teacher)
    assert value == pytest.approx(expected, rel=1e-4)


def test_attention_pools_height_and_width_separately():
    student, teacher = normal(2, 3, 8, 3), normal(2, 5, 4, 6, seed=1)
    expected = losses.attention(F.avg_pool2d(student, (2, 1)), F.avg_pool2d(teacher, (1, 2)))
    assert losses.attention(student, teacher) == pytest.approx(expected.item())


@given(st.sampled_from(LOGIT_LOSSES + FEATURE_LOSSES), st.integers(2, 6), st.integers(3, 6), st.integers(0, 99))
def test_a_loss_is_lowest_when_the_student_equals_the_teacher(loss, batch, width, seed):
    shape = (batch, width) if loss in LOGIT_LOSSES else (batch, width, 2, 3)
    teacher = normal(*shape, seed=seed).double()
    assert abs(loss(teacher, teacher)) < 1e-12 < loss(normal(*shape, seed=seed + 1).double(), teacher)


@given(st.integers(1, 3), st.integers(1, 5), st.integers(3, 6))
def test_stacked_seeds_give_each_seeds_own_value(seeds, batch, classes):
    student, teacher = normal(seeds, batch, classes), normal(seeds, batch, classes, seed=1)
    labels = torch.arange(seeds * batch).view(seeds, batch) % (classes + 1) - 1
    calls = [(loss, teacher) for loss in (losses.mse_logits, losses.mse_probs, losses.kd, losses.sigmoid_kd)]
    calls += [(losses.dkd, teacher, labels), (losses.cross_entropy, labels), (losses.binary_cross_entropy, labels)]
    for loss, *others in calls:
        assert loss.stackable
        one_by_one = torch.stack([loss(*arguments) for arguments in zip(student, *others, strict=True)])
        torch.testing.assert_close(loss(student, *others), one_by_one)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_label_losses_skip_unlabelled_rows_but_divide_by_the_batch(smoothing):
    logits, labels = normal(4, 3).double(), torch.tensor([2, 0, -1, -1])
    target = (1 - smoothing) * F.one_hot(labels[:2], 3).double() + smoothing / 3
    softmax, sigmoid = logits[:2].softmax(1), logits[:2].sigmoid()
    expected = {
        losses.cross_entropy: -(target * softmax.log()).sum() / 4,
        losses.binary_cross_entropy: -(target * sigmoid.log() + (1 - target) * (1 - sigmoid).log()).sum() / 4,
    }
    for loss, wanted in expected.items():
        value, gradient = evaluate(loss, logits, labels, smoothing=smoothing)
        assert value == pytest.approx(wanted.item(), rel=1e-12) and not gradient[2:].any()
        assert loss(logits, torch.full((4,), -1), smoothing) == 0


def test_sigmoid_kd_normalises_the_teachers_sigmoids():
    student, teacher = normal(4, 3), normal(4, 3, seed=1)
    target = teacher.sigmoid() / teacher.sigmoid().sum(1, keepdim=True)
    expected = F.binary_cross_entropy(student.sigmoid(), target, reduction="sum") / 4
    assert losses.sigmoid_kd(student, teacher) == pytest.approx(expected.item())
    evaluate(losses.sigmoid_kd, student, teacher - 500)


def test_no_loss_reads_a_value_back_from_the_device():
    logits, maps = torch.empty(4, 3, device="meta"), torch.empty(4, 3, 2, 2, device="meta")
    labels = torch.empty(4, dtype=torch.int64, device="meta")
    values = [loss(logits, logits) for loss in (*LOGIT_LOSSES, losses.sigmoid_kd)]
    values += [losses.dkd(logits, logits, labels), losses.binary_cross_entropy(logits, labels)]
    values += [losses.attention(maps, maps), losses.kd(logits, logits, standardize=True)]
    assert all(value.shape == () for value in values)
