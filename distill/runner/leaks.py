"""A model that has seen a study's test examples never teaches in it."""

import numpy as np
import torch
from torch import Tensor

from distill.data.dataset import Inputs, hashes_of
from distill.errors import UserError
from distill.models.protocol import Seen

EMPTY = hashes_of([b""])  # An empty text tells a model nothing.


def refuse_if_seen(name: str, seen: Seen, hashes: np.ndarray, inputs: Inputs, test: Tensor) -> None:
    """`hashes` are the data set's, and `inputs` are the data in the model's own form."""
    found = np.isin(hashes[test.numpy()], np.setdiff1d(seen.hashes, EMPTY))
    for sample in seen.samples:
        found |= np.isin(_format_1_hashes(inputs, test), sample)
    if found.any():
        raise UserError(
            f"The {name}, or a model that it learnt from, has seen {'at least ' * bool(seen.samples)}{found.sum():,} "
            f"of these {len(test):,} test examples, such as number {found.argmax() + 1:,}. "
            "Give dataset.test only examples that it has not seen, or train it again with this test set."
        )


def _format_1_hashes(inputs: Inputs, rows: Tensor) -> np.ndarray:
    """Models of format 1 kept these, for a sample of up to 1,000 of their examples."""
    hashes = []
    for batch in inputs.batches(rows.split(256)):
        if inputs.form["kind"] == "image":
            batch = batch[..., 1:] > batch[..., :-1]
        elif batch.is_floating_point():
            batch = batch.float().view(torch.int32)
        values = batch.flatten(1).long()
        places = torch.arange(values.shape[1], device=values.device)
        mixed = values * (2 * places + 1) * 0x5851F42D4C957F2D
        mixed = (mixed ^ (mixed >> 29)) * (2 * places + 0x2545F4914F6CDD1D)
        hashes.append(((mixed ^ (mixed >> 32)).sum(1) >> 16).cpu())
    return torch.cat(hashes).numpy()
