"""A user's own small model trains for all seeds at once, where that gives each seed's own result."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from distill.data.splits import Splitting
from distill.plan import strategies
from distill.plan.lessons import Loss
from distill.recipe import Recipe


class Own(nn.Module):
    def __init__(self, quirk=None, dropout=0.0):
        super().__init__()
        self.quirk, self.dropout = quirk, nn.Dropout(dropout)
        self.tokens, self.norm = nn.Linear(4, 6, bias=False), nn.LayerNorm(6)
        self.frozen, self.head = nn.Linear(12, 12).requires_grad_(False), nn.Linear(12, 3)
        self.batch_norm = nn.BatchNorm1d(12, affine=False) if quirk == "batch norm" else nn.Identity()
        self.register_buffer("fixed", torch.randn(12) if quirk == "random buffer" else torch.ones(12))

    def forward(self, inputs):
        hidden = self.frozen(self.norm(self.tokens(inputs.view(-1, 2, 4))).flatten(1)).relu_() * self.fixed
        hidden = self.dropout(self.batch_norm(hidden))
        match self.quirk:
            case "mixes examples":
                hidden = hidden - hidden.mean(0)
            case "draws numbers":
                hidden = F.dropout(hidden, 1e-9, self.training)
            case "reads a weight":
                return F.linear(hidden, self.head.weight)
        return self.head(hidden)


@pytest.mark.parametrize(
    "quirk", [None, "batch norm", "random buffer", "mixes examples", "draws numbers", "reads a weight"]
)
def test_stacking_gives_the_plain_result_or_steps_aside(bench, quirk):
    loss = Loss(Recipe(F.mse_loss), student_layers=["frozen"], teacher_layers=["frozen"])
    setup = bench.setup(Recipe(Own, {"quirk": quirk}), loss=loss, epochs=1)
    lessons, few = strategies.active(setup), Splitting(0, labels=48)
    fast, plain = bench.runner(splitting=few), bench.runner(splitting=few, fast=False)
    assert fast.models.stackable(lessons[-1]) == (quirk is None)
    found, expected = (runner.run(lessons, [0, 1, 2])[2][setup.student] for runner in (fast, plain))
    torch.testing.assert_close(bench.weights(found), bench.weights(expected), atol=1e-4, rtol=0)


def test_a_seeds_dropout_does_not_depend_on_the_others(bench):
    setup = bench.setup(Recipe(Own, {"dropout": 0.5}), epochs=1)
    together, alone = (
        bench.runner().run(strategies.direct(setup), seeds)[1][setup.student] for seeds in ([0, 1, 2], [1])
    )
    torch.testing.assert_close(bench.weights(together), bench.weights(alone), atol=1e-4, rtol=0)
