"""Views: seeded random changes of a batch, made on its device.

Each takes the batch and `noise`, which has NOISE_WIDTH uniform numbers for each example and is its only randomness.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from distill.data.dataset import ModelInput
from distill.errors import UserError
from distill.seeding import uniform

NOISE_WIDTH = 8


def by_example[View: Callable[..., Any]](view: View) -> View:
    """Mark a view that treats each example alone, so that one call can serve the batches of several seeds."""
    view.by_example = True  # type: ignore[attr-defined]
    return view


def none(batch: ModelInput) -> ModelInput:
    """The clean view."""
    return batch


@by_example
def words(tokens: Tensor, noise: Tensor, drop: float = 0.3, form: dict[str, Any] | None = None) -> Tensor:
    """Drop each token with the probability `drop`, and close the gaps. A text keeps at least one token."""
    if not isinstance(tokens, Tensor) or tokens.is_floating_point() or tokens.ndim != 2:
        raise UserError("view=words is for texts.")
    if not 0 <= drop < 1:
        raise UserError(f"view.drop={drop} must be from 0 to below 1.")
    draws = uniform((noise[:, 0] * 2**24).long() << 24 | (noise[:, 1] * 2**24).long(), tokens.shape[1])
    draws = draws.masked_fill(tokens == 0, -1)
    kept = draws >= draws.amax(1, keepdim=True).clamp(0, drop)
    if form and "separator" in form:
        kept |= tokens == form["separator"]
    places = kept.cumsum(1) * kept  # Dropped tokens land in an extra first column.
    return tokens.new_zeros(len(tokens), tokens.shape[1] + 1).scatter_(1, places, tokens)[:, 1:].contiguous()


@by_example
def affine(
    batch: Tensor,
    noise: Tensor,
    form: dict[str, Any],
    turn: float = 0.25,
    zoom: float = 0.15,
    shear: float = 0.2,
    shift: float = 0.15,
    bend: float = 0.0,
) -> Tensor:
    """Turn (in radians), zoom, shear, shift and bend (in half widths) each image, by up to these amounts."""
    images = _as_images(batch, form, "affine")
    angle, scale, slant, right, down, across, along, taper = (2 * noise - 1).unbind(1)
    cosine, sine = (1 + zoom * scale) * (turn * angle).cos(), (1 + zoom * scale) * (turn * angle).sin()
    height, width = images.shape[2:]
    ys, xs = ((torch.arange(size, device=noise.device) * 2 + 1) / size - 1 for size in (height, width))
    x, y, zero = xs.repeat(height), ys.repeat_interleave(width), torch.zeros_like(angle)
    # A pixel's source is a sum of these terms. The squares have a mean of 0, so that bending shifts nothing.
    terms = torch.stack([x, y, torch.ones_like(x), x * x - 1 / 3, y * y - 1 / 3, x * y])
    to_x = cosine, shear * slant - sine, shift * right, zero, bend * across, zero
    to_y = sine, cosine, shift * down, bend * along, zero, bend * taper
    # One product for all images is several times quicker than `affine_grid`.
    grid = (torch.stack([*to_x, *to_y], 1).view(-1, 6) @ terms).view(-1, 2, height, width).permute(0, 2, 3, 1)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False).view(batch.shape)


@by_example
def crop_flip(batch: Tensor, noise: Tensor, form: dict[str, Any], flip: bool = True) -> Tensor:
    """Move each image by up to an eighth of its size, and mirror half of them. The gap gets the mean colour, 0."""
    images = _as_images(batch, form, "crop_flip")
    height, width = images.shape[2:]
    margin = max(1, min(height, width) // 8)
    top, left, coin = noise[:, :3, None, None, None].unbind(1)
    top, left = ((share * (2 * margin + 1)).long().clamp_max(2 * margin) for share in (top, left))
    rows = top + torch.arange(height, device=images.device).unsqueeze(1)
    columns = left + torch.arange(width, device=images.device)
    if flip:
        columns = torch.where(coin < 0.5, columns.flip(-1), columns)
    moved = F.pad(images, (margin,) * 4).gather(-2, rows.expand(*images.shape[:-1], width + 2 * margin))
    return moved.gather(-1, columns.expand_as(images)).view(batch.shape)


@by_example
def crop(batch: Tensor, noise: Tensor, form: dict[str, Any]) -> Tensor:
    """For images whose mirror image means something else, such as digits."""
    return crop_flip(batch, noise, form, flip=False)


def _as_images(batch: Tensor, form: dict[str, Any], view: str) -> Tensor:
    if form["kind"] != "image" and "image_shape" not in form:
        raise UserError(f"view={view} is for images, and these inputs are {form['kind']}s.")
    return batch.view(-1, *form["image_shape"]) if "image_shape" in form else batch
