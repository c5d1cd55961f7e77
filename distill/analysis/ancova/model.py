"""Analysis of covariance: do the groups of a human experiment differ, once covariates are adjusted for?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.regression.linear_model import OLS

from distill.analysis.ancova.clusters import ClusterRobust
from distill.analysis.ancova.outliers import outliers
from distill.analysis.statistics import holm
from distill.errors import UserError

MAX_LEVELS = 100


@dataclass
class Ancova:
    group: str
    covariates: list[str]
    cluster: str | None
    tests: pd.DataFrame  # a row per outcome
    means: pd.DataFrame  # a row per outcome and group
    differences: pd.DataFrame  # a row per outcome and pair of groups
    warnings: list[str]


def ancova(
    people: pd.DataFrame,
    outcomes: Sequence[str],
    group: str,
    covariates: Sequence[str] = (),
    cluster: str | None = None,
) -> Ancova:
    """`people` has a row each. A numeric covariate gets a slope, and any other a term for each of its values.

    Each outcome uses the rows that have it, the group and every covariate. A missing cluster is a group of one.
    """
    columns = [*outcomes, group, *covariates, *([cluster] if cluster else [])]
    for name in columns:
        if name not in people:
            raise UserError(f"There is no column {name!r}. The columns are: {', '.join(map(str, people))}.")
        if columns.count(name) > 1:
            raise UserError(f"The column {name!r} is given twice: each has one role.")
    tests, means, differences, warnings = [], [], [], []
    levels = list(people[group].dropna().unique())
    for outcome in outcomes:
        rows = people.dropna(subset=[outcome, group, *covariates])
        model = _Model(rows, outcome, group, levels, covariates, cluster)
        test = model.test()
        tests.append({"outcome": outcome, **test, "n": len(rows), "left_out": len(people) - len(rows)})
        means.append(model.means())
        differences.append(model.differences())
        warnings += model.warnings
        if test["slopes_p"] < 0.05:
            warnings.append(
                f"{outcome}: the covariates' slopes differ between the groups (p < .05), "
                "so the groups' difference depends on the covariates, and this test describes only its average."
            )
    for name in [*outcomes, *covariates]:
        if pd.api.types.is_numeric_dtype(people[name]):
            warnings += [f"In {outlier.description}." for outlier in outliers(people[name].astype(float))]
    tables = pd.DataFrame(tests), pd.concat(means, ignore_index=True), pd.concat(differences, ignore_index=True)
    return Ancova(group, list(covariates), cluster, *tables, list(dict.fromkeys(warnings)))


class _Regression:
    """Least squares, with the usual tests or, given clusters, robust ones."""

    def __init__(self, scores: np.ndarray, design: np.ndarray, clusters: np.ndarray | None) -> None:
        self.fit = OLS(scores, design).fit()
        self.robust = None if clusters is None else ClusterRobust(design, self.fit.resid, clusters)

    def spread(self, contrasts: np.ndarray) -> tuple[np.ndarray, float]:
        """The contrasts' covariance and its degrees of freedom."""
        if self.robust:
            return self.robust.spread(contrasts)
        return self.fit.cov_params(r_matrix=contrasts), self.fit.df_resid

    def f_test(self, contrasts: np.ndarray) -> tuple[float, int, float, float]:
        """F, its two degrees of freedom and p, for the hypothesis that all the contrasts are zero."""
        (covariance, df), estimate, terms = self.spread(contrasts), contrasts @ self.fit.params, len(contrasts)
        df_error = df - terms + 1 if self.robust else df  # Hotelling's T², as the covariance is itself a matrix
        if not df_error > 0 or np.linalg.matrix_rank(covariance) < terms:
            return np.nan, terms, np.nan, np.nan
        f = estimate @ np.linalg.solve(covariance, estimate) / terms * df_error / df
        return f, terms, df_error, stats.f.sf(f, terms, df_error)

    def estimate(self, contrast: np.ndarray) -> tuple[float, float, float, float, float]:
        """The value, its standard error, its 95 % limits and p."""
        covariance, df = self.spread(contrast[None])
        value, error = contrast @ self.fit.params, np.sqrt(covariance.item())
        radius = stats.t.ppf(0.975, df) * error
        return value, error, value - radius, value + radius, 2 * stats.t.sf(abs(value) / error, df)


