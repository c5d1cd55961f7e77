"""A model's logits for many examples: the one path of evaluation, stored teacher outputs and `predict`."""

import math

import torch
from torch import Tensor, nn

from distill.data.dataset import Inputs

MOST_EXAMPLES = 1024
MOST_VALUES = 400_000  # pixels in a batch of images
MOST_TOKENS = 16_384  # in a batch of texts, padding included


@torch.no_grad()
def logits(module: nn.Module, inputs: Inputs, rows: Tensor | None = None) -> Tensor:
    """Logits in the order of `rows` (by default, all), in evaluation mode, on the inputs' device."""
    rows = torch.arange(len(inputs)) if rows is None else rows
    if module.training:
        module.eval()
    lengths = getattr(inputs, "lengths", None)
    if lengths is None:
        size = min(MOST_EXAMPLES, max(16, MOST_VALUES // math.prod(inputs.form.get("shape", ()))))
        return torch.cat([module(batch) for batch in inputs.batches(rows.split(size))])

    lengths, order = lengths[rows].sort(descending=True, stable=True)
    plan, start, most_tokens = [], 0, getattr(module, "most_tokens", None) or MOST_TOKENS
    while start < len(rows):
        size = min(MOST_EXAMPLES, max(1, most_tokens // max(1, int(lengths[start]))))
        plan.append(rows[order[start : start + size]])
        start += size
    found = torch.cat([module(batch) for batch in inputs.batches(plan)])
    return found[order.argsort().to(found.device)]
