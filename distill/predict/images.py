"""New images, from files or an array, in the form that a saved model reads."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from distill.data.array_files import finite_pieces, read_array, slices
from distill.data.dataset import Inputs, Tensors
from distill.data.images.files import is_image, read_images, visible_files
from distill.data.images.pixels import Images
from distill.errors import UserError


def image_pieces(path: Path, form: dict[str, Any]) -> Iterator[tuple[Inputs, list[str]]]:
    """New images in a model's form, with their files' names. `path` is a folder, one image or a .npy array."""
    if path.suffix.lower() == ".npy":
        yield from ((inputs, []) for inputs in array_images(path, form))
        return
    if "mean" not in form:
        raise UserError("This model learned from arrays, not image files. Give it a .npy file of the same scale.")
    folder = path if path.is_dir() else path.parent
    paths = list(filter(is_image, visible_files(path))) if path.is_dir() else [path]
    if not paths:
        raise UserError(f"{path} holds no images.")
    for rows in slices(len(paths), form["shape"]):
        pixels = torch.stack(list(read_images(paths[rows], form["shape"])))
        yield Images(pixels, form), [each.relative_to(folder).as_posix() for each in paths[rows]]


def array_images(path: Path, form: dict[str, Any]) -> Iterator[Inputs]:
    array = channels_first(read_array(path), form["shape"], path)
    fractions = array.dtype.kind in "bf" and array.max() <= 1
    for values in finite_pieces(array, path):
        if "mean" not in form:
            yield Tensors(torch.from_numpy(values), form)
            continue
        if fractions:
            values = (values * 255).round()
        if values.min() < 0 or values.max() > 255 or (values % 1).any():
            raise UserError(f"{path} must hold raw pixels: whole numbers from 0 to 255, or floats from 0 to 1.")
        yield Images(torch.from_numpy(values.astype(np.uint8)), form)


def channels_first(array: np.ndarray, shape: Sequence[int], path: Path) -> np.ndarray:
    """One image or many, with channels first, last or (if there is just one) left out."""
    channels, height, width = shape
    grey = [(height, width), (height * width,)] if channels == 1 else []
    for example in array.shape[1:], array.shape:
        if example in [(channels, height, width), *grey]:
            return array.reshape(-1, *shape)
        if example == (height, width, channels):
            return array.reshape(-1, *example).transpose(0, 3, 1, 2)
    raise UserError(f"{path} has shape {array.shape}, but the model reads (examples, {channels}, {height}, {width}).")
