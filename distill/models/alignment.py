"""How the two texts of a pair relate, from each word's best match in the other text."""

import torch
import torch.nn.functional as F
from torch import Tensor

LEVELS = 6  # The best matches' cosines are counted at so many levels from 0 to 1.
GAIN = 4.0  # It makes the few counts weigh as much as the many other features.


def alignment_sizes(width: int) -> tuple[int, int]:
    """The widths of the two results of `align`."""
    return 3 * width, 2 * LEVELS


def align(vectors: Tensor, sides: Tensor) -> tuple[Tensor, Tensor]:
    """What each text says that the other does not, and how much of each text is matched how well.

    `vectors` is (pairs, length, width), and `sides` is (pairs, 2, length), with a 1 for the words of each text.
    """
    lengths = vectors.square().sum(2).clamp(min=1e-12).sqrt()
    unit = vectors / lengths[:, :, None]
    across = sides.transpose(1, 2) @ sides.flip(1)
    best = (unit @ unit.transpose(1, 2) * across).amax(2)
    p, q = ((sides * (1 - best)[:, None]) @ vectors).unbind(1)
    levels = F.relu(1 - (best[:, :, None] * (LEVELS - 1) - torch.arange(LEVELS, device=best.device)).abs())
    counts = F.normalize(sides * lengths[:, None], p=1, dim=2) @ levels
    return torch.cat([p + q, (p - q).abs(), p * q], 1), GAIN * counts.flatten(1)
