"""For a model that learned on images normalised with other constants than the data set's."""

from typing import Any

import torch
from torch import Tensor, nn

from distill.data.images.pixels import moments


class Renormalize(nn.Module):
    """Changes nothing until `fit`, except that grey images get `channels` channels."""

    scale: Tensor
    offset: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(channels, 1, 1))
        self.register_buffer("offset", torch.zeros(channels, 1, 1))

    def fit(self, given: dict[str, Any], wanted: dict[str, Any]) -> None:
        """A form without constants is a user's own tensors, which are taken to be ready."""
        if "mean" in given and "mean" in wanted:
            (given_mean, given_std), (mean, std) = moments(given), moments(wanted)
            self.scale.copy_(given_std / std)
            self.offset.copy_((given_mean - mean) / std)

    def forward(self, images: Tensor) -> Tensor:
        return images * self.scale + self.offset
