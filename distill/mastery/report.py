"""The files that `fit` and `payoff` write."""

from pathlib import Path

import numpy as np
import pandas as pd

from distill.analysis.page import Page
from distill.data.tables.write import write_csv
from distill.mastery import plots
from distill.mastery.fit import Fit
from distill.mastery.net import listed
from distill.mastery.payoff import FOLDS, LEAST_LEARNERS, RESAMPLES, Payoff

FIT_FILES = ["model.json", "learners.csv", "exercises.csv", "report.html"]
FIT_FILES += plots.files("exercises", "mastery", "log_likelihood")
PAYOFF_FILES = ["payoff.csv", "report.html", *plots.files("payoff")]
SURE = 0.9
PLOTTED, TABULATED = 40, 300  # exercises; exercises.csv has them all


def summary(result: Fit) -> str:
    best, net = result.runs[0], result.net
    return (
        f"{len(result.outcomes.learners):,} learners, {len(net.exercises):,} exercises, {len(net.shares)} classes. "
        f"P(mastered) is {net.prior:.3f} and the log-likelihood {result.log_likelihood:.4f}. "
        f"The best restart {'converged in' if best.converged else 'stopped after'} {len(best.trace)} iterations; "
        f"{result.agreeing} of {len(result.runs)} reached that maximum."
    )


def warnings(result: Fit) -> list[str]:
    """The fit's own, and one for exercises that count against mastery."""
    low, high = result.limits
    against = [name for name, worse in zip(result.net.exercises, high[-1, 1:] < low[0, 1:], strict=True) if worse]
    if not against:
        return result.warnings
    return [
        *result.warnings,
        f"Doing well on {listed(against)} counts against mastery in this fit, which misjudges those who did. Such "
        "exercises are coded the other way round, repeat one another or are of another topic: see --ignore.",
    ]


def tally(learners: pd.DataFrame) -> str:
    above, below = (learners.p_mastered > SURE).sum(), (learners.p_mastered < 1 - SURE).sum()
    text = (
        f"The probability of mastery is over {SURE} for {above:,} of the learners, under {1 - SURE:.1f} for {below:,}, "
        f"and in between for {len(learners) - above - below:,}."
    )
    silent = (learners.tried == 0).sum()
    return text + (f" Learners with no answers ({silent:,}) get the prior." if silent else "")


def write_fit(result: Fit, out: Path | str, title: str = "Mastery") -> pd.DataFrame:
    """Write the model, the learners' and the exercises' tables and the report, and return the learners'."""
    out, net, outcomes = Path(out), result.net, result.outcomes
    learners = net.mastery(outcomes)
    best = result.runs[0]
    net.save(out / "model.json", log_likelihood=result.log_likelihood, converged=best.converged)
    write_csv(out / "learners.csv", learners)
    page = Page(title)
    page.paragraph(summary(result))
    for warning in warnings(result):
        page.warning(warning)
    for note in outcomes.notes:
        page.paragraph(note)
    _add_parameters(page, result, out)

    page.heading("Learners")
    page.figure(plots.plot_mastery(learners.p_mastered, out / "mastery"), f"{tally(learners)} learners.csv has each.")
    if "condition" in learners:
        page.table(condition_table(learners))

    page.heading("Convergence")
    caption = "The log-likelihood by iteration for each restart, and its distance below the best (cut off at 1e-06)."
    page.figure(plots.plot_climb(result.runs, out / "log_likelihood"), caption)
    restarts = [(f"{run.trace[-1]:.4f}", len(run.trace), "yes" if run.converged else "no") for run in result.runs]
    page.table(pd.DataFrame(restarts, columns=["Restart's log-likelihood", "Iterations", "Converged"]))
    page.heading("Number of classes")
    page.paragraph("A lower BIC is better. One class, in which the exercises are independent, is there to compare.")
    page.table(bic_table(result))
    page.write(out / "report.html")
    return learners


def _add_parameters(page: Page, result: Fit, out: Path) -> None:
    net = result.net
    names = plots.class_names(len(net.shares))
    low, high = result.limits
    table = exercise_table(result, low[:, 1:], high[:, 1:])
    write_csv(out / "exercises.csv", table)
    page.heading("Classes")
    shares = map(with_interval, net.shares, low[:, 0], high[:, 0])
    page.table(pd.DataFrame({"Class": names, "Share of learners [95 % interval]": list(shares)}))

    page.heading("Exercises")
    order = np.argsort(high[0, 1:] - low[-1, 1:], kind="stable")  # by the gap, so that a lucky few do not lead
    kind = "Class of the data" if "condition" in result.outcomes.learners else "Exercise"
    caption = "The probability of doing well, with 95 % intervals. Those that separate most clearly come first."
    if len(order) > PLOTTED:
        caption += f" These are the first {PLOTTED} of {len(order):,}; exercises.csv has them all."
    page.figure(plots.plot_exercises(net, low[:, 1:], high[:, 1:], order[:PLOTTED], out / "exercises", kind), caption)
    shown = order[:TABULATED]
    columns = {kind: table.exercise[shown], "Learners": table.learners[shown].map("{:,}".format)}
    for k, name in enumerate(names):
        limits = (values[k, 1 + shown] for values in (net.parameters, low, high))
        columns[f"P(well | {name})"] = list(map(with_interval, *limits))
    page.table(pd.DataFrame(columns | {"Separation": table.separation[shown].map("{:+z.3f}".format)}))
    page.paragraph("Separation is the mastered class's probability less the weakest class's.")


