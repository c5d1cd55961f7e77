"""What all kernels share: compiler options, PyTorch's threads, and recycled memory."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from numba.core.registry import cpu_target
from torch import Tensor

# No "fastmath" beyond fused multiply-adds: sums keep their order and NaN stays NaN.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True}
inline: Callable[..., Any] = partial(numba.njit, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
helper: Callable[..., Any] = partial(numba.njit, no_cpython_wrapper=True, **_OPTIONS)

# Those of the processor. Numba keeps the kernels that it compiled for other features apart.
FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
MATRIX, INTEGERS = numba.float32[:, ::1], numba.int64[::1]


def kernel(signature: Any, **options: Any) -> Callable[..., Any]:
    """Compiles at once. The result is kept on disk if Numba finds a folder that it can write to."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(signature, cache=True, **_OPTIONS, **options)(function)
        except (RuntimeError, OSError):  # no such folder, or it takes no more
            return numba.njit(signature, **_OPTIONS, **options)(function)

    return compiled


def _start_threads() -> None:
    """Prefer OpenMP, where Numba borrows PyTorch's pool: a second pool would spin against the first."""
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]
    wanted = torch.get_num_threads()
    numba.get_num_threads()  # starts the layer, which overwrites OpenMP's thread count
    if torch.get_num_threads() != wanted:
        torch.set_num_threads(wanted)


_start_threads()


def threads() -> int:
    """Give the next kernel as many threads as PyTorch has, and return their number."""
    count = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(count)
    return count


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


_spare: defaultdict[str, list[np.ndarray]] = defaultdict(list)


def scratch(purpose: str, rows: int, columns: int) -> Tensor:
    """An uninitialised matrix, whose memory serves the same purpose again once nothing refers to it.

    The allocator would hand blocks this large back to the system, and every step would fault them in again.
    """
    size, spare = rows * columns, _spare[purpose]
    block = spare.pop() if spare else None
    if block is None or len(block) < size:
        block = torch.empty(size + size // 2, dtype=torch.float32, device="cpu").numpy()  # aligned for SIMD
    matrix = block[:size].reshape(rows, columns)
    weakref.finalize(matrix, spare.append, block).atexit = False
    return torch.from_numpy(matrix)
