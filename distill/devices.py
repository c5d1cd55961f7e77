"""Where training runs."""

import os

import torch

from distill.errors import UserError


def slot() -> int | None:
    """The number that the local launcher gave this process. No two jobs that run side by side have the same."""
    return int(os.environ["DISTILL_SLOT"]) if "DISTILL_SLOT" in os.environ else None


def resolve_device(name: str) -> torch.device:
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
    elif (number := slot()) is not None:
        torch.cuda.set_device(number % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())
