"""results.csv: a row per learner and seed."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from distill.analysis.groups import Group
from distill.results.runs import RunSet
from distill.results.settings import differing_keys, setting_columns
from distill.tasks.metrics import Metric

COLUMNS = [
    *("experiment", "condition", "dataset", "strategy", "role", "peer", "seed"),
    *("test_accuracy", "test_loss", "validation_accuracy", "steps", "train_seconds", "labels", "parameters"),
    *("model_path", "subset", "status", "error"),
]


def results_frame(groups: Sequence[Group]) -> pd.DataFrame:
    keys = differing_keys([condition for group in groups for condition in group.conditions])
    rows = [
        row | {key: value for key, value in setting_columns(runs.condition, keys).items() if key not in COLUMNS}
        for group in groups
        for runs in group.run_sets
        for row in _rows(runs, group.metrics)
    ]
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*COLUMNS, *(key for row in rows for key in row)])))


def _rows(runs: RunSet, metrics: list[Metric]) -> Iterator[dict[str, Any]]:
    condition = runs.condition
    for result in sorted(runs.results, key=lambda result: (result.seed, result.peer)):
        scores = {f"test_{name}": score for name, score in result.scores.items()}
        for metric in metrics if result.seed in runs.by_seed else ():
            for peer, score in zip(runs.by_seed[result.seed], runs.peer_scores(metric, result.seed), strict=False):
                scores |= {f"test_{metric.name}": score} if peer is result else {}
        row = {key: value for key, value in vars(result).items() if key in COLUMNS} | scores
        row |= {} if result.validation_score is None else {f"validation_{condition.metric}": result.validation_score}
        yield {condition.calls(key): value for key, value in row.items() if value is not None} | {
            "experiment": condition.experiment,
            "condition": condition.name,
            "dataset": condition.dataset,
            "strategy": condition.strategy,
            "subset": condition.subset,
            "status": "ok" if result.error is None else "failed",
            "version": result.version,
        }
