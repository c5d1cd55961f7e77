from dataclasses import replace

import pytest
import torch

from distill import losses
from distill.data.arrays import from_tensors
from distill.data.splits import Splitting
from distill.models.mlp import MLP
from distill.models.saved import read_weights
from distill.plan.lessons import Learner, Loss
from distill.plan.settings import Runtime, StrategyOptions, Trainer
from distill.plan.strategies import Setup
from distill.recipe import Recipe
from distill.runner.lessons import Course
from distill.runner.store import Store
from distill.training.lab import Lab
from distill.training.optimizers import Optimizer


def blobs(seed=0, count=200):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % 3
    centres = torch.randn(3, 8, generator=generator)
    return centres[labels] + torch.randn(count, 8, generator=generator), labels


class Bench:
    """Small courses on three blobs, each with a store of its own unless told otherwise."""

    blobs = staticmethod(blobs)

    def __init__(self, folder):
        self.folder, self.count = folder, 0
        self.data = from_tensors(*blobs())

    def setup(self, student=None, teacher=None, optimizer=None, loss=None, options=None, **trainer):
        optimizer = optimizer or Optimizer(Recipe(torch.optim.Adam, {"lr": 0.01}))
        trainer = Trainer(**{"epochs": 3, "batch_size": 16, **trainer})
        pupil = Learner("student", "student", student or Recipe(MLP, {"hidden": 6}), optimizer, trainer)
        tutor = replace(pupil, name="teacher", role="teacher", model=teacher or Recipe(MLP, {"hidden": 12}))
        labels, transfer = Loss(Recipe(losses.cross_entropy)), loss or Loss(Recipe(losses.mse_logits))
        return Setup(pupil, tutor, labels, [transfer], options or StrategyOptions())

    def course(self, data=None, splitting=None, store=None, device="cpu", **runtime):
        self.count += 1
        cost = Recipe(losses.cross_entropy)
        lab = Lab(data or self.data, splitting or Splitting(), cost, torch.device(device), Runtime(**runtime))
        return Course(lab, Store(self.folder / (store or str(self.count))))

    @staticmethod
    def weights(standing):
        return torch.cat([value.flatten().float() for _, value in sorted(read_weights(standing.model).items())])


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
