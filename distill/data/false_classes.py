"""Telling classes from columns that only look like them."""

import re
from collections import Counter
from collections.abc import Mapping

from distill.errors import UserError

FEWEST_SUSPECT_CLASSES = 12
FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?", re.IGNORECASE)
SEPARATOR = re.compile(r"\s*(?:[;|]|,(?!\d))\s*")


def refuse_false_classes(counts: Mapping[str, int], source: str, option: str) -> None:
    """`counts` has the rows of each class. `option` is how a user names the task, with {} for its name."""
    settle = f"If they really are classes, add {option.format('classification')}."
    parts = {name: [part for part in SEPARATOR.split(name) if part] for name in counts}
    uses = Counter(part for own in parts.values() for part in set(own))
    if joined := [name for name, own in parts.items() if len(own) > 1 and all(uses[part] > 1 for part in own)]:
        raise UserError(
            f"{source} has several labels in one cell, as in {joined[0][:40]!r}. "
            f"To predict each of them, add {option.format('multilabel')}. {settle}"
        )
    if len(counts) < FEWEST_SUSPECT_CLASSES:
        return
    if len(fractions := list(filter(FRACTION.fullmatch, counts))) > len(counts) / 2:
        raise UserError(
            f"The labels of {source} are real numbers, such as {fractions[0]}, with {len(counts):,} different values. "
            f"To predict a number, add {option.format('regression')}. {settle}"
        )
    if (single := sum(count == 1 for count in counts.values())) > sum(counts.values()) / 3:
        raise UserError(
            f"{single:,} of the {len(counts):,} different labels of {source} occur only once, like ids or "
            f"measurements. Is it the right label column? For numbers, add {option.format('regression')}. {settle}"
        )
