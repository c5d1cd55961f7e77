"""Finding image files and turning them into pixels."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from distill.errors import UserError

# Pillow cannot read HEIC. It is listed so that such photos are named in an error, not passed over.
SUFFIXES = {f".{name}" for name in "avif bmp gif heic jfif jpeg jpg pgm png ppm tif tiff webp".split()}  # noqa: SIM905
FORMATS = {"AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def visible_files(folder: Path) -> list[Path]:
    """Every file below `folder`, sorted, less what systems and tools hide there. Links are followed."""

    def visible(name: str) -> bool:
        return not name.startswith(".") and name not in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")

    def fail(error: OSError) -> None:
        raise error

    found, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = sorted(name for name in folders if visible(name) and Path(parent, name).resolve() not in seen)
        found += [Path(parent, name) for name in names if visible(name)]
    return sorted(found)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    Image.init()
    try:
        with Image.open(path, formats=sorted(FORMATS & set(Image.OPEN))) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "damaged, or in an unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise UserError(f"{path} cannot be read as an image ({cause}). Convert or remove it.") from error


def read_image(path: Path, shape: Sequence[int]) -> Tensor:
    with opened(path) as image:
        image.draft(None, (2 * max(shape[1:]),) * 2)  # a large JPEG decodes much faster at a fraction of its size
        return fitted(ImageOps.exif_transpose(image), shape)


def read_images(paths: Sequence[Path], shape: Sequence[int]) -> Iterator[Tensor]:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for start in range(0, len(paths), 256):
            yield from pool.map(partial(read_image, shape=shape), paths[start : start + 256])


def fitted(image: Image.Image, shape: Sequence[int]) -> Tensor:
    """The image as a viewer shows it, scaled to cover `shape` and cropped to it: uint8 (channels, height, width)."""
    channels, height, width = shape
    if image.mode == "F":
        raise ValueError("floating-point pixels have no known range")
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = ImageOps.fit(image.convert("L" if channels == 1 else "RGB"), (width, height))
    return torch.from_numpy(np.array(image)).view(height, width, channels).permute(2, 0, 1).contiguous()
