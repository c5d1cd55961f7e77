from dataclasses import replace

import pytest
import torch

from distill import losses
from distill.data.arrays import from_tensors
from distill.data.splits import Splitting
from distill.models.mlp import MLP
from distill.models.saved import read_weights
from distill.plan import strategies
from distill.plan.job import Job, Listing
from distill.plan.lessons import Learner, Loss
from distill.plan.optimizer import Optimizer
from distill.plan.settings import Runtime, StrategyOptions, Trainer
from distill.plan.setup import Setup
from distill.recipe import Recipe
from distill.runner.lessons import LessonRunner


def blobs(seed=0, count=200):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % 3
    centres = torch.randn(3, 8, generator=generator)
    return centres[labels] + torch.randn(count, 8, generator=generator), labels


class Bench:
    """Small jobs on three blobs, each with a store of its own unless told otherwise."""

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

    def runner(self, data=None, splitting=None, store=None, device="cpu", **runtime):
        self.count += 1
        job = Job(
            data or self.data,
            strategies.direct,
            self.setup(),
            [0],
            Listing("direct", "direct"),
            self.folder,
            self.folder / (store or str(self.count)),
            splitting or Splitting(validation=0.15),
            device=torch.device(device),
            runtime=Runtime(**runtime),
        )
        return LessonRunner(job)

    def accuracy(self, state, data=None):
        data = data or self.data
        return (state.outputs["test"].argmax(1) == data.labels[data.test_rows]).float().mean().item()

    @staticmethod
    def weights(state):
        return torch.cat([value.flatten().float() for _, value in sorted(read_weights(state.model).items())])


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
