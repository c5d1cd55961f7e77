"""The ResNets of the CIFAR benchmarks (He et al. 2016), such as resnet8x4 and resnet32x4."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.errors import UserError


class ResNet(nn.Module):
    """A stem and three stages of (depth − 2) / 6 blocks. `widths` gives the channels of all four."""

    accepts = ("image",)

    def __init__(
        self, shape: Sequence[int], classes: int, depth: int = 8, widths: Sequence[int] = (32, 64, 128, 256)
    ) -> None:
        super().__init__()
        if depth < 8 or depth % 6 != 2:
            raise UserError(f"A ResNet's depth must be 6n + 2 (8, 14, 20, 32, 56, 110), not {depth}.")
        if len(widths) != 4 or min(widths) < 1:
            raise UserError(f"A ResNet needs 4 widths from 1, for its stem and three stages, not {list(widths)}.")
        if max(shape[1:]) <= 4:
            raise UserError(f"A ResNet needs images larger than 4×4 pixels, not {shape[1]}×{shape[2]}. Use an mlp.")
        blocks = (depth - 2) // 6
        self.stem = nn.Sequential(convolution(shape[0], widths[0], 3), nn.ReLU(inplace=True))
        self.stages = nn.Sequential()
        for before, width, stride in zip(widths[:-1], widths[1:], (1, 2, 2), strict=True):
            rest = (Block(width, width, 1) for _ in range(blocks - 1))
            self.stages.append(nn.Sequential(Block(before, width, stride), *rest))
        self.head = nn.Linear(widths[-1], classes)
        stages = [f"stages.{stage}" for stage in range(3)]
        self.layers = {
            "pooled": ["head:input"],
            "hint": stages[1:2],
            "last": stages[2:],
            "stages": stages,
            "preact": [*(f"{stage}.{blocks - 1}.relu:input" for stage in stages), "head:input"],
        }

    def forward(self, images: Tensor) -> Tensor:
        # Every layer follows the input's layout, and convolutions are faster with channels last.
        maps = self.stages(self.stem(images.to(memory_format=torch.channels_last)))
        return self.head(maps.mean((2, 3)))


class Block(nn.Module):
    def __init__(self, before: int, width: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            convolution(before, width, 3, stride), nn.ReLU(inplace=True), convolution(width, width, 3)
        )
        self.shortcut = nn.Identity() if (before, stride) == (width, 1) else convolution(before, width, 1, stride)
        self.relu = nn.ReLU()  # not in place: ReviewKD reads its input

    def forward(self, maps: Tensor) -> Tensor:
        return self.relu(self.residual(maps) + self.shortcut(maps))


class Pointwise(nn.Conv2d):
    """A 1×1 convolution that takes its stride by slicing.

    Given the stride, channels last and few channels, oneDNN writes outside its buffer when it computes the weights'
    gradient (github.com/uxlfoundation/oneDNN/issues/6035).
    """

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps[:, :, :: self.stride[0], :: self.stride[1]], self.weight, self.bias)


def convolution(before: int, width: int, kernel: int, stride: int = 1) -> nn.Module:
    kind = Pointwise if kernel == 1 else nn.Conv2d
    layer = kind(before, width, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(layer, nn.BatchNorm2d(width))
