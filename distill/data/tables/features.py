"""A table's numeric and categorical columns as vectors. A model's form holds all that is needed to do it again."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import torch

from distill.data.dataset import Tensors
from distill.data.tables import Table
from distill.data.tables.names import MISSING, case_may_matter, folded, label_key
from distill.errors import UserError

Column = dict[str, Any]

MOST_CATEGORIES = 100
MOST_VALUES = 2**29  # Their vectors take 2 GB.


def encode(form: dict[str, Any], table: Table) -> Tensors:
    """The table's rows as a model with this form reads them. Columns are found by name, and others are ignored."""
    return Tensors(vectors(form["columns"], {spec["name"]: values_of(spec, table) for spec in form["columns"]}), form)


def column_type(table: Table, name: str, categorical: bool) -> Column:
    """What `values_of` must know of a column."""
    if not categorical and table.holds_numbers(name):
        return {"name": name, "type": "number"}
    spellings = pd.Series(table.column(name).value_counts().index[: 10 * MOST_CATEGORIES])
    keys = spellings.map(label_key)
    pairs = (pair for _, same in spellings.groupby(keys) for pair in combinations(same, 2))
    return {"name": name, "type": "category", "keep_case": any(case_may_matter(*pair) for pair in pairs)}


def values_of(column: Column, table: Table) -> pd.Series:
    """Floats with NaN for a gap, or one spelling of each category with "" for a gap."""
    cells = table.column(column["name"])
    if column["type"] == "category":
        gaps = set(MISSING) - {"none", "-"}
        keys = {cell: "" if folded(cell) in gaps else label_key(cell, column["keep_case"]) for cell in cells.unique()}
        return cells.map(keys)
    bare = cells.str.replace(r"^([-+]?)[$€£]\s*|\s*[$€£%]$", r"\1", regex=True)
    return replace(table, frame=bare.to_frame()).numbers(column["name"]) / np.where(cells.str.endswith("%"), 100, 1)


def fitted(column: Column, values: pd.Series) -> Column:
    """The column with its scaling or its categories, which come from these values alone."""
    if column["type"] == "category":
        counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        return column | {"categories": counts[counts > 1].index[:MOST_CATEGORIES].tolist()}
    low, median, high = values.quantile([0.25, 0.5, 0.75]).fillna(0)
    scale = next(spread for spread in (high - low, values.std(), 1) if spread > 0)
    return column | {"median": median, "scale": float(scale), "gaps": bool(values.isna().any())}


def vectors(columns: list[Column], values: dict[str, pd.Series]) -> torch.Tensor:
    widths = [len(column["categories"]) if "categories" in column else 1 + column["gaps"] for column in columns]
    rows = len(values[columns[0]["name"]])
    if rows * sum(widths) > MOST_VALUES:
        raise UserError(
            f"{rows:,} rows of {sum(widths):,} inputs are over the limit of {MOST_VALUES:,} values. Use fewer rows, "
            f"or leave out a column with many categories, such as {columns[np.argmax(widths)]['name']!r}."
        )
    result = np.zeros((rows, sum(widths)), np.float32)
    for column, part in zip(columns, np.split(result, np.cumsum(widths)[:-1], axis=1), strict=True):
        own = values[column["name"]]
        if column["type"] == "category":
            codes = pd.Index(column["categories"]).get_indexer(own)
            part[codes >= 0, codes[codes >= 0]] = 1
        else:
            # The inverse hyperbolic sine leaves usual values nearly as they are, and tames a long tail.
            part[:, 0] = np.arcsinh((own - column["median"]) / column["scale"]).fillna(0)
            part[:, 1:] = own.isna().to_numpy()[:, None]
    return torch.from_numpy(result)
