"""MNIST and CIFAR, from their publishers' files. Rows are the training images in the files' order, then the test's."""

import gzip
import math
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from distill.data import catalog
from distill.data.dataset import Dataset
from distill.data.images.pixels import Images, image_form
from distill.data.views import affine, crop, crop_flip
from distill.errors import UserError

# The mean and std of the full training sets, by channel.
MOMENTS = {
    "mnist": ((0.1307,), (0.3081,)),
    "cifar10": ((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)),
    "cifar100": ((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)),
}
CIFAR10_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]

Part = tuple[np.ndarray, np.ndarray]  # uint8 (images, height, width, channels), and labels


def mnist(data_dir: Path, augment: bool = False) -> Dataset:
    folder = catalog.locate("mnist", data_dir) / catalog.CATALOG["mnist"].inner
    parts = [
        (
            read_idx(folder / f"{part}-images-idx3-ubyte.gz")[..., None],
            read_idx(folder / f"{part}-labels-idx1-ubyte.gz"),
        )
        for part in ("train", "t10k")
    ]
    data = assemble("mnist", parts, [str(digit) for digit in range(10)], crop if augment else None)
    return replace(data, few_labels_view=affine)


def cifar10(data_dir: Path, augment: bool = True) -> Dataset:
    """The full set, or `cifar10_subset/cifar10_subset.npz` if only that is in `data_dir`."""
    subset = data_dir / "cifar10_subset" / "cifar10_subset.npz"
    if not subset.is_file() or catalog.find("cifar10", data_dir):
        return cifar("cifar10", data_dir, augment)
    try:
        with np.load(subset, allow_pickle=False) as arrays:
            parts = [(arrays[f"{part}_x"], arrays[f"{part}_y"]) for part in ("train", "test")]
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{subset} must hold the arrays train_x, train_y, test_x and test_y: {error}") from error
    return assemble("cifar10", parts, CIFAR10_CLASSES, crop_flip if augment else None)


def cifar100(data_dir: Path, augment: bool = True) -> Dataset:
    return cifar("cifar100", data_dir, augment)


def cifar(name: str, data_dir: Path, augment: bool) -> Dataset:
    from torchvision import datasets

    # The files are pickles. torchvision opens one only if it has the published checksum.
    reader = getattr(datasets, name.upper())
    folder = catalog.locate(name, data_dir)
    try:
        sets = [reader(folder, train=train) for train in (True, False)]
    except RuntimeError as error:
        raise UserError(f"{folder} has incomplete or altered {name} files. Remove them to download anew.") from error
    parts = [(each.data, np.array(each.targets)) for each in sets]
    return assemble(name, parts, sets[0].classes, crop_flip if augment else None)


def read_idx(path: Path) -> np.ndarray:
    """An array of bytes in MNIST's format. torchvision reads these only unpacked, and the folder may be read-only."""
    try:
        content = gzip.decompress(path.read_bytes())
        axes = content[3]
        shape = np.frombuffer(content, ">u4", axes, offset=4).tolist()
        return np.frombuffer(content, np.uint8, math.prod(shape), offset=4 + 4 * axes).reshape(shape)
    except (gzip.BadGzipFile, zlib.error, EOFError, IndexError, ValueError, OverflowError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


def assemble(name: str, parts: Sequence[Part], classes: list[str], augment: Callable[..., Tensor] | None) -> Dataset:
    mean, std = MOMENTS[name]
    for images, labels in parts:
        if images.dtype != np.uint8 or images.shape[3:] != (len(mean),) or labels.shape != images.shape[:1]:
            raise UserError(f"{name} needs uint8 images (rows, height, width, {len(mean)}) with one label each.")
        if not np.isin(labels, range(len(classes))).all():
            raise UserError(f"{name} has labels outside 0 to {len(classes) - 1}.")
    pixels, targets = (torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*parts, strict=True))
    pixels = pixels.permute(0, 3, 1, 2)
    inputs = Images(pixels, image_form(pixels.shape[1:], mean, std))
    test_rows = torch.arange(len(parts[0][1]), len(targets))
    subset = len(targets) < sum(catalog.CATALOG[name].rows)
    return Dataset(name, inputs, targets.long(), classes, test_rows, subset, augment=augment)
