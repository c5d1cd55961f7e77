"""Images as a model's inputs: kept as bytes, in memory or on disk, and normalised batch by batch."""

import copy
import hashlib
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from distill.data.array_files import finite_pieces, read_array, slices
from distill.data.dataset import Inputs, Tensors, hashes_of, tensor_digest
from distill.data.images.files import is_image, read_image, read_images, visible_files
from distill.errors import UserError

MOST_RESIDENT_BYTES = 2**31  # more pixels than this stay on disk
MOST_THREADS = 8


def image_form(shape: Sequence[int], mean: Sequence[float], std: Sequence[float]) -> dict[str, Any]:
    """A model reads (pixel / 255 − mean) / std, by channel."""
    return {"kind": "image", "shape": list(shape), "mean": list(mean), "std": list(std)}


def moments(form: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """A form's mean and std, shaped to broadcast over images."""
    return torch.tensor(form["mean"]).view(-1, 1, 1), torch.tensor(form["std"]).view(-1, 1, 1)


class Pixels(Inputs):
    """Inputs that are stored as uint8."""

    def __init__(self, form: dict[str, Any]) -> None:
        self.form = form
        mean, std = moments(form)
        self.scale, self.offset = 1 / (255 * std), -mean / std

    def normalized(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.scale.device, non_blocking=True).float().mul_(self.scale).add_(self.offset)

    def digest_with_form(self, content: str) -> str:
        return hashlib.sha256(f"{content}{self.form}".encode()).hexdigest()

    def to(self, device: torch.device) -> Self:
        moved = copy.copy(self)
        vars(moved).update({name: value.to(device) for name, value in vars(self).items() if torch.is_tensor(value)})
        return moved


class Images(Pixels):
    """Held in the device's memory, as (examples, channels, height, width)."""

    def __init__(self, pixels: Tensor, form: dict[str, Any]) -> None:
        super().__init__(form)
        self.pixels = pixels.contiguous()

    @cached_property
    def digest(self) -> str:
        return self.digest_with_form(tensor_digest(self.pixels))

    def __len__(self) -> int:
        return len(self.pixels)

    def hashes(self) -> np.ndarray:
        return hashes_of(image.tobytes() for image in self.pixels.cpu().numpy())

    def take(self, rows: Tensor) -> Tensor:
        return self.normalized(self.pixels.index_select(0, rows.to(self.pixels.device, non_blocking=True)))


class StreamedImages(Pixels):
    """Decoded from their files whenever they are needed."""

    def __init__(self, paths: Sequence[Path], form: dict[str, Any], hashes: np.ndarray) -> None:
        super().__init__(form)
        self.paths, self.image_hashes = paths, hashes

    @cached_property
    def digest(self) -> str:
        return self.digest_with_form(self.image_hashes.tobytes().hex())

    def hashes(self) -> np.ndarray:
        return self.image_hashes

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, rows: Tensor) -> Tensor:
        return self.normalized(self._read(rows))

    def batches(self, plan: Iterable[Tensor]) -> Iterator[Tensor]:
        """Threads read ahead. Worker processes would die at a signal to the job, before it has saved."""
        threads = min(MOST_THREADS, torch.get_num_threads())
        ahead: deque[Future[Tensor]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for rows in plan:
                ahead.append(pool.submit(self._read, rows))
                if len(ahead) > threads:
                    yield self.normalized(ahead.popleft().result())
            while ahead:
                yield self.normalized(ahead.popleft().result())

    def _read(self, rows: Tensor) -> Tensor:
        return torch.stack([read_image(self.paths[row], self.form["shape"]) for row in rows.tolist()])


def fits_in_memory(count: int, shape: Sequence[int]) -> bool:
    return count * math.prod(shape) <= MOST_RESIDENT_BYTES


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
