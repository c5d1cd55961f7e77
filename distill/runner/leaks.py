"""Which examples a saved model has seen, so that it never teaches in a study whose test set it knows."""

from typing import Any

import torch
from torch import Tensor

from distill.data.dataset import Inputs, tensor_digest
from distill.data.splits import Split
from distill.errors import UserError

SAMPLE = 1000  # examples whose hashes a model keeps
MOST_OVERLAP = 0.02  # of the test set; unrelated data sets share a few short texts


def exposure(inputs: Inputs, split: Split) -> dict[str, Any]:
    """`inputs` are in the model's own words, because a data set's vocabulary changes with its rows."""
    seen = torch.cat([split.train, split.validation, split.reserve])
    sample = seen[:: -(-len(seen) // SAMPLE)]
    return _digests(inputs, split) | {"examples": len(seen), "sample": _hashes(inputs, sample).tolist()}


def refuse_if_exposed(name: str, then: dict[str, Any], inputs: Inputs, split: Split) -> None:
    now = _digests(inputs, split)
    if then["inputs"] == now["inputs"]:
        if then["test"] != now["test"]:
            raise UserError(f"The {name} was trained on this data with another test set, so it saw this one.")
        return
    found = torch.isin(_hashes(inputs, split.test).unique(), torch.tensor(then["sample"])).sum()
    share = min(1.0, int(found) * then["examples"] / len(then["sample"]) / len(split.test))
    if share > MOST_OVERLAP:
        raise UserError(
            f"The {name} was trained on about {share:.0%} of this test set. "
            "Give dataset.test examples that it has not seen, or train it again."
        )


def _digests(inputs: Inputs, split: Split) -> dict[str, Any]:
    return {"inputs": inputs.digest, "test": tensor_digest(split.test.sort().values)}


def _hashes(inputs: Inputs, rows: Tensor) -> Tensor:
    """48 bits for each example. Neither a text's padding nor an image's normalisation changes them."""
    hashes = []
    for batch in inputs.batches(rows.split(256)):
        if inputs.form["kind"] == "image":
            batch = batch[..., 1:] > batch[..., :-1]
        elif batch.is_floating_point():
            batch = batch.float().view(torch.int32)
        values = batch.flatten(1).long()
        places = torch.arange(values.shape[1], device=values.device)
        mixed = values * (2 * places + 1) * 0x5851F42D4C957F2D  # these products wrap around
        mixed = (mixed ^ (mixed >> 29)) * (2 * places + 0x2545F4914F6CDD1D)
        hashes.append(((mixed ^ (mixed >> 32)).sum(1) >> 16).cpu())
    return torch.cat(hashes)
