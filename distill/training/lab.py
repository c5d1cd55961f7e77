"""What all of a condition's lessons share: the data, the device and the way to score a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from distill.data.dataset import Dataset, Inputs
from distill.data.splits import Split, Splitting
from distill.models.build import build, inputs_for
from distill.plan.lessons import Learner, Lesson
from distill.plan.settings import Runtime
from distill.recipe import Recipe
from distill.runner.keys import fingerprint, training_code
from distill.seeding import stream
from distill.training.processes import Processes


@dataclass(frozen=True)
class Lab:
    data: Dataset
    splitting: Splitting
    cost: Recipe  # the loss on labels that validation and test report
    device: torch.device
    runtime: Runtime = field(default_factory=Runtime)
    world: Processes = field(default_factory=Processes)
    _splits: dict[int, Split] = field(default_factory=dict)
    _inputs: dict[Any, Inputs] = field(default_factory=dict)

    @property
    def fast(self) -> bool:
        """Stacked seeds and deferred updates do not combine with DistributedDataParallel."""
        return self.runtime.fast and self.world.size == 1

    @property
    def identity(self) -> tuple[Any, ...]:
        """What, of all this, shapes the results on any machine."""
        return self.data.digest, self.splitting, self.cost, self.runtime.precision, self.runtime.fast, training_code()

    def condition_identity(self, lessons: Sequence[Lesson]) -> str:
        return fingerprint(lessons, self.identity)

    def alone(self) -> "Lab":
        """For trying a few steps in this process, on the path that training will take."""
        return replace(self, world=Processes(), runtime=replace(self.runtime, fast=self.fast, cuda_graphs=False))

    def split(self, seed: int) -> Split:
        if seed not in self._splits:
            self._splits[seed] = self.splitting.split(self.data, seed)
        return self._splits[seed]

    def model(self, learner: Learner, seed: int, fresh: bool = True) -> nn.Module:
        return build(learner.model, self.data, seed, stream(seed, learner.name), fresh).to(self.device)

    def inputs(self, learner: Learner, module: nn.Module) -> Inputs:
        """The examples in this learner's form, resident on the device."""
        key = (learner.name, getattr(module, "digest", None)) if hasattr(module, "own_inputs") else None
        if key not in self._inputs:
            self._inputs[key] = inputs_for(module, self.data).to(self.device)
        return self._inputs[key]

    def logits(self, learner: Learner, module: nn.Module, rows: Tensor) -> Tensor:
        return self.world.logits(module, self.inputs(learner, module), rows).float().cpu()

    def score(self, logits: Tensor, rows: Tensor) -> tuple[float, float]:
        """Accuracy and cost."""
        labels = self.data.labels[rows]
        right = int((logits.argmax(1) == labels).sum())
        return right / len(rows), float(self.cost.target(logits, labels, **self.cost.options))
