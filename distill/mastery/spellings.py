"""The ways a cell can say "right", "wrong" or "not tried"."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from distill.errors import UserError
from distill.mastery.outcomes import MISSING, POOR, WELL

# What a 1 means depends on whether the file also has 0s or 2s, so cells first get these codes.
BLANK, NO, YES, ZERO, ONE, TWO, OTHER = range(7)
WORDS = {
    **dict.fromkeys(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "–", "—"], BLANK),
    **dict.fromkeys(["false", "f", "no", "n", "wrong", "incorrect", "fail"], NO),
    **dict.fromkeys(["true", "t", "yes", "y", "right", "correct", "pass"], YES),
}
NUMBERS = {-1: BLANK, 0: ZERO, 1: ONE, 2: TWO}
ALLOWED = "Use 0/1, true/false or 1/2, and blank, NA or -1 for missing."


@lru_cache(maxsize=1024)
def code(text: str) -> int:
    text = text.strip().casefold().replace("−", "-")
    if re.fullmatch(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?", text):
        return NUMBERS.get(float(text.replace(",", ".")), OTHER)  # type: ignore[call-overload]
    return WORDS.get(text, OTHER)


def codes(column: pd.Series) -> np.ndarray:
    positions, spellings = pd.factorize(column)
    return np.array([code(text) for text in spellings.tolist()], np.int8)[positions]


class Decoder:
    """Codes a file's cells, a chunk at a time, and at the end says what the codes mean."""

    def __init__(self, file: str, advice: str = "") -> None:
        self.file, self.advice = file, advice
        self.counts = np.zeros(OTHER, np.int64)
        self.first: dict[int, str] = {}

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        cells = np.column_stack([codes(column) for _, column in frame.items()])

        def first(wanted: int) -> tuple[str, int]:
            row, column = divmod(int(np.argmax(cells == wanted)), cells.shape[1])
            return f"row {frame.index[row]}, column {frame.columns[column]!r}: {frame.iat[row, column][:40]!r}", column

        counts = [np.count_nonzero(cells == kind) for kind in range(OTHER + 1)]
        if counts[OTHER]:
            place, column = first(OTHER)
            advice = self.advice if np.count_nonzero(cells[:, column] == OTHER) > 2 else ""  # more than a typo
            raise UserError(f"{self.file}, {place} is not an outcome. {ALLOWED}{advice}")
        self.counts += counts[:OTHER]
        self.first |= {kind: first(kind)[0] for kind in (NO, YES, ZERO, TWO) if counts[kind] and kind not in self.first}
        return cells

    def one_is_well(self, default: bool) -> bool:
        """False for a file coded 1/2. `default` decides for one whose only outcomes are 1s."""
        rivals = [kind for kind in (ZERO, NO, YES) if self.counts[kind]]
        if rivals and self.counts[TWO]:
            odd, usual = (TWO, rivals[0]) if self.counts[TWO] <= self.counts[rivals].sum() else (rivals[0], TWO)
            raise UserError(f"{self.file}, {self.first[odd]} is not an outcome beside {self.first[usual]}. {ALLOWED}")
        return bool(rivals) or (default and not self.counts[TWO])


def meanings(one_is_well: bool) -> np.ndarray:
    """Each code's outcome."""
    return np.array([MISSING, POOR, WELL, POOR, WELL if one_is_well else POOR, WELL], np.int8)
