"""An experiment's spreadsheet, typed for the analysis of covariance. What could mean two things is refused."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import pandas as pd

from distill.analysis.ancova.model import Ancova, ancova
from distill.analysis.ancova.outliers import outliers
from distill.data.tables import Table, read_table
from distill.data.tables.names import MISSING, case_may_matter, folded, label_key, person_keys
from distill.errors import UserError

PERSON = r"(participant|subject|subj|student|person|respondent|patient|learner|user) ?(id|no|number|code)?|[ps]?id"
NAME = r"((full|participant|student) ?)?name|e-?mail"


def ancova_of_file(
    path: Path | str,
    outcomes: Sequence[str],
    group: str,
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    cluster: str | None = None,
    *,
    ids: Sequence[str] = (),
    missing: Sequence[str] = (),
    keep: Sequence[str] = (),
    case: str | None = None,
) -> Ancova:
    """The arguments are the options of `distill ancova`."""
    table = read_table(Path(path), expect=[*outcomes, group, *covariates, *categorical])

    def spelt(names: Sequence[str]) -> list[str]:
        return [str(table.column(name).name) for name in names]

    outcomes, covariates, categorical = spelt(outcomes), spelt(covariates), spelt(categorical)
    (group,), clusters = spelt([group]), spelt([cluster] if cluster else [])
    covariates += [name for name in categorical if name not in covariates]
    reader = _Reader(table, set(map(label_key, missing)), set(map(label_key, keep)), case)
    people = pd.DataFrame({name: reader.numbers(name) for name in outcomes})
    scored = people.notna().any(axis=1)
    for name in [group, *covariates, *clusters]:
        if name in [group, *clusters, *categorical] or not table.holds_numbers(name):
            people[name] = reader.categories(name, scored & (name not in clusters))
        else:
            people[name] = reader.numbers(name, " If this covariate holds categories, give it to --categorical.")
    if list(ids) != ["none"]:
        _check_one_row_each(replace(table, frame=table.frame[scored]), spelt(ids), list(people), clusters)
    result = ancova(people, outcomes, group, covariates, clusters[0] if clusters else None)
    return replace(result, warnings=[*result.warnings, *reader.notes])


@dataclass
class _Reader:
    table: Table
    missing: set[str]  # The values that the user calls missing, and those that the user calls real, as label keys.
    keep: set[str]
    case: str | None
    notes: list[str] = field(default_factory=list)

    def cells(self, name: str) -> pd.Series:
        cells = self.table.column(name)
        return cells.mask(cells.isin([cell for cell in cells.unique() if label_key(cell) in self.missing]), "")

    def numbers(self, name: str, advice: str = "") -> pd.Series:
        try:
            values = replace(self.table, frame=self.cells(name).to_frame()).numbers(name)
        except UserError as error:
            raise UserError(f"{error}{advice}") from error
        values = values.mask(values.map("{:.15g}".format).isin(self.missing))  # The file may write 999 as 999,00.
        for outlier in outliers(values):
            if outlier.doubtful and (value := f"{outlier.value:.15g}") not in self.keep:
                raise UserError(
                    f"{self.table.path}, {outlier.description}. Correct it, or add --missing={value} if it stands "
                    f"for no value, or --keep={value} if it is real."
                )
        return values

    def categories(self, name: str, counted: pd.Series) -> pd.Series:
        """Each category under its first spelling. Many `counted` rows under a name such as NA may be a category."""
        cells = self.cells(name)
        spellings = cells.unique().tolist()
        # A control group may be called "none", and a minus beside a plus is a name too.
        real = self.keep | {"none"} | ({"-"} if any(set(cell) & set("+±") for cell in spellings) else set())
        marks = [cell for cell in spellings if folded(cell) in MISSING and label_key(cell) not in real]
        named = cells.mask(cells.isin(marks))
        keys = named.map(self.keys(name, [cell for cell in spellings if cell not in marks]))
        for mark in filter(None, marks):
            if (size := (cells[counted] == mark).sum()) > max(1, keys[counted].value_counts().median() / 4):
                raise UserError(
                    f"{self.table.path}, column {name!r}: {size:,} people have {mark!r}, which could be a category. "
                    f"Add --keep={mark} if it is one, or --missing={mark} to leave them out."
                )
        return named.groupby(keys).transform("first")

    def keys(self, name: str, spellings: list[str]) -> dict[str, str]:
        """The same key for the spellings of one category."""
        same: dict[str, list[str]] = {}
        for spelling in spellings:
            same.setdefault(label_key(spelling, keep_case=self.case == "keep"), []).append(spelling)
        for merged in (merged for merged in same.values() if len(merged) > 1):
            for one, other in combinations(merged, 2):
                if not self.case and case_may_matter(one, other):
                    raise UserError(
                        f"{self.table.path}, column {name!r}: {one!r} and {other!r} differ only in letter case. "
                        "Add --case keep if they are two categories, or --case ignore if they are one."
                    )
            self.notes.append(f"In {name}, {' and '.join(map(repr, merged))} count as one category.")
        return {spelling: key for key, merged in same.items() for spelling in merged}


def _check_one_row_each(table: Table, ids: list[str], used: list[str], clusters: list[str]) -> None:
    """A person on two rows would count twice, unless those rows are one cluster."""
    frame = table.frame
    unused = [name for name in frame if name not in used and frame[name].nunique() > max(4, len(frame) / 50)]
    numbered, named = ([name for name in unused if re.fullmatch(kind, label_key(name))] for kind in (PERSON, NAME))
    keys = [ids] if ids else [[name] for name in numbered or named]
    if not keys and len(distinct := frame.drop_duplicates()) > 10 and any(distinct[name].is_unique for name in unused):
        keys = [list(frame)]  # Some column names the people, whatever its heading.
    for columns in keys:
        if set(columns) & set(clusters) and len(columns) == 1:
            continue
        known = frame[columns][~frame[columns[0]].str.lower().isin(MISSING)]
        people = known.apply(lambda column: pd.Series(person_keys(column.tolist()), column.index))
        if (again := people.duplicated()).any():
            second = again.idxmax()
            first = (people == people.loc[second]).all(axis=1).idxmax()
            raise UserError(
                f"{table.path}, rows {first} and {second} have the same {', '.join(columns[:5])} "
                f"({', '.join(known.loc[second])[:60]}), and a person must not count twice. Keep one row. If they are "
                "different people, give --id the columns that tell people apart, or none."
            )
