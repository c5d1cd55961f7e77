"""Knowledge review (Chen et al. 2021): each teacher stage teaches the student's same stage and all deeper ones."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.losses.common import as_map, paired_shapes, precise, projection, same_size
from distill.losses.features import fitnet

MAX_CHANNELS = 512


class ReviewKD(nn.Module):
    """Layers are listed from shallow to deep. A vector counts as a map of one pixel."""

    def __init__(self, student_shapes: Sequence[Sequence[int]], teacher_shapes: Sequence[Sequence[int]]) -> None:
        super().__init__()
        pairs = paired_shapes("reviewkd", student_shapes, teacher_shapes)
        channels = min(MAX_CHANNELS, student_shapes[-1][0])
        self.stages = nn.ModuleList(
            Fusion(student, channels, teacher[0], deepest=depth == 0)
            for depth, (student, teacher) in enumerate(reversed(pairs))
        )

    def forward(self, student: list[Tensor], teacher: list[Tensor]) -> Tensor:
        terms, fused = [], None
        for stage, own, target in zip(self.stages, reversed(student), reversed(teacher), strict=True):
            fused, output = stage(as_map(precise(own)), fused)
            terms.append(pyramid_mse(*same_size(precise(output), as_map(precise(target)))))
        return torch.stack(terms).sum()


class Fusion(nn.Module):
    """Blends one student stage with the deeper ones under two gates, and maps the blend to the teacher's width."""

    def __init__(self, shape: Sequence[int], channels: int, teacher_channels: int, deepest: bool) -> None:
        super().__init__()
        self.narrow = projection(shape[0], channels)
        self.gates = None if deepest else nn.Conv2d(2 * channels, 2, 1)
        # On one pixel, a 3×3 kernel would only ever use its centre.
        self.widen = projection(channels, teacher_channels, kernel=3 if max(shape[1:], default=1) > 1 else 1)

    def forward(self, maps: Tensor, deeper: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.narrow(maps)
        if self.gates is not None:
            deeper = F.interpolate(deeper, maps.shape[2:], mode="nearest")
            gates = self.gates(torch.cat([maps, deeper], 1)).sigmoid()
            maps = maps * gates[:, :1] + deeper * gates[:, 1:]
        return maps, self.widen(maps)


def pyramid_mse(student: Tensor, teacher: Tensor) -> Tensor:
    """A mean of squared errors at full size and pooled to 4×4, 2×2 and 1×1, each weighing half the one before."""
    loss, weight, total = fitnet(student, teacher), 1.0, 1.0
    for size in (4, 2, 1):
        if size < student.shape[2]:
            weight /= 2
            total += weight
            loss = loss + weight * F.adaptive_avg_pool2d(student - teacher, size).square().mean()
    return loss / total
