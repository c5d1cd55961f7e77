"""The embedded 5,000 digits. Their credit is in digits.md."""

import lzma
from functools import cache
from importlib.resources import files

import numpy as np
import torch

from distill.data.dataset import Dataset, Tensors
from distill.data.views import affine
from distill.errors import UserError
from distill.seeding import permutation

COUNT, SOURCE_SIDE, SIDE = 5000, 28, 20
FORM = {"kind": "vector", "shape": [SIDE * SIDE], "image_shape": [1, SIDE, SIDE]}


@cache
def load(test: int = 1000) -> Dataset:
    if not 0 < test < COUNT:
        raise UserError(f"dataset.test={test} must be from 1 to {COUNT - 1}: there are {COUNT} digits.")
    pixels = np.frombuffer(lzma.decompress(files(__package__).joinpath("digits.xz").read_bytes()), np.uint8)
    shrink = _bicubic(SOURCE_SIDE, SIDE)
    images = shrink @ (pixels.reshape(COUNT, SOURCE_SIDE, SOURCE_SIDE) / 255) @ shrink.T
    columns_first = images.transpose(0, 2, 1).reshape(COUNT, -1)
    return Dataset(
        name="digits",
        inputs=Tensors(torch.from_numpy(columns_first).float(), FORM),
        labels=torch.arange(10).repeat_interleave(COUNT // 10),
        classes=[str(digit) for digit in range(10)],
        test_rows=permutation(COUNT, "digits")[:test].sort().values,
        few_labels_view=affine,
    )


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix of an antialiased bicubic resize that repeats the edge pixels, as MATLAB's imresize does."""
    scale = new / old
    centres = (np.arange(new) + 0.5) / scale - 0.5
    places = np.arange(-old, 2 * old)
    distance = np.abs(centres[:, None] - places) * scale
    near = 1.5 * distance**3 - 2.5 * distance**2 + 1
    far = -0.5 * distance**3 + 2.5 * distance**2 - 4 * distance + 2
    weights = np.select([distance <= 1, distance <= 2], [near, far])
    return weights / weights.sum(1, keepdims=True) @ np.eye(old)[places.clip(0, old - 1)]
