"""What the losses share. Nothing here reads a value back from the device."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.errors import UserError

TINY = 1e-12  # a vector shorter than this has no direction


def stackable[Loss: Callable[..., object]](function: Loss) -> Loss:
    """Mark a loss that also takes (seeds, batch, classes) and then returns one value per seed."""
    function.stackable = True  # type: ignore[attr-defined]
    return function


def serves[Loss: Callable[..., object]](*tasks: str) -> Callable[[Loss], Loss]:
    """Mark a loss that has a meaning for these tasks only."""

    def mark(function: Loss) -> Loss:
        function.tasks = tasks  # type: ignore[attr-defined]
        return function

    return mark


def precise(values: Tensor) -> Tensor:
    """Half precision as float32; float32 and float64 as they are."""
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


def no_autocast(values: Tensor) -> torch.autocast:
    """Keeps a matrix product from being rounded back to half precision."""
    return torch.autocast(values.device.type, enabled=False)


def alike(student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
    """Both at full precision. Shapes that would broadcast are refused."""
    if student.shape != teacher.shape:
        raise UserError(
            f"This loss needs equal shapes, but the student gives {tuple(student.shape)} "
            f"and the teacher {tuple(teacher.shape)}."
        )
    student = precise(student)
    return student, teacher if teacher.dtype == student.dtype else teacher.to(student.dtype)


def unit(vectors: Tensor) -> Tensor:
    """Length 1 along the last axis. A zero vector stays zero and gets no gradient."""
    length = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
    return vectors * ((length > TINY) / length.clamp_min(TINY))


def check_positive(**options: float) -> None:
    for name, value in options.items():
        if not value > 0:
            raise UserError(f"The loss's {name} must be above 0, not {value}.")


def paired_shapes(
    loss: str, student_shapes: Sequence[Sequence[int]], teacher_shapes: Sequence[Sequence[int]]
) -> list[tuple[Sequence[int], Sequence[int]]]:
    """Each layer's two shapes, after checking that all are vectors or image maps."""
    if len(student_shapes) != len(teacher_shapes) or not student_shapes:
        raise UserError(
            f"{loss} pairs layers one to one, but has {len(student_shapes)} of the student's "
            f"and {len(teacher_shapes)} of the teacher's. Set loss.student_layers and loss.teacher_layers."
        )
    for shape in (*student_shapes, *teacher_shapes):
        if len(shape) not in (1, 3):
            raise UserError(
                f"{loss} needs vectors or maps (channels, height, width), but a layer gives {tuple(shape)}. "
                "Choose a pooled layer."
            )
    return list(zip(student_shapes, teacher_shapes, strict=True))


def as_map(features: Tensor) -> Tensor:
    """A vector is a map of one pixel."""
    return features[:, :, None, None] if features.ndim == 2 else features


def same_size(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Two maps averaged down to the smaller height and the smaller width."""
    if first.shape[2:] == second.shape[2:]:
        return first, second
    size = min(first.shape[2], second.shape[2]), min(first.shape[3], second.shape[3])
    return F.adaptive_avg_pool2d(first, size), F.adaptive_avg_pool2d(second, size)


class BatchNorm(nn.BatchNorm2d):
    """Uses its running statistics when a batch has just one value per channel, where torch's would raise."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.numel() > self.num_features:
            return super().forward(maps)
        return F.batch_norm(maps, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


def projection(channels_in: int, channels_out: int, kernel: int = 1) -> nn.Module:
    convolution = nn.Conv2d(channels_in, channels_out, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, BatchNorm(channels_out))
