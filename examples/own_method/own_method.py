"""A model, a loss, a data set and a strategy, none of which distill knows. conf/ names them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import distill


class Gated(nn.Module):
    def __init__(self, shape: list[int], classes: int, hidden: int = 16) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(shape[0], 2 * hidden), nn.GLU())
        self.head = nn.Linear(hidden, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.body(inputs))


def margins(student: Tensor, teacher: Tensor, beta: float = 1.0) -> Tensor:
    """Copy how far each class lies below the teacher's first choice."""
    top = teacher.argmax(1, keepdim=True)
    return F.smooth_l1_loss(student - student.gather(1, top), teacher - teacher.gather(1, top), beta=beta)


def spirals(examples: int = 900, arms: int = 3) -> distill.Dataset:
    generator = torch.Generator().manual_seed(0)
    labels, radius = torch.arange(examples) % arms, 3 * torch.rand(examples, generator=generator)
    angle = 2 * torch.pi * labels / arms + 1.5 * radius + 0.3 * torch.randn(examples, generator=generator)
    points = torch.stack([radius * angle.cos(), radius * angle.sin()], 1)
    return distill.from_tensors(points, labels, test=0.3, name="spirals")


def teacher_first(setup: distill.Setup) -> list[distill.Lesson]:
    """The student learns from its teacher, and then from the labels alone."""
    student, teacher = setup.student, setup.teacher
    return [*setup.on_labels(teacher), *setup.teaching(teacher, student), *setup.on_labels(student)]
