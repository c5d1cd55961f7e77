"""CPU kernels for the text models, and the rule for when they stand in for stock PyTorch.

The modules of this package import Numba and compile or load their kernels, so import them only when needed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import nn

_enabled = ContextVar("fast_path_enabled", default=True)


@contextmanager
def disabled() -> Iterator[None]:
    """Run the text models on stock PyTorch operations."""
    before = _enabled.set(False)
    try:
        yield
    finally:
        _enabled.reset(before)


def applies(*modules: nn.Module) -> bool:
    """Whether a kernel may compute from these modules' parameters instead of calling them."""
    if torch.compiler.is_compiling() or torch.compiler.is_exporting() or torch.jit.is_tracing():
        return False
    if not _enabled.get() or torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active():
        return False
    return all(map(_is_plain, modules))


def _is_plain(module: nn.Module) -> bool:
    # A hook, such as a feature loss's, fires only if its module is really called.
    if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks:
        return False
    return all(p is None or (p.is_cpu and p.dtype == torch.float32) for p in module._parameters.values())
