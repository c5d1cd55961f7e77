"""Overrides as users type them, put into Hydra's grammar."""

import os
import re
from collections.abc import Sequence
from functools import cache

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, ValueType
from hydra.errors import HydraException

from distill.errors import UserError

PATHS = ("out", "store", "data_dir", "dataset.train", "dataset.test", "dataset.unlabeled", "teacher.path")
# These hold only what differs from `optimizer` and `trainer`, so Hydra would want a "+" for each key.
OPEN_SECTIONS = ("teacher_optimizer.", "teacher_trainer.")
# These are checked against their `_target_`. Hydra would check a sweep's against the default choice of each group.
GROUP_SECTIONS = ("dataset.", "student.", "teacher.", "assistant.", "loss.", "label_loss.", "optimizer.", "view.")


def is_override(argument: str) -> bool:
    return not argument.startswith("-") and ("=" in argument or (argument.startswith("~") and "/" not in argument))


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def value_of(overrides: Sequence[str], key: str) -> list[str]:
    """The last value given for `key`, or the values of its sweep."""
    found = [_parse(readable(override)) for override in overrides if key_of(override) == key]
    if not found:
        return []
    if found[-1].value_type in (ValueType.GLOB_CHOICE_SWEEP, ValueType.INTERVAL_SWEEP):
        return [found[-1].get_value_string()]
    values = found[-1].sweep_iterator() if found[-1].is_sweep_override() else [found[-1].value()]
    return [value.text if isinstance(value, QuotedString) else str(value) for value in values]


def quoted(key: str, value: object) -> str:
    """An override that sets `key` to exactly this text, whatever characters it has."""
    return f"{key}={in_quotes(escaped(str(value)))}"


def escaped(text: str) -> str:
    """The spelling in which OmegaConf finds no interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def unescaped(text: str) -> str:
    return re.sub(r"(\\*)\1\\\$\{", r"\1${", text)


def swept_keys(overrides: Sequence[str]) -> list[str]:
    swept = [key_of(override) for override in overrides if _parse(override).is_sweep_override()]
    if "seeds" in swept and not all(value.startswith("[") for value in value_of(overrides, "seeds")):
        listed = ",".join(value_of(overrides, "seeds"))
        raise UserError(
            f"seeds={listed} would sweep over counts of seeds, which overlap. Write seeds=[{listed}] for those "
            "seeds, or -m 'seeds=[0,1],[2,3]' to split seeds over jobs."
        )
    if "out" in swept:
        raise UserError("A sweep writes to one folder: give out one value, and quote it if it holds a comma.")
    return swept


def readable(override: str, multirun: bool = False) -> str:
    """The override with quotes around each name that Hydra's grammar has no place for, and any "++" that it needs."""
    key, _, value = override.partition("=")
    if os.path.lexists(value) and (key_of(key) in PATHS or not _plain(value)):
        override = quoted(key, value)
    elif not _plain(value):
        value = re.sub(r"^choice\((.*)\)$", r"\1", value)  # Hydra drops the quotes inside choice()
        # Only these marks give the value its structure. All others are part of a name.
        marks = {"[": r"\[\],", "{": r"\[\],{}:"}.get(value[0], "," if multirun or _parses(value) else r"\0")
        names = rf"""\s*'[^']*'|\s*"[^"]*"|(?:\$\{{[^}}]*\}}|[^{marks}])+"""
        override = f"{key}={re.sub(names, _name, value)}"
    try:
        swept = _parse(override).is_sweep_override()
    except HydraException:
        raise UserError(f"{key}={value} is no override: check its key, its brackets and its quotes.") from None
    opened = override.startswith(OPEN_SECTIONS) or (override.startswith(GROUP_SECTIONS) and not swept)
    return f"++{override}" if opened else override


def _name(match: re.Match[str]) -> str:
    name = match[0].strip()
    text = _parse(f"key={name}").value() if _parses(name) else name
    if isinstance(text, str) and os.path.lexists(text) and "${" in text:
        return in_quotes(escaped(text))
    return name if _parses(name) else in_quotes(name)


def _plain(value: str) -> bool:
    return "${" not in value and _parses(value)


def _parses(value: str) -> bool:
    try:
        _parse(f"key={value}")
    except HydraException:
        return False
    return True


def in_quotes(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


@cache
def _parse(override: str) -> Override:
    return OverridesParser.create().parse_overrides([override])[0]
