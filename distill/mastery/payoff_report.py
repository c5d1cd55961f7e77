"""The files that `payoff` writes."""

from pathlib import Path

import pandas as pd

from distill.analysis.page import Page
from distill.data.tables.write import write_csv
from distill.mastery import plots
from distill.mastery.payoff import FOLDS, LEAST_LEARNERS, RESAMPLES, Payoff, gain_column
from distill.mastery.report import with_interval

PAYOFF_FILES = ["payoff.csv", "report.html", *plots.files("payoff")]
ADDED = {"mastery": "the net", "tracing": "tracing", "both": "both"}


def overview(table: pd.DataFrame) -> pd.DataFrame:
    """Every model's scores on all answers, from `Payoff.table`."""
    rows = []
    for _, row in table[table.earlier_problems == "all"].iterrows():
        rows.append((row.baseline, "", f"{row.log_loss:.4f}", "", f"{row.auc:.4f}"))
        for addition, name in ADDED.items():
            loss, auc = (f"{row[f'{score}_with_{addition}']:.4f}" for score in ("log_loss", "auc"))
            rows.append(("", name, loss, _gain(row, addition, "log_loss"), auc))
    return pd.DataFrame(rows, columns=["Baseline", "Added", "Log loss", "Saved [95 % interval]", "AUC"]).replace(
        "nan", ""
    )


def _gain(row: pd.Series, addition: str, score: str) -> str:
    name = gain_column(addition, score)
    return with_interval(row[name], row[f"{name}_low"], row[f"{name}_high"], "+z.4f")


def add_payoff(page: Page, table: pd.DataFrame, figure: Path) -> None:
    page.table(overview(table))
    caption = (
        f"What each addition saves, with 95 % intervals from {RESAMPLES:,} resamples of the learners "
        "(not corrected for multiple comparisons; "
        f"a row of under {LEAST_LEARNERS} learners has none and is not drawn). Above zero, it helps."
    )
    page.figure(plots.plot_payoff(table, figure), caption)
    for baseline, rows in table.groupby("baseline", sort=False):
        page.heading(f"Added to: {baseline}", level=3)
        for score, name in [("log_loss", "Log loss"), ("auc", "AUC")]:
            columns = {"Earlier problems": rows.earlier_problems, "Answers": rows.answers.map("{:,}".format)}
            columns[name] = rows[score].map("{:.4f}".format).replace("nan", "")
            for addition, added in ADDED.items():
                columns[f"Gain from {added}"] = rows.apply(_gain, axis=1, args=(addition, score))
            page.table(pd.DataFrame(columns))


def write_payoff(result: Payoff, out: Path | str, title: str = "The payoff of mastery") -> pd.DataFrame:
    """Write payoff.csv and the report, and return the table."""
    out, table, log = Path(out), result.table(), result.log
    write_csv(out / "payoff.csv", table)
    page = Page(title)
    page.paragraph(
        f"{len(log.correct):,} answers by {len(log.learners):,} learners on {len(log.exercises):,} exercises. Each is "
        f"predicted from that learner's earlier answers, by models fitted on other learners ({FOLDS} folds). Every "
        "baseline knows the exercise, and “no record” knows nothing else. “Exercise record” has the learner's "
        "answers to it so far, and “overall record” also those to all exercises. These are logistic regressions. "
        "“Recent record” is boosted trees, which also see records that weigh recent answers most."
    )
    for note in log.notes:
        page.paragraph(note)
    add_payoff(page, table, out / "payoff")
    page.write(out / "report.html")
    return table
