"""Any of timm's image models, by name."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from distill.data.dataset import Dataset
from distill.errors import UserError, require
from distill.models.pretrained.hub import first_line, limit_timeout
from distill.models.renormalize import Renormalize


class Timm(nn.Module):
    """The head is always new. `size` rescales the images first, and is by default the one that the weights expect."""

    accepts = ("image",)

    def __init__(
        self, shape: Sequence[int], classes: int, name: str, pretrained: bool = True, size: int | None = None
    ) -> None:
        super().__init__()
        require(shape[0] in (1, 3), f"{name} reads grey or RGB images, not {shape[0]} channels.")
        self.name, self.classes, self.pretrained = name.removeprefix("timm/"), classes, pretrained
        self.renormalize, self.network = Renormalize(3), self._create(pretrained=False)
        usual = self.network.pretrained_cfg["input_size"][-1]
        fixed = self.network.pretrained_cfg.get("fixed_input_size", False)
        require(not fixed or size in (None, usual), f"{name} reads images of {usual} pixels a side only, not {size}.")
        self.size = size or (usual if pretrained or fixed else None)

    def prepare(self, data: Dataset) -> None:
        if self.pretrained:
            self.network = self._create(pretrained=True)
            self.renormalize.fit(data.inputs.form, self.network.pretrained_cfg)

    def forward(self, images: Tensor) -> Tensor:
        images = self.renormalize(images)
        return self.network(F.interpolate(images, (self.size, self.size), mode="bilinear") if self.size else images)

    def _create(self, pretrained: bool) -> Any:
        try:
            import timm
        except ImportError as error:
            raise UserError("timm's models need the timm extra: pip install 'distill[timm]'.") from error
        limit_timeout()
        try:
            return timm.create_model(self.name, pretrained=pretrained, num_classes=self.classes)
        except Exception as error:  # timm and the Hub's client each raise their own kinds.
            raise UserError(f"timm cannot load {self.name}: {first_line(error)}") from error