class _Model:
    """One outcome. The design is a column per group and centred covariates, so it estimates the adjusted means."""

    def __init__(
        self, rows: pd.DataFrame, outcome: str, group: str, levels: list, covariates: Sequence[str], cluster: str | None
    ) -> None:
        self.outcome, self.scores = outcome, _finite(rows[outcome])
        present = set(rows[group])
        self.levels = [level for level in levels if level in present]
        self.warnings = [f"{outcome}: no complete rows in {level}." for level in levels if level not in present]
        if len(self.levels) < 2:
            found = f"only {self.levels[0]}" if self.levels else "none"
            raise UserError(f"{outcome}: comparing needs two groups in {group!r}, and its complete rows have {found}.")
        self.groups = _indicators(rows[group], self.levels)
        self.warnings += [
            f"The group {level} has one person. Is it misspelt?"
            for level, size in zip(self.levels, self.groups.sum(axis=0), strict=True)
            if size == 1
        ]
        self.design = self.groups
        for name in covariates:
            self._adjust_for(rows[name])
        if len(rows) <= self.design.shape[1]:
            raise UserError(f"{outcome}: {len(rows)} complete rows are too few for {self.design.shape[1]} parameters.")
        self.clusters = self._clusters(rows[cluster]) if cluster else None
        self.regression = _Regression(self.scores, self.design, self.clusters)
        if np.sqrt(self.regression.fit.ssr / len(rows)) <= 1e-12 * np.abs(self.scores).max():
            raise UserError(f"{outcome} does not vary beyond the groups and covariates, so there is nothing to test.")
        self.adjusted = np.eye(len(self.levels), self.design.shape[1])

    def _adjust_for(self, column: pd.Series) -> None:
        if column.nunique() == 1:
            self.warnings.append(f"{self.outcome}: {column.name} is the same for everyone, so it adjusts nothing.")
            return
        numeric = pd.api.types.is_numeric_dtype(column)
        terms = _finite(column)[:, None] if numeric else _indicators(column, list(column.unique()))[:, 1:]
        if not numeric and (lone := [repr(value) for value, size in column.value_counts().items() if size == 1]):
            self.warnings.append(f"One person alone has {', '.join(lone[:5])} as {column.name}. Is it misspelt?")
        self.design = np.hstack([self.design, (terms - terms.mean(axis=0)) / terms.std(axis=0)])
        if np.linalg.matrix_rank(self.design, rtol=1e-9) < self.design.shape[1] < len(column):
            raise UserError(
                f"{self.outcome}: the covariate {column.name!r} follows from the group or from earlier covariates, "
                "so their effects cannot be told apart. Leave it out."
            )

    def _clusters(self, column: pd.Series) -> np.ndarray:
        codes = pd.factorize(column)[0]
        codes = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
        for level, members in zip(self.levels, self.groups.T, strict=True):
            if len(set(codes[members > 0])) < 2:
                raise UserError(
                    f"{self.outcome}: all of {level} is one cluster of {column.name!r}, so the group's effect cannot "
                    f"be told from that cluster's. Leave {column.name!r} blank for people who worked alone."
                )
        return codes

    def test(self) -> dict[str, float]:
        contrasts = self.adjusted[1:] - self.adjusted[0]
        # With no interaction in the model, this is the type II sum of squares.
        ordinary = self.regression.fit.f_test(contrasts)
        effect = float(ordinary.fvalue) * len(contrasts)
        result = dict(zip(["F", "df_effect", "df_error", "p"], self.regression.f_test(contrasts), strict=True))
        if np.isnan(result["F"]):
            raise UserError(f"{self.outcome}: there are too few clusters to compare {len(self.levels)} groups.")
        slopes = zip(["slopes_F", "slopes_df_effect", "slopes_df_error", "slopes_p"], self._slopes(), strict=True)
        clusters = {} if self.clusters is None else {"clusters": self.clusters.max() + 1}
        return {**result, "partial_eta_squared": effect / (effect + ordinary.df_denom), **dict(slopes), **clusters}

    def _slopes(self) -> tuple[float, ...]:
        """The test of all group × covariate terms that the data can estimate."""
        covariates = self.design[:, len(self.levels) :]
        if not 0 < covariates.shape[1] * (len(self.levels) - 1) <= 10 * MAX_LEVELS:
            return (np.nan,) * 4
        products = np.hstack([covariates * member[:, None] for member in self.groups.T[1:]])
        unexplained = products - self.design @ np.linalg.lstsq(self.design, products)[0]
        directions, sizes, _ = np.linalg.svd(unexplained, full_matrices=False)
        design = np.hstack([self.design, directions[:, sizes > 1e-8 * np.sqrt(len(products))]])
        if not self.design.shape[1] < design.shape[1] < len(design):
            return (np.nan,) * 4
        return _Regression(self.scores, design, self.clusters).f_test(np.eye(design.shape[1])[self.design.shape[1] :])

    def means(self) -> pd.DataFrame:
        rows = []
        for level, members, contrast in zip(self.levels, self.groups.T, self.adjusted, strict=True):
            scores = pd.Series(self.scores[members > 0])
            adjusted = self.regression.estimate(contrast)[:4]
            rows.append((self.outcome, level, len(scores), scores.mean(), scores.std(), *adjusted))
        columns = ["outcome", "group", "n", "mean", "sd", "adjusted_mean", "se", "ci_low", "ci_high"]
        return pd.DataFrame(rows, columns=columns)

    def differences(self) -> pd.DataFrame:
        pairs = combinations(zip(self.levels, self.adjusted, strict=True), 2)
        rows = [(self.outcome, b, a, *self.regression.estimate(second - first)) for (a, first), (b, second) in pairs]
        columns = ["outcome", "group", "baseline", "difference", "se", "ci_low", "ci_high", "p"]
        table = pd.DataFrame(rows, columns=columns)
        return table.assign(p_holm=holm(list(table.p)))


def _indicators(column: pd.Series, levels: list) -> np.ndarray:
    if len(levels) > MAX_LEVELS:
        raise UserError(f"{column.name!r} has {len(levels):,} different values; categories can have {MAX_LEVELS}.")
    return np.column_stack([(column == level).to_numpy(float) for level in levels])


def _finite(column: pd.Series) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").astype(float)
    for row, value in column[~(values.abs() < 1e100)].head(1).items():
        raise UserError(f"Row {row}, column {column.name!r}: {value} is not a usable number.")
    return values.to_numpy()
