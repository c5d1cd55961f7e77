"""Losses that compare each example's hidden features."""

import warnings
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.errors import UserError
from distill.losses.common import alike, as_map, paired_shapes, precise, projection, same_size, unit


def fitnet(student: Tensor, teacher: Tensor) -> Tensor:
    """Mean squared difference of two features of equal shape (Romero et al. 2015)."""
    return F.mse_loss(*alike(student, teacher))


def attention(student: Tensor, teacher: Tensor) -> Tensor:
    """Compares where two (batch, channels, height, width) maps are active (Zagoruyko and Komodakis 2017)."""
    if student.ndim != 4 or teacher.ndim != 4:
        raise UserError(
            f"attention needs image maps (batch, channels, height, width), but the student gives "
            f"{tuple(student.shape)} and the teacher {tuple(teacher.shape)}."
        )
    maps = same_size(precise(student), precise(teacher))
    if maps[0].shape[2:] == (1, 1):
        warnings.warn("attention learns nothing from a map of one pixel. Choose earlier layers.", stacklevel=2)
    return fitnet(*(unit(each.square().mean(1).flatten(1)) for each in maps))


class FitNet(nn.Module):
    """`fitnet` summed over layers, after a learned adapter wherever the student's shape is not the teacher's."""

    def __init__(self, student_shapes: Sequence[Sequence[int]], teacher_shapes: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.adapters = nn.ModuleList(
            adapter(student, teacher) for student, teacher in paired_shapes("fitnet", student_shapes, teacher_shapes)
        )

    def forward(self, student: list[Tensor], teacher: list[Tensor]) -> Tensor:
        terms = []
        for adapt, own, target in zip(self.adapters, student, teacher, strict=True):
            own, target = same_size(as_map(precise(own)), as_map(precise(target)))
            terms.append(fitnet(adapt(own), target))
        return torch.stack(terms).sum()


def adapter(student: Sequence[int], teacher: Sequence[int]) -> nn.Module:
    if tuple(student) == tuple(teacher):
        return nn.Identity()
    if len(student) == len(teacher) == 3:
        return projection(student[0], teacher[0])
    return VectorAdapter(student[0], teacher[0])


class VectorAdapter(nn.Linear):
    """A linear layer on maps of one pixel, where it is quicker than a convolution."""

    def forward(self, maps: Tensor) -> Tensor:
        return as_map(super().forward(maps.flatten(1)))
