"""What a teacher may conclude from a probability of mastery and the number of answers behind it."""

import numpy as np
import pandas as pd

MASTERED = "mastered"
STATUSES = MASTERED, "not yet", "too little evidence"
SURE, FAIRLY_SURE = 0.9, 0.75
LEAST_ANSWERS = 3  # With fewer, the probability says more about other learners than about this one.
MANY_ANSWERS = 20  # With as many, more answers would hardly settle a doubt.
RULE = (
    f"Mastered is a probability of {SURE} or more, and not yet is under 0.5. Anything between, and anything from fewer "
    f"than {LEAST_ANSWERS} answers, is too little evidence. From {MANY_ANSWERS} answers on, {FAIRLY_SURE} decides."
)


def statuses(p_mastered: np.ndarray, answers: np.ndarray, separates: np.ndarray | bool = True) -> pd.Categorical:
    """Where the model `separates` no two groups, its probabilities support no conclusion."""
    unknown, many = (answers < LEAST_ANSWERS) | ~np.asarray(separates), answers >= MANY_ANSWERS
    cases = [unknown, p_mastered >= np.where(many, FAIRLY_SURE, SURE), many | (p_mastered < 0.5)]
    return pd.Categorical.from_codes(np.select(cases, [2, 0, 1], 2), STATUSES)


def tally(status: pd.Series) -> str:
    counts = status.value_counts()
    return "; ".join(f"{name}: {counts[name]:,}" for name in STATUSES).capitalize() + "."