def exercise_table(result: Fit, low: np.ndarray, high: np.ndarray) -> pd.DataFrame:
    net = result.net
    columns = {"exercise": net.exercises, "learners": result.outcomes.answers(axis=0)}
    for k, name in enumerate(plots.class_names(len(net.shares))):
        prefix = f"p_well_{name.replace(' ', '_')}"
        columns |= {prefix: net.well[k], f"{prefix}_low": low[k], f"{prefix}_high": high[k]}
    return pd.DataFrame(columns | {"separation": net.well[-1] - net.well[0]})


def condition_table(learners: pd.DataFrame) -> pd.DataFrame:
    conditions = learners.groupby(["experiment", "condition"], sort=False)
    columns = {
        "Students": conditions.size(),
        "Test accuracy, %": conditions.test_accuracy.mean().map(lambda share: f"{100 * share:.1f}"),
        "Mean P(mastered)": conditions.p_mastered.mean().map("{:.2f}".format),
    }
    return pd.DataFrame(columns).rename_axis(["Experiment", "Condition"]).reset_index()


def bic_table(result: Fit) -> pd.DataFrame:
    chosen = len(result.net.shares)
    rows = [
        (
            row.classes,
            row.parameters,
            f"{row.log_likelihood:.2f}",
            f"{row.bic:.2f}",
            "reported" if row.classes == chosen else "",
        )
        for row in result.candidates.itertuples()
    ]
    return pd.DataFrame(rows, columns=["Classes", "Parameters", "Log-likelihood", "BIC", ""])


def with_interval(value: float, low: float, high: float, style: str = ".3f") -> str:
    if np.isnan(value):
        return ""
    return f"{value:{style}}" + ("" if np.isnan(low) else f" [{low:{style}}, {high:{style}}]")


def payoff_table(rows: pd.DataFrame) -> pd.DataFrame:
    """One baseline's rows of `Payoff.table`, for reading."""
    columns = {"Earlier problems": rows.earlier_problems, "Answers": rows.answers.map("{:,}".format)}
    for score, name in [("log_loss", "Log loss"), ("auc", "AUC")]:
        gains = (rows[f"{score}_gain{end}"] for end in ("", "_low", "_high"))
        columns[name] = rows[score].map("{:.4f}".format).replace("nan", "")
        columns[f"{name} with mastery"] = rows[f"{score}_with_mastery"].map("{:.4f}".format).replace("nan", "")
        columns[f"{name} gain"] = [
            with_interval(gain, low, high, "+z.4f") for gain, low, high in zip(*gains, strict=True)
        ]
    return pd.DataFrame(columns)


def add_payoff(page: Page, table: pd.DataFrame, figure: Path) -> None:
    caption = (
        f"What the mastery feature gains, with 95 % intervals from {RESAMPLES:,} resamples of the learners "
        "(not corrected for multiple comparisons; "
        f"a row of under {LEAST_LEARNERS} learners has none and is not drawn). Above zero, it helps."
    )
    page.figure(plots.plot_payoff(table, figure), caption)
    for baseline, rows in table.groupby("baseline", sort=False):
        page.heading(f"Added to the {baseline}", level=3)
        page.table(payoff_table(rows))


def write_payoff(result: Payoff, out: Path | str, title: str = "The payoff of mastery") -> pd.DataFrame:
    """Write payoff.csv and the report, and return the table."""
    out, table, log = Path(out), result.table(), result.log
    write_csv(out / "payoff.csv", table)
    page = Page(title)
    page.paragraph(
        f"{len(log.correct):,} answers by {len(log.learners):,} learners on {len(log.exercises):,} exercises. Each is "
        f"predicted from that learner's earlier answers, by a net and a logistic regression fitted on other learners "
        f"({FOLDS} folds). One baseline knows the exercise and the learner's record on it so far (exercise record); "
        "the other also knows their record on all exercises (overall record)."
    )
    for note in log.notes:
        page.paragraph(note)
    add_payoff(page, table, out / "payoff")
    page.write(out / "report.html")
    return table
