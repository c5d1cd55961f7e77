"""Another model's answers, as they stand in a table's column: a class, a ranking, or probabilities for some classes."""

import ast
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from distill.data.tables.names import MISSING, class_key, folded

NAME_KEYS = ("label", "class", "category", "intent", "answer", "prediction", "name", "token")
SCORE_KEYS = ("probability", "prob", "p", "score", "confidence", "logprob")
SCORED = re.compile(r"\s*(.+?)\s*[:=(]\s*(-?[\d.]+(?:e-?\d+)?)\s*(%?)\)?\s*(?:[,;|\n]|$)", re.IGNORECASE)
LONGEST_ANSWER = 2**20  # In characters.


class Answers:
    """Reads answers in terms of these classes. Without any, every name that an answer gives is taken as written."""

    def __init__(self, classes: Sequence[str] = ()) -> None:
        keys = set(map(class_key, classes))
        # Punctuation counts only where it tells two classes apart, as in C and C++.
        self.strict = len(set(map(_letters, keys))) < len(keys)
        self.key = lru_cache(2**16)(self._key)
        self.classes = {self.key(name): name for name in reversed(classes)}

    def _key(self, name: str) -> str:
        return class_key(name) if self.strict else _letters(class_key(name))

    def find(self, name: str) -> str | None:
        """The class with this name, whatever its letter case, spacing or punctuation."""
        return self.classes.get(self.key(name))

    @staticmethod
    def is_blank(cell: str) -> bool:
        return folded(cell) in MISSING and folded(cell) != "none"  # That one may be a class.

    def shares(self, cell: str) -> dict[str, float]:
        """Each name's probability, under its class's spelling if it has one. A blank or broken cell gives none."""
        if cell[:1] not in "[{" and (whole := self.find(cell)):
            return {whole: 1.0}
        if "," in cell and all(map(self.find, cell.split(","))):  # Otherwise the comma may be part of a name.
            cell = cell.replace(",", ";")
        shares: dict[str, float] = {}
        for name, share in _as_probabilities(_scores(cell)):
            name = self.find(name) or name
            shares[name] = shares.get(name, 0) + share
        return shares

    def top(self, cell: str) -> str:
        shares = self.shares(cell)
        return max(shares, key=shares.__getitem__, default="")


def _letters(key: str) -> str:
    """Without spaces and sentence marks. A number keeps its sign and its point."""
    return re.sub(r"""[-\s_.,:!?'"`*/]+""", "", key) if re.search(r"[^\W\d]", key) else key


def _scores(cell: str) -> list[tuple[str, float]]:
    cell = re.sub(r"^```(?:json)?|```$", "", cell).strip()
    if Answers.is_blank(cell) or len(cell) > LONGEST_ANSWER:
        return []
    if cell[0] in "[{(":
        for parse in json.loads, ast.literal_eval:  # The second reads what pandas writes for a column of dictionaries.
            with suppress(ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
                return _in_structure(parse(cell))
        return []
    with suppress(ValueError):
        if SCORED.match(cell) and len(cell) < 10_000 and not SCORED.sub("", cell):
            return [(name, float(score) / (100 if percent else 1)) for name, score, percent in SCORED.findall(cell)]
    return _in_structure([name for part in re.split(r"[;|]", cell) if (name := part.strip(" \"'`*"))])


def _in_structure(value: Any) -> list[tuple[str, float]]:
    """Raises ValueError or TypeError at a shape that holds no answer."""
    if isinstance(value, dict):
        fields = {folded(str(key)): item for key, item in value.items()}
        name, score = (next((fields[key] for key in keys if key in fields), None) for keys in (NAME_KEYS, SCORE_KEYS))
        if nested := [item for item in value.values() if isinstance(item, dict | list)]:
            if len(nested) == 2:  # One list has the names, and the other their scores.
                names, scores = sorted(nested, key=lambda items: not all(isinstance(item, str) for item in items))
                return _in_structure(list(zip(names, scores, strict=True)))
            with suppress(ValueError, TypeError):
                return _in_structure(nested[0])
        if isinstance(name, str) or (isinstance(name, int) and (score is not None or len(value) == 1)):
            return [(str(name), 1.0 if score is None else float(score))]
        return [(str(key), float(item)) for key, item in value.items() if item is not None]
    if all(isinstance(item, str) for item in value):  # In a ranking, the shares fall with the square of the rank.
        weights = [rank**-2 for rank in range(1, len(value) + 1)]
        total = sum(weights)
        return [(name, weight / total) for name, weight in zip(value, weights, strict=True)]
    if all(isinstance(item, int | float) for item in value):
        return [(str(position), float(item)) for position, item in enumerate(value)]
    if len(value) == 2 and isinstance(value[0], str):
        return [(value[0], float(value[1]))]
    if all(isinstance(item, list | tuple) and len(item) == 2 and not isinstance(item[0], dict) for item in value):
        return [(str(name), float(score)) for name, score in value]
    return [pair for item in value for pair in _in_structure(item)]


def _as_probabilities(scores: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """Scores may also be percentages, votes, logarithms or logits. The result sums to at most 1."""
    values = [score for _, score in scores]
    if not values or any(math.isnan(value) or value == math.inf for value in values):
        return []
    if min(values) < 0:
        values = [math.exp(value - max(0, *values)) for value in values]
    total = sum(values)
    total = 100 if 50 <= total <= 100 else max(total, 1)
    return [(name.strip(), value / total) for (name, _), value in zip(scores, values, strict=True) if value > 0]
