"""The files that `fit` writes."""

from pathlib import Path

import numpy as np
import pandas as pd

from distill.analysis.page import Page
from distill.data.tables.write import write_csv
from distill.mastery import plots
from distill.mastery.fit import Fit
from distill.mastery.outcomes import discount
from distill.mastery.status import RULE, tally
from distill.wording import listed

FIT_FILES = ["model.json", "learners.csv", "exercises.csv", "report.html"]
FIT_FILES += plots.files("exercises", "mastery", "log_likelihood")
PLOTTED, TABULATED = 40, 300  # The page shows so many exercises, and exercises.csv has them all.


def summary(result: Fit) -> str:
    best, net = result.runs[0], result.net
    return (
        f"{len(result.outcomes.learners):,} learners, {len(net.exercises):,} exercises, {len(net.shares)} classes. "
        f"P(mastered) is {net.prior:.3f} and the log-likelihood {result.log_likelihood:.4f}. "
        f"The best restart {'converged in' if best.converged else 'stopped after'} {len(best.trace)} iterations; "
        f"{result.agreeing} of {len(result.runs)} reached that maximum." + _weighing(result)
    )


def _weighing(result: Fit) -> str:
    if result.outcomes.counts is None:
        return ""
    if (correlation := result.net.correlation) is None:
        return f" Doing well on an exercise means over {100 * result.net.threshold:g} % right."
    return (
        f" Every answer is evidence, and ten to one exercise count as {10 * discount(np.array(10), correlation):.1f}."
    )


def warnings(result: Fit) -> list[str]:
    """The fit's own, and those about what "mastered" means in it."""
    net, found = result.net, list(result.warnings)
    if not net.separates:
        return found
    low, high = result.limits
    clearly, names = high[-1, 1:] < low[0, 1:], np.array(net.exercises, object)
    if against := list(names[net.backwards & clearly]):
        found.append(
            f"Doing well on {listed(against)} counts against mastery in this fit, which misjudges those who did. Such "
            "exercises are coded the other way round, repeat one another or are of another topic: see --ignore."
        )
    if perhaps := list(names[net.backwards & ~clearly]):
        found.append(
            f"Doing well on {listed(perhaps)} counts against mastery in this fit. It may be chance, if few tried: "
            "check how they are marked, or leave them out with --ignore."
        )
    weakest, *_, strongest = net.class_means
    if strongest < 0.6:
        found.append(
            f"Even those who count as having mastered the topic do well only {100 * strongest:.0f} % of the time."
        )
    if weakest > 0.8:
        found.append(
            f"Even those who count as not having mastered the topic do well {100 * weakest:.0f} % of the time."
        )
    return found


def write_fit(result: Fit, out: Path | str, title: str = "Mastery") -> pd.DataFrame:
    """Write the model, the learners' and the exercises' tables and the report, and return the learners'."""
    out, net, outcomes = Path(out), result.net, result.outcomes
    # A log's learners are judged as `predict` would judge them. The post's rule keeps the plain estimates.
    learners = (net if outcomes.counts is None or net.correlation is None else net.cautious()).mastery(outcomes)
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
    page.figure(
        plots.plot_mastery(learners.p_mastered, out / "mastery"), f"{tally(learners.status)} learners.csv has each."
    )
    page.paragraph(RULE)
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
    table = exercise_table(result)
    write_csv(out / "exercises.csv", table)
    page.heading("Classes")
    shares = map(with_interval, net.shares, low[:, 0], high[:, 0])
    page.table(pd.DataFrame({"Class": names, "Share of learners [95 % interval]": list(shares)}))

    page.heading("Exercises")
    # The gap between the classes' intervals sets the order, so an exercise that few tried cannot lead by luck.
    order = np.argsort(high[0, 1:] - low[-1, 1:], kind="stable")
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


def exercise_table(result: Fit) -> pd.DataFrame:
    net, (low, high) = result.net, (limit[:, 1:] for limit in result.limits)
    columns = {"exercise": net.exercises, "learners": result.outcomes.answers(axis=0)}
    for k, name in enumerate(plots.class_names(len(net.shares))):
        prefix = f"p_well_{name.replace(' ', '_')}"
        columns |= {prefix: net.well[k], f"{prefix}_low": low[k], f"{prefix}_high": high[k]}
    return pd.DataFrame(columns | {"separation": net.well[-1] - net.well[0], "backwards": net.backwards})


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
