"""Where training runs."""

import os

import torch

from distill.errors import UserError


def resolve_device(name: str, turn: int | None = None) -> torch.device:
    """Jobs that share a machine give their `turn`, which deals its GPUs out among them."""
    if name not in ("auto", "cpu", "cuda"):
        raise UserError(f"device={name} is not one of auto, cpu and cuda.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError("device=cuda, but PyTorch finds no GPU here. Use device=cpu or device=auto.")
    if "LOCAL_RANK" in os.environ:
        if int(os.environ["LOCAL_RANK"]) >= torch.cuda.device_count():
            raise UserError(f"torchrun started more processes here than the {torch.cuda.device_count()} GPUs.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    elif turn is not None:
        torch.cuda.set_device(turn % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())
