"""A model's folder: safetensors weights, and JSON for its architecture, classes and input form."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from distill.errors import UserError
from distill.files import read_json, read_versioned
from distill.recipe import Recipe

FORMAT_VERSION = 1
WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class SavedModel:
    module: nn.Module
    classes: list[str]
    form: dict[str, Any]
    trained_on: dict[str, Any]  # see distill.runner.leaks


def save_model(folder: Path, model: SavedModel, recipe: Recipe) -> None:
    """`recipe` holds every argument that rebuilds the module."""
    folder.mkdir(parents=True)
    form = dict(model.form)
    if "vocabulary" in form:
        _write(folder / "vocabulary.json", form.pop("vocabulary"))
    target = recipe.target
    description = {
        "format_version": FORMAT_VERSION,
        "target": f"{target.__module__}.{getattr(target, '__qualname__', recipe.name)}",
        "arguments": recipe.options,
        "classes": model.classes,
        "form": form,
        "trained_on": model.trained_on,
    }
    _write(folder / "model.json", description)
    weights, seen = {}, set()
    for name, value in model.module.state_dict().items():
        place = value.untyped_storage().data_ptr()  # safetensors refuses tied weights, so those are copied
        weights[name] = value.to("cpu", memory_format=torch.contiguous_format, copy=place in seen).contiguous()
        seen.add(place)
    # Not save_file, which makes a file that only its owner can read and hides the errno of a full disk.
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(weights))
    if save_extras := getattr(model.module, "save_extras", None):
        save_extras(folder)


def read_weights(folder: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(folder / WEIGHTS)
    except safetensors.SafetensorError as error:
        raise UserError(f"{folder / WEIGHTS} is damaged: {error}") from error


def load_model(folder: Path | str, allow: Sequence[str] = (), into: nn.Module | None = None) -> SavedModel:
    """Open a model in evaluation mode on the CPU.

    Only distill's own architectures are built, and those from the packages in `allow`. For a model
    that cannot be imported, such as one defined in a notebook, pass an instance as `into`.
    """
    folder = Path(folder)
    if not (folder / "model.json").is_file():
        raise UserError(f"{folder} is not a model's folder: it has no model.json. See model_path in results.csv.")
    description = read_versioned(folder / "model.json", FORMAT_VERSION)
    try:
        form = description["form"]
        if (folder / "vocabulary.json").exists() or "vocabulary_size" in description["arguments"]:
            form["vocabulary"] = read_json(folder / "vocabulary.json")
        module = _rebuild(folder, description["target"], description["arguments"], allow) if into is None else into
        module.load_state_dict(read_weights(folder))
        return SavedModel(module.eval(), description["classes"], form, description["trained_on"])
    except (KeyError, TypeError, RuntimeError) as error:
        raise UserError(f"{folder} does not hold the model that its model.json describes: {error}") from error


def _rebuild(folder: Path, name: str, arguments: Mapping[str, Any], allow: Sequence[str]) -> nn.Module:
    def allowed(path: str) -> bool:
        return any(f"{path}.".startswith(f"{package}.") for package in ("distill.models", "distill.teachers", *allow))

    path, _, attribute = name.rpartition(".")
    if path == "__main__" or "<" in name:
        raise UserError(f"{folder} holds a model defined in a script; open it with load_model(folder, into=model).")
    if not allowed(path):
        raise UserError(f"{folder} needs the code of {name}. If you trust it, add --allow {name.split('.')[0]}.")
    try:
        target = getattr(import_module(path), attribute)
    except (ImportError, AttributeError) as error:
        raise UserError(f"{folder} needs {name}, which cannot be imported: {error}") from error
    # A module also exposes whatever it imported, and distill's own modules hold more than models.
    is_model = isinstance(target, type) and issubclass(target, nn.Module)
    if not allowed(getattr(target, "__module__", "")) or not (is_model or name.split(".")[0] in allow):
        raise UserError(f"{folder} names {name}, which is not a model of an allowed package.")
    with torch.random.fork_rng(devices=[]):
        return target.from_saved(folder, **arguments) if hasattr(target, "from_saved") else target(**arguments)


def _write(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False, default=str), encoding="utf-8")
