"""A user's own images: a folder with one sub-folder per class."""

import statistics
from pathlib import Path

import numpy as np
import torch

from distill.data.dataset import Dataset, hashes_of, tensor_digest
from distill.data.images.files import is_image, opened, read_images, visible_files
from distill.data.images.pixels import Images, StreamedImages, fits_in_memory, image_form
from distill.data.splits import hold_out_share
from distill.data.views import crop_flip
from distill.errors import UserError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LARGEST_DEFAULT_SIZE = 64
LARGEST_SIZE = 2048
TEST_SHARE = 0.2
SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


def load(
    train: Path | None = None, test: Path | None = None, size: int | None = None, augment: bool = False
) -> Dataset:
    """Rows are `train`'s images in order of path, then `test`'s. Every image is decoded here, before any training."""
    if train is None:
        raise UserError("dataset=image_folder needs dataset.train=FOLDER, with one sub-folder per class.")
    if size is not None and not 1 <= size <= LARGEST_SIZE:
        raise UserError(f"dataset.size={size} must be from 1 to {LARGEST_SIZE} pixels.")
    train, notes = Path(train).expanduser(), list[str]()
    paths, names = labelled_files(train, notes)
    classes, train_count = sorted(set(names), key=numbers_first), len(paths)
    if len(classes) < 2:
        raise UserError(f"{train} needs at least 2 sub-folders of images, one per class; it has only {classes[0]!r}.")
    shape = (3, *[size or natural_size(paths)] * 2)
    if test is not None:
        test_paths, test_names = labelled_files(Path(test).expanduser(), notes)
        if unknown := sorted(set(test_names) - set(classes)):
            raise UserError(f"{test} has the class {unknown[0]!r}, which {train} lacks.")
        paths, names = paths + test_paths, names + test_names

    resident = fits_in_memory(len(paths), shape)
    pixels, fingerprints = torch.empty(len(paths) if resident else 0, *shape, dtype=torch.uint8), []
    hashes = np.zeros(len(paths), np.int64)
    for row, image in enumerate(read_images(paths, shape)):
        fingerprints.append(tensor_digest(image))
        hashes[row] = hashes_of([image.numpy().tobytes()])[0]
        if resident:
            pixels[row] = image

    form = image_form(shape, IMAGENET_MEAN, IMAGENET_STD)
    label_of = {name: label for label, name in enumerate(classes)}
    labels = np.array([label_of[name] for name in names])
    if test is None:
        # The order follows from the pixels, so file names do not matter.
        test_rows = hold_out_share(labels, hashes, np.argsort(fingerprints), TEST_SHARE)
        if not len(test_rows):
            raise UserError(f"No class of {train} has 2 different images, so none can be held out for testing.")
        notes.append(f"No test folder was given, so a fixed {TEST_SHARE:.0%} of each class was held out.")
    else:
        kept = np.flatnonzero(~np.isin(hashes, hashes[train_count:]) | (np.arange(len(paths)) >= train_count))
        if kept[0] >= train_count:
            raise UserError(f"Every image of {train} is also in {test}. Leave dataset.test out to hold some out.")
        if len(kept) < len(paths):
            notes.append(f"{len(paths) - len(kept)} training images were left out because they are also test images.")
            paths, hashes = [paths[row] for row in kept], hashes[kept]
            pixels, labels = pixels[kept] if resident else pixels, labels[kept]
        test_rows = np.flatnonzero(kept >= train_count)
    return Dataset(
        name=train.resolve().parent.name if train.name.lower() in SPLIT_NAMES else train.resolve().name,
        inputs=Images(pixels, form) if resident else StreamedImages(paths, form, hashes),
        labels=torch.from_numpy(labels),
        classes=classes,
        test_rows=torch.from_numpy(test_rows),
        notes=notes,
        augment=crop_flip if augment else None,
    )


def numbers_first(name: str) -> tuple[bool, int, str]:
    """Numbers by value, then words."""
    return not name.isdecimal(), int(name) if name.isdecimal() else 0, name


def labelled_files(folder: Path, notes: list[str]) -> tuple[list[Path], list[str]]:
    """The images inside sub-folders, and each one's class."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    paths, strays = list[Path](), list[Path]()
    for path in visible_files(folder):
        (paths if is_image(path) and path.parent != folder else strays).append(path)
    names = [path.relative_to(folder).parts[0] for path in paths]
    if not paths:
        raise UserError(f"{folder} has no images in sub-folders. Put each class's images in a folder of its name.")
    if {name.lower() for name in names} <= SPLIT_NAMES:
        raise UserError(
            f"{folder} holds splits ({', '.join(sorted(set(names)))}), not classes. "
            "Point dataset.train and dataset.test at those folders."
        )
    if strays:
        example = strays[0].relative_to(folder)
        notes.append(f"Files in {folder.name} passed over as not images of a class: {len(strays)}, such as {example}.")
    return paths, names


def natural_size(paths: list[Path]) -> int:
    """The usual shorter side, so that small images are not blown up."""
    sides = []
    for path in paths[:: max(1, len(paths) // 100)]:
        with opened(path) as image:
            sides.append(min(image.size))
    return min(LARGEST_DEFAULT_SIZE, statistics.median_low(sides))
