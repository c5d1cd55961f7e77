"""results.csv: a row per learner and seed."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from distill.data.tables.write import write_csv
from distill.results.records import Condition, Result
from distill.results.study import Study

COLUMNS = [
    *("experiment", "condition", "dataset", "strategy", "role", "peer", "seed"),
    *("test_accuracy", "test_loss", "validation_accuracy", "steps", "train_seconds", "labels", "parameters"),
    *("model_path", "subset", "status", "error"),
]


def write_results(study: Study) -> None:
    with study.lock():
        conditions = study.conditions()
        write_rows(study.folder, ((condition, study.results(condition)) for condition in conditions))


def write_rows(folder: Path, conditions: Iterable[tuple[Condition, list[Result]]]) -> None:
    """Write results that were read already. The caller holds the study's lock."""
    rows = [
        {
            **vars(result),
            "experiment": condition.experiment,
            "condition": condition.name,
            "dataset": condition.dataset,
            "strategy": condition.strategy,
            "subset": condition.subset,
            "status": "ok" if result.error is None else "failed",
            "error": result.error or "",
        }
        for condition, results in conditions
        for result in sorted(results, key=lambda result: (result.role, result.seed, result.peer))
    ]
    scores = dict.fromkeys(["test_accuracy", "test_loss", "validation_accuracy"], float)
    write_csv(folder / "results.csv", pd.DataFrame(rows, columns=COLUMNS).astype(scores))
