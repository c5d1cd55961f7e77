"""Values that lie far from the rest of their column, such as a code for "no answer" or a slipped decimal point."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

CODE = re.compile(r"-?(9+[6-8]?|77+|88+)|-\d")
FEWEST_OTHERS = 5


@dataclass(frozen=True)
class Outlier:
    value: float
    description: str
    doubtful: bool  # It is likelier to be a code or a slip than a measurement.


def outliers(column: pd.Series) -> Iterator[Outlier]:
    """Up to three values at each end, if a gap of three standard deviations parts them from the others."""
    column = column.dropna()
    distinct = np.unique(column)
    ends = [*distinct[:3], *distinct[-3:]]
    codes = [value for value in ends if CODE.fullmatch(f"{value:.15g}")]
    for sign in 1, -1:
        inwards = distinct[::-sign]
        for count in range(min(3, len(distinct) - 2), 0, -1):
            far, nearest = inwards[:count], inwards[count]
            # A code at the other end would widen the spread, and so hide this one.
            others = column[~column.isin([*far, *(code for code in codes if code != nearest)])]
            if len(others) < FEWEST_OTHERS or others.nunique() < 2:
                continue
            gap, is_code = abs(far[-1] - nearest), set(far) <= set(codes)
            alone_negative = is_code and far[-1] <= -9 and nearest >= 0
            if alone_negative or (gap > 3 * others.std() and (is_code or len(others) >= 0.9 * len(column))):
                for value in far:
                    description = (
                        f"row {(column == value).idxmax()}, column {column.name!r}: {value:.15g} is far from the "
                        f"other values, which run from {others.min():g} to {others.max():g}"
                    )
                    yield Outlier(value, description, value in codes or gap > 3 * (others.max() - others.min()))
                break
