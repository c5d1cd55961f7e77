"""The files that `trace` writes."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from distill.analysis.figures import COLORS, new_panels, save_figure
from distill.analysis.page import Page
from distill.data.tables.write import write_csv
from distill.mastery import plots
from distill.mastery.baum_welch import NAMES
from distill.mastery.status import RULE, STATUSES, SURE, tally
from distill.mastery.tracing import LEAST_GAIN, MOST_SLIP, Trace
from distill.wording import listed

TRACE_FILES = ["skills.csv", "learners.csv", "trajectories.csv", "report.html", "learning.png", "trajectories.png"]
PANELS, ACROSS = 6, 3
PLOTTED_ANSWERS = 30
TABULATED = 300  # skills.csv has them all.


def write_trace(trace: Trace, out: Path, title: str = "Mastery over time") -> list[str]:
    """Write the tables and the report, and return the lines that sum them up."""
    log, skills, learners = trace.log, trace.skills, trace.learners()
    write_csv(out / "skills.csv", skills)
    write_csv(out / "learners.csv", learners)
    write_csv(out / "trajectories.csv", trace.trajectories())
    lines = [
        f"{len(log.correct):,} answers by {len(log.learners):,} learners on {len(skills):,} skills. "
        f"The log-likelihood is {skills.log_likelihood.sum():.2f}.",
        f"By learner and skill, after the last answer. {tally(learners.status)}",
    ]
    page = Page(title)
    for text in [*lines, RULE, *log.notes]:
        page.paragraph(text)
    for warning in (warnings := _warnings(trace)):
        page.warning(warning)

    page.heading("Skills")
    caption = "The share of right answers by the answer's number (dots) and what tracing expects (line)."
    page.figure(_plot_learning(trace, out / "learning"), f"{caption} These skills have the most answers.")
    page.paragraph(
        "Prior: the chance of mastery before the first answer. Learn and forget: of gaining or losing it after each. "
        "Guess: of being right without it. Slip: of being wrong with it. The last columns count learners."
    )
    shown = skills.nlargest(TABULATED, "answers")
    status = learners.groupby(["skill", "status"], observed=False).size().unstack().reindex(shown.skill, fill_value=0)
    columns = {"Skill": shown.skill, "Answers": shown.answers.map("{:,}".format)}
    columns |= {name.capitalize(): shown[name].map("{:.3f}".format) for name in NAMES}
    page.table(pd.DataFrame(columns | {name.capitalize(): status[name].to_numpy() for name in STATUSES}))

    page.heading("Learners")
    caption = f"The probability of mastery at each answer, which is right (filled) or wrong (hollow); {SURE} is dashed."
    page.figure(_plot_trajectories(trace, out / "trajectories"), f"{caption} trajectories.csv has every learner's.")
    page.write(out / "report.html")
    return lines + [f"Warning: {warning}" for warning in warnings]


def _warnings(trace: Trace) -> list[str]:
    skills, warnings = trace.skills, []
    if flat := list(skills.skill[~skills.separates]):
        warnings.append(
            f"On {listed(flat)}, mastery raises the share right by under {100 * LEAST_GAIN:.0f} points, or to under "
            f"{100 * (1 - MOST_SLIP):.0f} %. So every status there is too little evidence."
        )
    if unfinished := list(skills.skill[~trace.tracer.converged]):
        warnings.append(f"The fit of {listed(unfinished)} did not converge, so its parameters are uncertain.")
    return warnings


def _panels(titles: list[str], x: str, y: str) -> tuple:
    figure, axes = new_panels(len(titles), ACROSS, (2.5, 2), border=1)
    # The margins are fixed, since measuring the labels takes as long as fitting the model.
    (width, height), spacing = figure.get_size_inches(), {"wspace": 0.2, "hspace": 0.45}
    figure.set_layout_engine(None)
    figure.subplots_adjust(
        left=0.75 / width, bottom=0.65 / height, right=1 - 0.2 / width, top=1 - 0.5 / height, **spacing
    )
    for panel, title in zip(axes.flat, titles, strict=False):
        panel.set_title(title, fontsize=9, y=1)
        panel.set(ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.supxlabel(x, fontsize=10)
    figure.supylabel(y, fontsize=10)
    return figure, axes.flat


def _plot_learning(trace: Trace, path: Path) -> Path:
    skills = trace.skills[trace.skills.answers > 0].nlargest(PANELS, "answers")
    figure, panels = _panels([plots.short(name, 28) for name in skills.skill], "Answer", "Share right")
    for panel, skill in zip(panels, skills.index, strict=False):
        rows = (trace.log.exercise == skill) & (trace.number <= PLOTTED_ANSWERS)
        table = pd.DataFrame({"seen": trace.log.correct[rows], "expected": trace.p_right[rows]})
        by_number = table.groupby(trace.number[rows])
        means = by_number.mean()[by_number.size() >= min(5, by_number.size().max())]
        panel.plot(means.seen, "o", markersize=3, color=COLORS[0])
        panel.plot(means.expected, color=COLORS[1])
    return save_figure(figure, path, pdf=False)


def _plot_trajectories(trace: Trace, path: Path) -> Path:
    """Examples from the longer sequences, spread evenly from the least to the most right."""
    answers, right = np.bincount(trace.sequence), np.bincount(trace.sequence, trace.log.correct)
    longer = np.flatnonzero(answers >= np.quantile(answers, 0.75, method="lower"))
    longer = longer[np.argsort((right / answers)[longer], kind="stable")]
    chosen = longer[np.unique(((np.arange(PANELS) + 0.5) / PANELS * len(longer)).astype(int))]
    names = zip(
        trace.log.learners.learner[trace.learner_of[chosen]], trace.skills.skill[trace.skill_of[chosen]], strict=True
    )
    titles = [f"{plots.short(str(learner), 28)}\n{plots.short(skill, 28)}" for learner, skill in names]
    figure, panels = _panels(titles, "Answer", "Probability of mastery")
    for panel, sequence in zip(panels, chosen, strict=False):
        rows = np.flatnonzero(trace.sequence == sequence)[-10 * PLOTTED_ANSWERS :]
        points = trace.number[rows], trace.p_mastered[rows]
        panel.axhline(SURE, color="0.7", linewidth=0.8, linestyle="--")
        panel.plot(*points, color=COLORS[0], linewidth=1)
        panel.scatter(
            *points, 14, np.where(trace.log.correct[rows], COLORS[0], "#ffffff"), edgecolors=COLORS[0], zorder=3
        )
    return save_figure(figure, path, pdf=False)
