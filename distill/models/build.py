"""A fresh model for a data set."""

from typing import Any

import torch
from torch import nn

from distill.data.dataset import Dataset, Inputs
from distill.errors import UserError
from distill.recipe import Recipe


def facts(data: Dataset) -> dict[str, Any]:
    """What a model's constructor may ask for by name."""
    form = data.inputs.form
    size = {"vocabulary_size": len(form["vocabulary"])} if "vocabulary" in form else {"shape": form.get("shape")}
    return {"classes": len(data.classes), "class_names": data.classes, **size}


def check_kind(model: Recipe, data: Dataset, role: str) -> None:
    kind = data.inputs.form["kind"]
    accepts = getattr(model.target, "accepts", (kind,))
    if kind not in accepts:
        raise UserError(
            f"The {role}, {model.name}, does not fit the data: it reads {' or '.join(accepts)} inputs, "
            f"and {data.name} has {kind} inputs."
        )


def build(model: Recipe, data: Dataset, seed: int, stream: int, fresh: bool = True) -> nn.Module:
    """Initial weights come from `stream`. Without `fresh` the caller is about to replace them."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(stream)
        module = model.build(seed=seed, **facts(data))
        if not isinstance(module, nn.Module):
            raise UserError(f"{model.name} must give an nn.Module, not {type(module).__name__}.")
        prepare = getattr(module, "prepare", None)
        if fresh and prepare:
            prepare(data)
    return module


def inputs_for(module: nn.Module, data: Dataset) -> Inputs:
    own_inputs = getattr(module, "own_inputs", None)
    return own_inputs(data) if own_inputs else data.inputs
