"""Random streams. Each is a function of a seed and a name, so none depends on what else ran."""

import hashlib

import torch


def stream(*name: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(name).encode()).digest()[:7])


def permutation(size: int, *name: object) -> torch.Tensor:
    return torch.randperm(size, generator=torch.Generator().manual_seed(stream(*name)))
