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

from distill.data.dataset import Inputs, hashes_of, tensor_digest
from distill.data.images.files import read_image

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
