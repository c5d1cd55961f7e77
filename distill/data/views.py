"""Random views of a batch of images, made on its device."""

import torch
import torch.nn.functional as F
from torch import Tensor


def shift_and_flip(images: Tensor, noise: Tensor, flip: bool = True) -> Tensor:
    """Move each image by up to an eighth of its size (4 pixels of CIFAR's 32), and mirror half of them.

    What moves into view is 0, the mean colour. Axes count from the end, so that a stack of seeds can lead.
    """
    height, width = images.shape[-2:]
    margin = max(1, min(height, width) // 8)
    noise = noise.to(images.device, non_blocking=True)[..., None, None, None]
    top, left, coin = noise.unbind(-4)[:3]
    top, left = ((share * (2 * margin + 1)).long().clamp_max(2 * margin) for share in (top, left))
    rows = top + torch.arange(height, device=images.device).unsqueeze(1)
    columns = left + torch.arange(width, device=images.device)
    if flip:
        columns = torch.where(coin < 0.5, columns.flip(-1), columns)
    padded = F.pad(images, (margin,) * 4)
    return padded.gather(-2, rows.expand(*images.shape[:-1], width + 2 * margin)).gather(-1, columns.expand_as(images))


def shift(images: Tensor, noise: Tensor) -> Tensor:
    """For images whose mirror image means something else, such as digits."""
    return shift_and_flip(images, noise, flip=False)
