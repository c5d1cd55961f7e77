"""The files that `fit --topics` writes, among them a page for a teacher to read and print."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from distill.analysis.page import write_html
from distill.data.tables.write import write_csv
from distill.mastery.fit import Fit
from distill.mastery.report import exercise_table, warnings
from distill.mastery.status import RULE, STATUSES
from distill.mastery.topics import Topics

TOPICS_FILES = ["topics.csv", "exercises.csv", "report.html"]
SHOWN_LEARNERS = 200
TOPICS_ACROSS = 5  # So many columns fit the width of a sheet of paper.


def write_topics(result: Topics, out: Path, title: str, notes: list[str]) -> pd.DataFrame:
    """Write the tables and the page, and return each topic's number of learners by status."""
    counts: Counter[tuple[str, str]] = Counter()
    shown: list[dict] = []
    topics, learners = list(result.fits), len(result.p_mastered)

    def tables() -> Iterator[pd.DataFrame]:
        for table in result.tables():
            counts.update(table.groupby(["topic", "status"], observed=True).size().to_dict())
            shown.extend(table[: SHOWN_LEARNERS * len(topics) - len(shown)].to_dict("records"))
            yield table

    write_csv(out / "topics.csv", tables())
    exercises = pd.concat({topic: exercise_table(fit) for topic, fit in result.fits.items()}, names=["topic"])
    write_csv(out / "exercises.csv", exercises.reset_index("topic"))
    overview = pd.DataFrame(
        {"Topic": topics} | {name.capitalize(): [counts[t, name] for t in topics] for name in STATUSES}
    )
    rows = [shown[at : at + len(topics)] for at in range(0, len(shown), len(topics))]
    rows.sort(key=lambda row: _alphabetical(str(row[0]["learner"])))
    write_html(
        out / "report.html",
        "mastery/topics.html.jinja",
        title=title,
        learners=learners,
        overview=zip(overview.to_numpy().tolist(), map(_shares_right, result.fits.values()), strict=True),
        topics=topics,
        separates=[fit.net.separates for fit in result.fits.values()],
        rows=rows,
        parts=np.array_split(range(len(topics)), -(-len(topics) // TOPICS_ACROSS)),
        left_out=result.warnings,
        doubts=doubts(result),
        notes=[RULE, sharing_note(result), *notes],
    )
    return overview


def doubts(result: Topics) -> list[str]:
    return [f"{topic}: {warning}" for topic, fit in result.fits.items() for warning in warnings(fit)]


def sharing_note(result: Topics) -> str:
    sharing = result.sharing
    if np.isnan(sharing.log_loss_apart):
        return "Each topic is judged by its own answers alone."
    losses = f"a log loss of {sharing.log_loss_shared:.4f} against {sharing.log_loss_apart:.4f}"
    if sharing.spread:
        return f"A learner's other topics count too, since that predicts held-out answers better ({losses})."
    return f"Each topic is judged alone: the other topics do not clearly help on held-out answers ({losses})."


def _alphabetical(name: str) -> tuple[int, str]:
    """Émile sorts among the Es, and 9 before 10."""
    return len(name) * name.isdecimal(), unicodedata.normalize("NFKD", name).casefold()


def _shares_right(result: Fit) -> list[str]:
    """How well the weaker and the stronger group do, or all learners if there are no two groups."""
    net = result.net
    return [f"{100 * share:.0f} %" for share in (net.class_means if net.separates else [net.shares @ net.class_means])]
