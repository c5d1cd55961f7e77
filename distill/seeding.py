"""Random streams. Each is a function of a seed and a name, so none depends on what else ran."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def stream(*name: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(name).encode()).digest()[:7])


def permutation(size: int, *name: object) -> torch.Tensor:
    return torch.randperm(size, generator=torch.Generator().manual_seed(stream(*name)))


def seed_everything(seed: int, device: torch.device) -> None:
    """Seed the global generators, which a user's model, loss or view may draw from."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


@contextmanager
def random_state_kept(device: torch.device) -> Iterator[None]:
    """Afterwards the global generators are as the caller had them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def uniform(keys: torch.Tensor, width: int) -> torch.Tensor:
    """`width` numbers from 0 to below 1 for each int64 key, which depend on that key alone."""
    # These products wrap around, which is what mixes the bits.
    mixed = (
        keys.unsqueeze(-1) * 0x2545F4914F6CDD1D + torch.arange(1, width + 1, device=keys.device) * 0x61C8864680B583EB
    )
    mixed = (mixed ^ (mixed >> 30)) * 0x5851F42D4C957F2D
    mixed = (mixed ^ (mixed >> 27)) * 0x2545F4914F6CDD1D
    return (mixed >> 40 & 0xFFFFFF) / 2**24
