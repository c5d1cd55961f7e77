import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from distill.data import digits
from distill.data.splits import Splitting
from distill.losses import binary_cross_entropy
from distill.models.mlp import MLP
from distill.training.objective import squared_weights


def test_the_embedded_digits_are_the_courses(shared):
    expected, data = np.load(shared / "data/digits_ng/digits.npz"), digits.load()
    np.testing.assert_allclose(data.inputs.values, expected["X"], atol=1e-7, rtol=0)
    np.testing.assert_array_equal(data.labels, expected["y"])


def test_the_course_weights_give_the_courses_cost_and_accuracy(shared):
    weights, data = loadmat(shared / "data/digits_ng/ex4weights.mat"), digits.load()
    model = MLP([400], 10, 25, "sigmoid").double().requires_grad_(False)
    for layer, theta in (model.body[0], weights["Theta1"]), (model.head, np.roll(weights["Theta2"], 1, 0)):
        layer.bias[:], layer.weight[:] = torch.tensor(theta[:, 0]), torch.tensor(theta[:, 1:])
    logits = model(data.inputs.values.double())
    cost = binary_cross_entropy(logits, data.labels).item()
    assert cost == pytest.approx(0.28762917, abs=1e-8)
    assert cost + squared_weights(model, 1).item() / (2 * 5000) == pytest.approx(0.38376986, abs=1e-8)
    assert (logits.argmax(1) == data.labels).sum() == 4876


def test_the_default_split():
    split = Splitting().split(digits.load(), 0)
    assert (len(split.train), len(split.validation), len(split.test)) == (3400, 600, 1000)


@given(st.integers(0, 99), st.floats(0, 0.5), st.none() | st.integers(1000, 4000), st.integers(0, 400), st.booleans())
def test_a_split_puts_every_row_in_one_part(seed, validation, labels, reserve, reshuffle):
    data = digits.load()
    split = Splitting(validation, labels, reserve, reshuffle).split(data, seed)
    assert torch.cat(list(vars(split).values())).sort().values.tolist() == list(range(5000))
    assert torch.equal(split.test, data.test_rows) != reshuffle
    assert len(split.unlabeled) == 4000 - (labels or 4000)
