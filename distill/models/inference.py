"""A model's logits for many examples: the one path of evaluation, stored teacher outputs and `predict`."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from distill.data.dataset import Inputs, ModelInput
from distill.models.protocol import LimitsTokens

MOST_EXAMPLES = 1024
FEWEST_EXAMPLES = 64
MOST_VALUES = 400_000  # The pixels in a batch of images.
MOST_TOKENS = 16_384  # In a batch of texts, padding included.


def call(module: nn.Module, batch: ModelInput) -> Tensor:
    """A model's logits. A dictionary's tensors go to the arguments of their names, or else by position or as one."""
    if isinstance(batch, Tensor):
        return as_logits(module(batch))
    parameters = _parameters(type(module).forward)
    takes_any = any(it.kind is it.VAR_KEYWORD for it in parameters.values())
    if all(key.isdecimal() for key in batch):
        return as_logits(module(*batch.values()))
    named = {key: value for key, value in batch.items() if takes_any or key in parameters}
    return as_logits(module(**named) if named else module(batch))


def as_logits(output: Any) -> Tensor:
    """Hugging Face's outputs are mappings, and a regression's may lack their last axis."""
    if not isinstance(output, Tensor):
        output = output["logits"] if isinstance(output, Mapping) else output.logits
    return output.unsqueeze(1) if output.ndim == 1 else output


@cache
def _parameters(forward: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(forward).parameters


@torch.no_grad()
def logits(module: nn.Module, inputs: Inputs, rows: Tensor | None = None) -> Tensor:
    """Logits in the order of `rows` (by default, all), in evaluation mode, on the inputs' device."""
    rows = torch.arange(len(inputs)) if rows is None else rows
    if module.training:
        module.eval()
    if inputs.lengths is None:
        size = min(MOST_EXAMPLES, max(16, MOST_VALUES // math.prod(inputs.form.get("shape", ()))))
        return torch.cat([call(module, batch) for batch in inputs.batches(rows.split(size))])

    lengths, order = inputs.lengths[rows].sort(descending=True, stable=True)
    most_tokens = (module.most_tokens if isinstance(module, LimitsTokens) else None) or MOST_TOKENS
    plan, start = [], 0
    while start < len(rows):
        size = min(MOST_EXAMPLES, max(1, most_tokens // max(1, int(lengths[start]))))
        # A batch ends where most of a row would be padding, unless too few rows are in it to be worth a call.
        alike = int((2 * lengths[start : start + size] >= lengths[start]).sum())
        size = min(size, max(alike, FEWEST_EXAMPLES))
        plan.append(rows[order[start : start + size]])
        start += size
    found = torch.cat([call(module, batch) for batch in inputs.batches(plan)])
    return found[order.argsort().to(found.device)]
