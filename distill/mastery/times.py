"""The order of a log's answers, from a column of numbers or of dates as spreadsheets write them."""

import numpy as np
import pandas as pd

from distill.data.tables import Table
from distill.errors import UserError
from distill.mastery.outcomes import row_slices

YEAR_LAST = r"^(\d\d?)[./-](\d\d?)[./-](?:20)?(\d\d)\b,?"
ADVICE = "Use numbers, or dates as 2024-03-31 14:05."


def time_ranks(table: Table, name: str) -> np.ndarray:
    """Each row's rank in time, from 0. Rows with the same time have the same rank."""
    column = table.column(name)
    if column.str.contains(r"[/:]|\d[-.]\d+[-.]\d|[A-Za-z]{3}").mean() > 0.5:
        readings = _readings(column)
    else:
        readings = [table.numbers(name)]
    complete = [times for times in readings if times.notna().all()]
    if not complete:
        row = min(readings, key=lambda times: times.isna().sum()).isna().idxmax()
        raise UserError(f"{table.path}, row {row}, column {name!r}: {column[row][:40]!r} gives no order. {ADVICE}")
    orders = [_ranks(times.to_numpy()) for times in complete]
    if not np.array_equal(orders[0], orders[-1]):
        row = (complete[0] != complete[-1]).idxmax()
        raise UserError(
            f"{table.path}, row {row}, column {name!r}: {column[row][:40]!r} could start with the day or the month, "
            f"and the answers' order depends on which. {ADVICE}"
        )
    return orders[0]


def _ranks(times: np.ndarray) -> np.ndarray:
    order, ranks = np.argsort(times, kind="stable"), np.zeros(len(times), np.int32)
    times = times[order]
    ranks[order[1:]] = np.cumsum(times[1:] != times[:-1], dtype=np.int32)
    return ranks


def _readings(column: pd.Series) -> list[pd.Series]:
    """The dates, read both day first and month first where the year comes last."""
    parts = [column.iloc[rows] for rows in row_slices(len(column), 4)]  # Parsing takes many times the text's memory.
    if not column.str.contains(r"^\d\d?[./-]\d\d?[./-]").any():
        return [pd.concat(map(_dates, parts))]
    forms = r"20\3-\2-\1", r"20\3-\1-\2"
    return [pd.concat(_dates(part.str.replace(YEAR_LAST, form, regex=True)) for part in parts) for form in forms]


def _dates(text: pd.Series) -> pd.Series:
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    # The lenient parser swaps a day and a month as it sees fit, so it gets only what has words: Mar, PM.
    worded = times.isna() & text.str.contains(r"[A-Za-z]{2}") & ~text.str.match(r"\d{4}-(?:1[3-9]|[23]\d)")
    clock = times.isna() & text.str.fullmatch(r"\d\d?:[\d:.]+")
    times = times.fillna(pd.to_datetime(text[worded | clock], format="mixed", utc=True, errors="coerce"))
    return times.dt.tz_localize(None)
