"""The one table of names. A loss or a strategy is what its file in conf/ says, on the command line and in Python."""

from importlib.resources import files
from typing import Any

import yaml

from distill.errors import UserError
from distill.plan.lessons import Loss
from distill.plan.setup import Strategy
from distill.recipe import Recipe, with_recipe

DEFAULT_LOSS = "consistency"


def names(group: str) -> list[str]:
    return sorted(path.name.removesuffix(".yaml") for path in (files("distill.conf") / group).iterdir())


def loss_named(name: str, group: str = "loss") -> Loss:
    return with_recipe(Loss, _read(group, name), group)


def view_named(name: str) -> Recipe | None:
    section = _read("view", name)
    return Recipe.from_config(section, "view") if section else None


def strategy_named(name: str) -> tuple[Strategy, dict[str, Any], str | None]:
    """Its function, the options that it sets, and the name of the loss that it comes with, if any."""
    content = _read("strategy", name)
    options = content.get("strategy", content)
    losses = [entry["override /loss"] for entry in content.get("defaults", [])]
    return (
        Recipe.from_config({"_target_": options.pop("_target_")}, "strategy").target,
        options,
        next(iter(losses), None),
    )


def _read(group: str, name: str) -> dict[str, Any]:
    if name not in names(group):
        raise UserError(f"There is no {group} {name!r}; there are {', '.join(names(group))}.")
    return yaml.safe_load((files("distill.conf") / group / f"{name}.yaml").read_text(encoding="utf-8")) or {}
