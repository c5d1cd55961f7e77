"""Any of torchvision's classifiers, by name."""

import difflib
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision import models

from distill.data.dataset import Dataset
from distill.errors import UserError
from distill.models.renormalize import Renormalize

FIXED_SIZE = ("vit", "maxvit")
TRANSFORMERS = (*FIXED_SIZE, "swin")


class Torchvision(nn.Module):
    """`weights` names pretrained ones, such as DEFAULT; the head is always new. `size` rescales the images first."""

    accepts = ("image",)

    def __init__(
        self, shape: Sequence[int], classes: int, name: str, weights: str | None = None, size: int | None = None
    ) -> None:
        super().__init__()
        published = published_weights(name, weights or "DEFAULT")
        self.pretrained = published if weights else None
        if shape[0] not in (1, 3):
            raise UserError(f"{name} reads grey or RGB images, not {shape[0]} channels.")
        smallest = max(published.meta["min_size"])
        if size is not None and size < smallest:
            raise UserError(f"{name} needs a size of at least {smallest}, not {size}.")
        if name.startswith(FIXED_SIZE):
            size = smallest = smallest if weights else 224
        self.size = size or (smallest if min(shape[1:]) < smallest else None)

        options: dict[str, Any] = {"image_size": size} if name.startswith("vit") else {}
        if name in ("googlenet", "inception_v3"):
            options = {"aux_logits": False, "init_weights": True, "transform_input": bool(weights)}
        self.renormalize = Renormalize(3)
        self.network = models.get_model(name, num_classes=classes, **options)
        *_, self.head_path = (path for path, part in self.named_modules() if isinstance(part, nn.Linear | nn.Conv2d))
        pooled = [f"{self.head_path}:input"]
        self.layers = {"pooled": pooled, "hint": pooled, "last": pooled}
        if not name.startswith(TRANSFORMERS) and (stages := self.find_stages(shape)[-3:]):
            hint = [stages[len(stages) // 2]]
            self.layers |= {"hint": hint, "last": stages[-1:], "stages": stages, "preact": stages + pooled}

    def prepare(self, data: Dataset) -> None:
        if self.pretrained is None:
            return
        try:
            state = self.pretrained.get_state_dict(progress=False, check_hash=True, weights_only=True)
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"{self.pretrained.url} cannot be fetched ({error}). Put it in {torch.hub.get_dir()}/checkpoints."
            ) from error
        head = self.head_path.removeprefix("network.") + "."
        # DenseNet's published files spell "norm1" as "norm.1", and so on.
        if isinstance(self.network, models.DenseNet):
            state = {key.replace(".1.", "1.").replace(".2.", "2."): value for key, value in state.items()}
        for key in [key for key in state if key.startswith(head)]:
            del state[key]
        missing = self.network.load_state_dict(state, strict=False).missing_keys
        if lost := [key for key in missing if not key.startswith(head)]:
            raise UserError(f"{self.pretrained.url} has no weights for {lost[0]}.")
        recipe = self.pretrained.transforms()
        self.renormalize.fit(data.inputs.form, {"mean": recipe.mean, "std": recipe.std})

    def forward(self, images: Tensor) -> Tensor:
        images = self.renormalize(images)
        if self.size:
            images = F.interpolate(images, (self.size, self.size), mode="bilinear")
        if self.training:
            for part in self.network.modules():
                if isinstance(part, nn.BatchNorm2d):
                    part.training = len(images) > 1  # a lone image that shrinks to one pixel has no statistics
        return self.network(images)

    @torch.no_grad()
    def find_stages(self, shape: Sequence[int]) -> list[str]:
        """The last block at each resolution above one pixel, found by passing an image through."""
        blocks: dict[nn.Module, str] = {}
        for name, child in self.network.named_children():
            if name in ("features", "trunk_output", "layers"):
                blocks |= {block: f"network.{name}.{inner}" for inner, block in child.named_children()}
            elif not isinstance(child, nn.AdaptiveAvgPool2d):
                blocks[child] = f"network.{name}"
        by_size = {}

        def record(block: nn.Module, _: Any, output: Tensor) -> None:
            if output.ndim == 4 and output.shape[2:] != (1, 1):
                by_size[output.shape[2:]] = blocks[block]

        hooks = [block.register_forward_hook(record) for block in blocks]
        self.eval()(torch.zeros(1, *shape))
        self.train()
        for hook in hooks:
            hook.remove()
        return list(by_size.values())


def published_weights(name: str, weights: str) -> Any:
    names = models.list_models(models)
    if name not in names:
        close = difflib.get_close_matches(name, names) or ["resnet18", "mobilenet_v3_small"]
        raise UserError(f"torchvision has no classifier {name!r}. Try {', '.join(close)}.")
    choices = models.get_model_weights(name).__members__
    if weights.upper() not in choices:
        raise UserError(f"{name} has no weights {weights!r}; it has {', '.join(choices)}.")
    return choices[weights.upper()]
