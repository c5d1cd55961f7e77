"""The closing lines of `distill fit`."""

import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import binomtest
from torch import Tensor

from distill.cli.console import print_table, say
from distill.predict.choose import LINEAR, MAJORITY, Model, best_of
from distill.predict.trial import Trial
from distill.results.study import Study
from distill.tasks.metrics import Metric

Z = ndtri(0.975)
RARE_CLASSES_SHOWN = 3


def print_summary(
    study: Study,
    models: Sequence[Model],
    best: Model,
    metrics: Sequence[Metric],
    trial: Trial,
    answers: tuple[Tensor, Tensor] | None,
) -> None:
    """`answers` are a teacher's column and the labels, on the held-out rows that it answers."""
    evaluation, folder = trial.evaluation, study.folder / "model"
    shipped, agreement = evaluation.model, best.condition.agreement
    titles = {
        "student": "student",
        "teacher": "its teacher",
        LINEAR: "TF-IDF" if shipped.form["kind"] == "text" else "linear model",
        MAJORITY: "the mean" if shipped.task.name == "regression" else "majority guess",
    }
    rows = []
    for kind, title in titles.items():
        # A teacher agrees with its own answers, which says nothing.
        if (model := best_of(models, [kind], metrics[0])) and not (agreement and kind == "teacher"):
            scores = (with_interval(metric, *model.scored_on(study, "test", metric)) for metric in metrics)
            rows.append([title + " (shipped)" * (model is best), *scores])
        elif kind == "teacher" and answers:  # The study has no scores for a column with gaps.
            scores = (with_interval(metric, *map(Tensor.numpy, answers)) for metric in metrics)
            rows.append([f"{title}, on {len(answers[1]):,} rows", *scores])
    names = [metric.title.replace("accuracy", "agreement") if agreement else metric.title for metric in metrics]
    header = [name + " (%)" * (metric.scale == 100) for name, metric in zip(names, metrics, strict=True)]
    # A model with a tokenizer of its own reads the texts that the data set's tokenizer cut.
    say(
        *(note for note in best.condition.data_notes if "vocabulary" in shipped.form or " were cut at " not in note), ""
    )
    against = ", against the teacher's answers" if agreement else ""
    title = f"On {evaluation.rows:,} held-out rows{against}, with 95 % intervals"
    print_table(pd.DataFrame(rows, columns=["", *header]), title)
    if best.kind == LINEAR:
        say(f"The {titles[LINEAR]} is shipped, since it beat the student on the validation rows.")
    if shipped.task.name == "classification":
        rare = evaluation.classes()[np.array(shipped.calibration.decision) > 0].sort_values("support")
        for one in rare[rare.support > 0][:RARE_CLASSES_SHOWN].to_dict("records"):
            say(
                f"{one['class']!r} is rare, so predictions favour it: its recall is {100 * one['recall']:.0f} % and "
                f"its precision {100 * np.nan_to_num(one['precision']):.0f} %, on {one['support']:,} rows."
            )
        say(f"Its probabilities are off by {evaluation.metrics()['ece']:.3f} (expected calibration error).")
    megabytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
    quoted = shlex.quote(str(folder))
    say(
        f"It takes {megabytes:.1f} MB and {1000 * trial.seconds_for_one:.2g} ms for one row, and labels "
        f"{trial.rows_per_second:,.0f} rows a second in bulk. To use it:",
        f"  distill predict {quoted} NEW_FILE --out predictions.csv",
        f"  distill export {quoted} --out model.onnx --int8",
    )


def with_interval(metric: Metric, outputs: np.ndarray, labels: np.ndarray) -> str:
    score, count = metric(outputs, labels), len(labels)
    if metric.name == "accuracy":  # Wilson's interval stays wide when a few rows are all right.
        values = np.array([score, *binomtest(round(score * count), count).proportion_ci(method="wilson")])
    else:
        margin = Z * np.linalg.norm(metric.influence(outputs, labels, np.arange(count))[1])
        values = np.array([score, score - margin, score + margin])
    if metric.scale == 100:
        return "{:.1f} [{:.1f}, {:.1f}]".format(*100 * values.clip(-1 if "correlation" in metric.title else 0, 1))
    return "{:.4g} [{:.4g}, {:.4g}]".format(*values)
