"""A user's .npy file, read a piece at a time."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from distill.errors import UserError

VALUES_AT_ONCE = 2**22


def read_array(path: Path) -> np.ndarray:
    """Mapped from the file, and read-only."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise UserError(f"{path} is not a .npy array of numbers.") from error
    if array.dtype.kind not in "buif" or not array.size:
        raise UserError(f"{path} is not a .npy array of numbers.")
    return np.asarray(array)


def slices(count: int, shape: Sequence[int]) -> Iterator[slice]:
    """`count` examples of this shape, a few megabytes at a time."""
    step = max(1, VALUES_AT_ONCE // math.prod(shape))
    return (slice(start, start + step) for start in range(0, count, step))


def finite_pieces(examples: np.ndarray, path: Path) -> Iterator[np.ndarray]:
    """Copies in float32."""
    for rows in slices(len(examples), examples.shape[1:]):
        values = examples[rows].astype(np.float32, order="C")
        if not np.isfinite(values).all():
            row = rows.start + np.argwhere(~np.isfinite(values))[0, 0] + 1
            raise UserError(f"{path}, row {row} has a missing or infinite value.")
        yield values
