import copy

import pytest
import torch
import torch.nn.functional as F

from distill.errors import UserError
from distill.losses import CRD, FitNet, ReviewKD, fitnet
from distill.losses.review import pyramid_mse

SHAPES = {
    "vectors": ([(5,), (4,)], [(7,), (6,)]),
    "maps": ([(3, 8, 8), (4, 4, 4), (4,)], [(5, 8, 8), (6, 2, 2), (6,)]),
    "mixed": ([(3, 4, 4), (4, 1, 1)], [(5,), (6, 2, 2)]),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def features(shapes, batch):
    return [torch.randn(batch, *shape) for shape in shapes]


@pytest.mark.parametrize("batch", [1, 6])
@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("method", [FitNet, ReviewKD])
def test_adapters_learn_and_pass_gradients_to_every_layer(method, shapes, batch):
    loss = method(*shapes)
    student, teacher = (features(each, batch) for each in shapes)
    optimizer = torch.optim.Adam([*loss.parameters(), *(each.requires_grad_() for each in student)], 0.05)
    values = []
    for _ in range(25):
        optimizer.zero_grad()
        value = loss(student, teacher)
        value.backward()
        optimizer.step()
        values.append(value.item())
    assert values[-1] < values[0] / 2
    assert all(each.grad.any() for each in student)


def test_fitnet_has_no_adapter_between_equal_shapes():
    loss, (student, teacher) = FitNet([(4,)], [(4,)]), features([(4,), (4,)], 3)
    assert not list(loss.parameters()) and loss([student], [teacher]) == fitnet(student, teacher)


def test_the_pyramid_halves_the_weight_of_each_smaller_size():
    checkers = torch.tensor([[1.0, -1.0], [-1.0, 1.0]]).repeat(2, 2)[None, None]  # pools to zero
    assert pyramid_mse(checkers, torch.zeros_like(checkers)) == pytest.approx(1 / (1 + 1 / 2 + 1 / 4))


@pytest.mark.parametrize("method", [FitNet, ReviewKD])
def test_unusable_layers_are_refused(method):
    with pytest.raises(UserError, match="one to one"):
        method([(4,)], [(4,), (5,)])
    with pytest.raises(UserError, match="vectors or maps"):
        method([(9, 4)], [(4,)])


def make_crd(**options):
    labels = torch.tensor([0, -1, 0, 1, 1, -1, -1, 2])
    return CRD([(5,)], [(7,)], labels, torch.tensor([0, 2, 3, 4, 5, 6, 7]), width=8, **options)


def test_crd_follows_the_noise_contrastive_formula():
    loss = make_crd(temperature=0.5).double()
    inputs, before = [each.double() for each in features([(5,), (7,)], 2)], loss.memory.clone()
    value = loss(inputs[:1], inputs[1:], index=torch.tensor([2, 5]))
    negatives = {1: [2, 3, 4, 5, 6], 4: [0, 1, 2, 3, 5, 6]}  # by slot: other classes; for no label, all others
    expected = 0
    for side in 0, 1:
        embeddings = F.normalize(loss.heads[side](inputs[side]))
        scores = (embeddings @ before[1 - side].T / 0.5).exp()
        for row, embedding, (slot, others) in zip(
            scores / (7 * scores.mean()), embeddings, negatives.items(), strict=True
        ):
            noise = len(others) / 7
            expected -= ((row[slot] / (row[slot] + noise)).log() + (noise / (row[others] + noise)).log().sum()) / 2
            torch.testing.assert_close(loss.memory[side, slot], F.normalize(before[side, slot] + embedding, dim=0))
    torch.testing.assert_close(value, expected)
    assert torch.equal(loss.memory[:, 0], before[:, 0])


def test_crd_resumes_from_its_state_and_keeps_its_first_normalizer():
    first, second = make_crd(negatives=3), make_crd(negatives=3)
    student, teacher = features([(5,), (7,)], 1)
    first([student], [teacher], torch.tensor([3]))
    state = copy.deepcopy(first.state_dict())
    second.load_state_dict(state)
    values = []
    for loss in first, second:
        torch.manual_seed(1)
        values.append(loss([student], [teacher], torch.tensor([7])))
    values[0].backward()
    assert values[0] == values[1] and all(head.weight.grad.any() for head in first.heads)
    assert torch.equal(first.log_normalizer, state["log_normalizer"])
