"""An analysis of covariance as tables, a figure and a page."""

from pathlib import Path
from textwrap import fill

import numpy as np
import pandas as pd

from distill.analysis.ancova.model import Ancova
from distill.analysis.figures import COLORS, new_panels, save_figure
from distill.analysis.page import Page
from distill.data.tables.write import write_csv

FILES = ["ancova.csv", "means.csv", "differences.csv", "means.png", "means.pdf", "report.html"]


def write_ancova(result: Ancova, out: Path | str, title: str = "Analysis of covariance") -> Path:
    """Write the tables, the figure and the report, and return the report's path."""
    out = Path(out)
    for name, table in zip(FILES, [result.tests, result.means, result.differences], strict=False):
        write_csv(out / name, table)
    page = Page(title)
    page.paragraph(summary(result))
    for warning in result.warnings:
        page.warning(warning)
    page.table(effect_table(result))
    method = "F is a cluster-robust Wald test; partial η² ignores the clusters. " if result.cluster else ""
    method += "Sums of squares are of type II. The outcomes' p values are not corrected for one another."
    if result.covariates:
        method += " Equal slopes tests all group × covariate terms together: a small p speaks against the adjustment."
    page.paragraph(method)
    kind = "Adjusted means" if result.covariates else "Means"
    caption = f"{kind}, with bars of ±2 standard errors. * p < .05, ** p < .01, *** p < .001, for the group's effect."
    page.figure(_plot(result, out / "means"), caption)
    page.heading("Means")
    if result.covariates:
        page.paragraph("An adjusted mean is the group's expected score at the whole sample's average covariates.")
    page.table(means_table(result))
    page.heading("Differences")
    page.paragraph("p is Holm-corrected over the pairs of groups within an outcome; the intervals are not.")
    rows = [
        (r.outcome, r.group, r.baseline, f"{r.difference:+.2f} [{r.ci_low:+.2f}, {r.ci_high:+.2f}]", _p(r.p_holm))
        for r in result.differences.itertuples()
    ]
    page.table(pd.DataFrame(rows, columns=["Outcome", "Group", "Baseline", "Difference [95 % interval]", "p"]))
    page.write(out / "report.html")
    return out / "report.html"


def summary(result: Ancova) -> str:
    text = f"The effect of {result.group}"
    text += f", adjusted for {', '.join(result.covariates)}." if result.covariates else ", with no covariates."
    if result.cluster:
        text += f" Tests and standard errors allow for clusters of {result.cluster}, where a blank is a group of one."
    left_out, rows = result.tests.left_out, result.tests.n[0] + result.tests.left_out[0]
    if left_out.nunique() == 1:
        return f"{text} {left_out[0]:,} of {rows:,} rows left out for missing values."
    counts = ", ".join(f"{count:,} for {name}" for name, count in zip(result.tests.outcome, left_out, strict=True))
    return f"{text} Of {rows:,} rows, left out for missing values: {counts}."


def effect_table(result: Ancova) -> pd.DataFrame:
    tests = result.tests
    columns = {
        "Outcome": tests.outcome,
        "n": tests.n.map("{:,}".format),
        "F": tests.F.map("{:.2f}".format),
        "df": [f"{row.df_effect}, {round(row.df_error, 1):.10g}" for row in tests.itertuples()],
        "p": tests.p.map(_p),
        "Partial η²": tests.partial_eta_squared.map("{:.3f}".format).str.removeprefix("0"),
    }
    return pd.DataFrame(columns | ({"Equal slopes, p": tests.slopes_p.map(_p)} if result.covariates else {}))


def means_table(result: Ancova) -> pd.DataFrame:
    rows = [
        (r.outcome, r.group, f"{r.n:,}", f"{r.mean:.2f} ({r.sd:.2f})", f"{r.adjusted_mean:.2f} ({r.se:.2f})")
        for r in result.means.itertuples()
    ]
    return pd.DataFrame(rows, columns=["Outcome", "Group", "n", "Mean (SD)", "Adjusted mean (SE)"])


def _p(p: float) -> str:
    return "not testable" if np.isnan(p) else "< .001" if p < 0.001 else f"{p:.3f}".removeprefix("0")


def _plot(result: Ancova, path: Path) -> Path:
    groups = list(result.means.group.unique())
    width = float(np.clip(0.4 + 0.95 * len(groups), 2.3, 9))
    across = max(int(9.5 // width), 1)
    figure, axes = new_panels(len(result.tests), across, (width if len(result.tests) > 1 else max(width, 3.2), 3.1))
    for panel, test in zip(axes.flat, result.tests.itertuples(), strict=False):
        means = result.means[result.means.outcome == test.outcome]
        colors = [COLORS[groups.index(group) % len(COLORS)] for group in means.group]
        at = np.arange(len(means))
        panel.bar(at, means.adjusted_mean, 0.62, yerr=2 * means.se, color=colors, capsize=4, error_kw={"linewidth": 1})
        labels = [fill(str(group), 12, max_lines=3, placeholder="…") for group in means.group]
        panel.set_xticks(at, labels, rotation=90 if len(groups) > 9 else 0)
        stars = "*" * sum(test.p < level for level in (0.05, 0.01, 0.001))
        panel.set_title(f"{fill(str(test.outcome), 24, max_lines=3, placeholder='…')} {stars}".strip(), fontsize=10)
    for panel in axes[:, 0]:
        panel.set_ylabel("Adjusted mean" if result.covariates else "Mean")
    return save_figure(figure, path)
