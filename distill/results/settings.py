"""The settings in which a study's conditions differ."""

from collections.abc import Sequence
from typing import Any

from distill.results.records import Condition


def differing_keys(conditions: Sequence[Condition]) -> list[str]:
    """A condition that lacks a key ignores it, which is no difference."""
    values: dict[str, set[str]] = {}
    for condition in conditions:
        for key in condition.settings:
            if not key.endswith("_target_"):
                values.setdefault(key, set()).add(setting(condition, key))
    return [key for key, seen in values.items() if len(seen) > 1]


def swept_keys(conditions: Sequence[Condition]) -> list[str]:
    """The differing keys that conditions' names show, less those that only follow an earlier one."""
    differing = differing_keys(conditions)
    named = dict.fromkeys(word.partition("=")[0] for one in conditions for word in one.name.split(" ") if "=" in word)
    keys: list[str] = []
    for key in named:
        if key in differing and not any(follows(key, earlier, conditions) for earlier in keys):
            keys.append(key)
    return keys


def follows(key: str, other: str, conditions: Sequence[Condition]) -> bool:
    """Whether the value of `other` tells that of `key`, as the number of labels may tell the epochs."""
    pairs = {(setting(one, other), setting(one, key)) for one in conditions if key in one.settings}
    return len(pairs) == len(dict(pairs))


def setting(condition: Condition, key: str) -> str:
    """A value as an override would give it. It is empty where the condition ignores the key."""
    value = condition.settings.get(key, "")
    if isinstance(value, float):
        return f"{value:.12g}"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value).replace(" ", "") if isinstance(value, list) else str(value)


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def setting_columns(condition: Condition, keys: Sequence[str]) -> dict[str, str]:
    """The cells of a CSV file, where an empty one keeps a column of numbers numeric."""
    return {key: "" if condition.settings.get(key) is None else setting(condition, key) for key in keys}
