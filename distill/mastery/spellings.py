"""The ways a cell can say "right", "wrong" or "not tried"."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from distill.data.tables.names import MISSING as MISSING_WORDS
from distill.errors import UserError
from distill.mastery.outcomes import MISSING, POOR, WELL

# What a number means depends on which others the file has, so cells first get these codes.
BLANK, NO, YES, MINUS_ONE, ZERO, ONE, TWO, OTHER = range(8)
WORDS = {
    **dict.fromkeys(MISSING_WORDS, BLANK),
    **dict.fromkeys(["false", "f", "no", "n", "wrong", "incorrect", "fail"], NO),
    **dict.fromkeys(["true", "t", "yes", "y", "right", "correct", "pass"], YES),
}
NUMBERS: dict[float, int] = {-1: MINUS_ONE, 0: ZERO, 1: ONE, 2: TWO}
ALLOWED = "Use 0/1, true/false, 1/2 or -1/1, and blank or NA for missing."

# A coding is named after its mark for a wrong answer. These are its wrong and right codes; the rest are missing.
CODINGS = {
    "0": ([ZERO, NO], [ONE, YES]),
    "-1": ([MINUS_ONE, NO], [ONE, YES]),
    "1": ([ONE], [TWO]),
    "2": ([TWO], [ONE]),
    "blank": ([BLANK, ZERO, NO], [ONE, YES]),
}
FEW = 30  # A table with fewer right answers than this may well have no wrong one.


@lru_cache(maxsize=1024)
def code(text: str) -> int:
    text = text.strip().casefold().replace("−", "-")
    if re.fullmatch(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?", text):
        return NUMBERS.get(float(text.replace(",", ".")), OTHER)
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
        counts = np.bincount(cells.ravel(), minlength=OTHER + 1)
        for kind in set(np.flatnonzero(counts).tolist()) - set(self.first):
            row, column = divmod(int(np.argmax(cells == kind)), cells.shape[1])
            self.first[kind] = (
                f"row {frame.index[row]}, column {frame.columns[column]!r}: {frame.iat[row, column][:40]!r}"
            )
            if kind == OTHER:
                more_than_a_typo = np.count_nonzero(cells[:, column] == OTHER) > 2
                advice = self.advice if more_than_a_typo else ""
                raise UserError(f"{self.file}, {self.first[OTHER]} is not an outcome. {ALLOWED}{advice}")
        self.counts += counts[:OTHER]
        return cells

    def settle(self, given: str | None, fitted: str | None, is_log: bool) -> tuple[str, np.ndarray, list[str]]:
        """The file's coding, each code's outcome, and notes. The user may have `given` one, or a model `fitted` one."""
        counts = self.counts
        rivals = [kind for kind in (ZERO, NO, YES) if counts[kind]]
        if rivals and counts[TWO]:
            odd, usual = (TWO, rivals[0]) if counts[TWO] <= counts[rivals].sum() else (rivals[0], TWO)
            raise UserError(f"{self.file}, {self.first[odd]} is not an outcome beside {self.first[usual]}. {ALLOWED}")
        fitting = ["1", "2"] if counts[TWO] else ["0", "-1", "blank"] if rivals else list(CODINGS)
        if given and given not in fitting:
            odd = TWO if counts[TWO] else rivals[0]
            raise UserError(f"{self.file}, {self.first[odd]} has no meaning with --wrong {given}.")
        coding = given or self._infer(fitted if fitted in fitting else None, is_log)
        wrong, right = CODINGS[coding]
        meanings = np.full(OTHER, MISSING, np.int8)
        meanings[wrong], meanings[right] = POOR, WELL
        notes = (
            [] if coding == "0" else [f"{coding} is read as wrong, and {1 + (coding == '1')} as right (see --wrong)."]
        )
        for number, kind in NUMBERS.items():
            if counts[kind] and meanings[kind] == MISSING:
                notes.append(f"{number} is read as missing, in {counts[kind]:,} cells (see --wrong).")
        return coding, meanings, notes

    def _infer(self, fitted: str | None, is_log: bool) -> str:
        counts = self.counts
        wrong, right = counts[[ZERO, NO]].sum(), counts[[ONE, YES]].sum()
        if fitted not in (None, "0") and (fitted != "-1" or counts[MINUS_ONE] or not wrong):
            return str(fitted)
        if counts[TWO]:
            return "1"
        if counts[MINUS_ONE] and right and not wrong and not fitted:
            return "-1"
        # The post's table marks an exercise that was not tried with -1, but a log needs no row for one.
        unlike_the_post = counts[MINUS_ONE] > wrong if is_log else not wrong and right >= FEW
        if counts[MINUS_ONE] and unlike_the_post:
            raise UserError(
                f"{self.file}, {self.first[MINUS_ONE]} could mean a wrong answer or a missing one. "
                "Give --wrong -1 if it is wrong, or --wrong 0 if it is missing."
            )
        if not fitted and counts[BLANK] and right and not wrong:
            raise UserError(f"{self.file} has no wrong answers. If {self.first[BLANK]} is one, give --wrong blank.")
        if not fitted and counts[MINUS_ONE] and wrong and not right:
            raise UserError(f"{self.file} has no right answers. If {self.first[MINUS_ONE]} is one, recode it as 1.")
        return "0"
