"""An experiment's spreadsheet, typed for the analysis of covariance."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from distill.analysis.ancova import Ancova, ancova
from distill.data.tables import Table, read_table
from distill.data.tables.names import label_key
from distill.errors import UserError

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", ".", "-"]  # not "none", which may name a control group
NUMBER = r"[-+−]?[$€£]?[.,]?\d[\d.,\s]*(e[-+]?\d+)?([%€]|\s[a-z]+)?"  # "21 years" is meant as one too


def ancova_of_file(
    path: Path | str,
    outcomes: Sequence[str],
    group: str,
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    cluster: str | None = None,
) -> Ancova:
    """`categorical` are covariates whose numbers only name categories."""
    table = read_table(Path(path), expect=[*outcomes, group, *covariates, *categorical])

    def spelt(names: Sequence[str]) -> list[str]:
        return [str(table.column(name).name) for name in names]

    outcomes, covariates, categorical = spelt(outcomes), spelt(covariates), spelt(categorical)
    (group,), clusters = spelt([group]), spelt([cluster] if cluster else [])
    covariates += [name for name in categorical if name not in covariates]
    used = table.frame[list(dict.fromkeys([*outcomes, group, *covariates, *clusters]))]
    table = replace(table, frame=used.apply(lambda column: column.mask(column.str.lower().isin(MISSING), "")))
    words = [group, *clusters, *categorical, *(name for name in covariates if not _holds_numbers(table, name))]
    people = pd.DataFrame({name: table.numbers(name) for name in outcomes})
    for name in [group, *covariates, *clusters]:
        try:
            people[name] = _categories(table.column(name)) if name in words else table.numbers(name)
        except UserError as error:
            raise UserError(f"{error} If this covariate holds categories, give it to --categorical.") from error
    return ancova(people, outcomes, group, covariates, clusters[0] if clusters else None)


def _holds_numbers(table: Table, name: str) -> bool:
    """Mostly numbers means numbers: a typo among ages must be reported, not turn each age into a category."""
    values = _categories(table.column(name)).dropna().str.lower()
    return values.empty or values.str.fullmatch(NUMBER).mean() > 0.5


def _categories(column: pd.Series) -> pd.Series:
    """Spellings of one value are one, under the first."""
    keys = column.map({value: label_key(value) for value in column.unique()})
    return column.groupby(keys).transform("first").mask(column == "")
