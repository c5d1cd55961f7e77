"""An evaluation as files: its metrics, its classes and a page."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from distill.analysis.figures import COLORS, new_figure, save_figure
from distill.analysis.page import Page
from distill.analysis.statistics import wilson
from distill.data.tables.write import write_csv
from distill.files import write_json
from distill.predict.evaluate import Evaluation, joined
from distill.tasks.metrics import find_metric

FILES = ["metrics.json", "classes.csv", "reliability.png", "reliability.pdf", "report.html"]
CONFUSIONS = 20
BINS = 10


def write_evaluation(evaluation: Evaluation, out: Path, title: str, precision: float | None = None) -> list[str]:
    """Returns the findings as a few sentences."""
    metrics = evaluation.metrics(precision)
    sentences = summary(evaluation, metrics)
    page = Page(title)
    for sentence in sentences:
        page.paragraph(sentence)
    is_number = evaluation.model.task.name == "regression"
    if not is_number:
        add_classes(page, evaluation, out)
        add_reliability(page, evaluation, out)
    if evaluation.mistakes:
        measure = "Error" if is_number else "Probability"
        page.heading("Largest errors" if is_number else "Most confident mistakes")
        page.paragraph("Wrong labels often show up here.")
        rows = [
            (row, example, written(label), written(prediction), f"{badness:.3f}")
            for badness, row, example, label, prediction in evaluation.mistakes
        ]
        table = pd.DataFrame(rows, columns=["Row", "Example", "Label", "Prediction", measure])
        page.table(table if table.Example.any() else table.drop(columns="Example"))
    write_json(out / "metrics.json", metrics)
    page.write(out / "report.html")
    return sentences


def summary(evaluation: Evaluation, metrics: dict[str, Any]) -> list[str]:
    scores = []
    for name in evaluation.parts:
        metric = find_metric(name, evaluation.model.task.name)
        value = f"{100 * metrics[name]:.1f} %" if metric.scale == 100 else f"{metrics[name]:.3f}"
        scores.append(f"{metric.title} {value}")
    sentences = [f"On {evaluation.rows:,} labelled rows: {', '.join(scores)}."]
    if evaluation.unlabelled:
        sentences.append(f"{evaluation.unlabelled:,} rows have no label, and were skipped.")
    if evaluation.empty:
        sentences.append(f"{evaluation.empty:,} labelled rows have no text, and count like the others.")
    if "threshold" not in metrics:
        return sentences
    wanted = f"{100 * metrics['precision']:g} % precision"
    if metrics["threshold"] is None:
        return [*sentences, f"No threshold gives {wanted} on these rows."]
    _, confidence, right = joined(evaluation.picks)
    kept = right[confidence >= metrics["threshold"]]
    low, high = wilson(kept.mean(), len(kept))
    return [
        *sentences,
        f"For {wanted}, accept a prediction whose probability is at least {metrics['threshold']}. That covers "
        f"{100 * metrics['coverage']:.1f} % of the predictions. The precision's 95 % interval is {100 * low:.1f} to "
        f"{100 * high:.1f} %, and a little hopeful, as these rows chose the threshold.",
    ]


def add_classes(page: Page, evaluation: Evaluation, out: Path) -> None:
    classes = evaluation.classes()
    write_csv(out / "classes.csv", classes)
    page.heading("Classes, the weakest first")
    table = classes[classes.f1.notna()].sort_values("f1", kind="stable")
    shares = ["precision", "recall", "f1"]
    table[shares] = table[shares].map(lambda share: "" if np.isnan(share) else f"{100 * share:.1f}")
    page.table(table.set_axis(["Class", "Precision (%)", "Recall (%)", "F1 (%)", "Rows", "Predicted"], axis=1))
    if evaluation.confusions:
        names = evaluation.model.classes
        page.heading("Commonest confusions")
        rows = [
            (names[label], names[prediction], f"{count:,}", f"{100 * count / evaluation.sizes[label]:.1f}")
            for (label, prediction), count in evaluation.confusions.most_common(CONFUSIONS)
        ]
        page.table(pd.DataFrame(rows, columns=["Label", "Prediction", "Rows", "Share of the label's rows (%)"]))


def add_reliability(page: Page, evaluation: Evaluation, out: Path) -> None:
    _, confidence, right = joined(evaluation.picks)
    picks = pd.DataFrame({"confidence": confidence, "right": right.astype(float)})
    bins = picks.groupby(np.ceil(confidence * BINS).clip(1))
    means, sizes = bins.mean(), bins.size()
    figure, ((reliability, histogram),) = new_figure(1, 2, (7.6, 3.4))
    reliability.plot([0, 1], [0, 1], color=COLORS[-1], linewidth=1, linestyle="--")
    reliability.plot(means.confidence, means.right, marker="o")
    reliability.set(xlabel="Probability of the predicted label", ylabel="Share that is right")
    histogram.bar((sizes.index - 0.5) / BINS, sizes, 0.9 / BINS)
    histogram.set(xlabel="Probability of the predicted label", ylabel="Predictions", xlim=(0, 1))
    page.heading("Reliability")
    caption = "Points below the diagonal are overconfident. Those with few predictions behind them are noisy."
    page.figure(save_figure(figure, out / "reliability"), caption)


def written(label: str | float | list[str]) -> str:
    return f"{label:.4g}" if isinstance(label, float) else label if isinstance(label, str) else "; ".join(label)
