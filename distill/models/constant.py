"""The model that ignores its input, which any other should beat."""

import torch
from torch import Tensor, nn

from distill.data.dataset import Inputs, ModelInput, tensors_of
from distill.tasks.task import task_named


class Constant(nn.Module):
    outputs: Tensor

    def __init__(self, classes: int, task: str = "classification") -> None:
        super().__init__()
        self.task = task_named(task)
        self.register_buffer("outputs", torch.zeros(classes))

    def fit_to_labels(self, inputs: Inputs, rows: Tensor, labels: Tensor, unlabeled: Tensor) -> None:
        self.outputs.copy_(self.task.constant(labels, len(self.outputs)))

    def forward(self, batch: ModelInput) -> Tensor:
        return self.outputs.expand(tensors_of(batch)[0].shape[0], -1)
