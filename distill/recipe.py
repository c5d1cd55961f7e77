"""A callable with checked options: how a config names a model, a loss, an optimizer or a data set."""

import difflib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

import pydantic

from distill.errors import UserError


@dataclass(frozen=True)
class Recipe:
    target: Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(self.name)

    @classmethod
    def from_config(cls, config: Mapping[str, Any], where: str) -> "Recipe":
        """Import `_target_` and check the other keys against its signature. `where` names them in messages."""
        options = dict(config)
        if "_target_" not in options:
            raise UserError(f"{where} needs a _target_: the class or function that it stands for.")
        name = options.pop("_target_")
        try:
            target = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"{where}._target_={name} cannot be imported: {error}") from error
        return cls(target, checked_options(target, options, where))

    @property
    def name(self) -> str:
        return getattr(self.target, "__name__", type(self.target).__name__)

    def arguments(self, **facts: Any) -> dict[str, Any]:
        """The options, and those facts that the target asks for by name."""
        return {**asked_for(self.target, facts), **self.options}

    def build(self, *positional: Any, **facts: Any) -> Any:
        return self.target(*positional, **self.arguments(**facts))


def divide(kind: Any, section: Mapping[str, Any], where: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that are fields of this dataclass, checked, and the rest, which belong to the `_target_`."""
    names = {field.name for field in fields(kind)}
    own = checked_options(kind, {key: value for key, value in section.items() if key in names}, where)
    return own, {key: value for key, value in section.items() if key not in names}


def with_recipe[T](kind: Callable[..., T], section: Mapping[str, Any], where: str) -> T:
    """A dataclass with a `recipe`, such as a loss or an optimizer, from its section of a config."""
    own, rest = divide(kind, section, where)
    return kind(**own, recipe=Recipe.from_config(rest, where))


def asked_for(target: Callable[..., Any], facts: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(target).parameters
    return {name: value for name, value in facts.items() if name in parameters}


def checked_options(target: Callable[..., Any], options: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The options, converted to the types that `target` declares."""
    parameters = _parameters(target)
    return {key: _checked(parameters, key, value, where) for key, value in options.items()}


def _checked(parameters: Mapping[str, inspect.Parameter], key: str, value: Any, where: str) -> Any:
    if key not in parameters:
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            return value
        close = difflib.get_close_matches(key, parameters, 1)
        raise UserError(f"{where}.{key} is not an option." + (f" Did you mean {where}.{close[0]}?" if close else ""))
    annotation = parameters[key].annotation
    if annotation is inspect.Parameter.empty or isinstance(annotation, str):
        return value
    try:
        return _validator(annotation).validate_python(value)
    except pydantic.ValidationError as error:
        raise UserError(f"{where}.{key}={value}: {error.errors()[0]['msg']}.") from error


def _parameters(target: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(target, eval_str=True).parameters
    except NameError:  # annotations that only a type checker imports
        return inspect.signature(target).parameters


@cache
def _validator(annotation: Any) -> pydantic.TypeAdapter[Any]:
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    return pydantic.TypeAdapter(annotation, config=config)
