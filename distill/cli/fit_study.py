"""What `distill fit` does with its overrides: it runs them as a study, and ships the best model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from distill.cli.configs import compose, without_hydra
from distill.cli.console import say
from distill.cli.fit_summary import print_summary
from distill.cli.launch import run_study
from distill.cli.overrides import key_of
from distill.cli.setup import check_settings, load_data
from distill.data.dataset import Dataset
from distill.data.splits import VALIDATION_SHARE
from distill.errors import UserError
from distill.files import atomic, write_json
from distill.models.saved import load_model, save_calibrated
from distill.outputs import output_folder
from distill.predict.calibrate import rarity
from distill.predict.choose import LINEAR, Model, best_of, models_of, retrained, validated
from distill.predict.trial import try_out
from distill.results.records import Condition
from distill.results.study import Study
from distill.tasks.metrics import Metric, default_metrics, find_metric
from distill.teachers.column import Column

FEW_LABELS_SHARE = 0.2
ENOUGH_VALIDATION_ROWS, SMALLEST_VALIDATION_SHARE = 1500, 0.02
FOR_RARE_CLASSES = {"classification": "balanced_accuracy", "multilabel": "macro_f1"}


def fit(out: Path, overrides: list[str], inputs: Sequence[Path | None]) -> None:
    with output_folder("fit", out, ["model", "metrics.json"], inputs):
        config, seeds, *_ = check_settings(without_hydra(compose(overrides)))
        if len(seeds) > 1:
            raise UserError("fit trains one seed, such as seeds=[7]. To compare over seeds, use distill train.")
        data, splitting = load_data(config)
        split = splitting.split(data, seeds[0])
        labels = data.labels[torch.cat([split.train, split.validation])]
        counts = labels.bincount(minlength=len(data.classes)) if data.task.name == "classification" else labels.sum(0)
        metrics = shown_metrics(data, counts, config["metric"])

        def trained(*changes: str, report: bool = True) -> list[Model]:
            kept = [override for override in overrides if key_of(override) not in map(key_of, changes)]
            own: list[Condition] = []  # The folder may also hold those of an earlier run.
            run_study([*kept, *changes], summary=False, report=report, after=own.extend)
            return models_of(Study(out), own, seeds[0])

        if few := not len(split.validation):
            say("Labels are few, so it trains twice: without a fifth of them to choose and calibrate, then with all.")
            if config["dataset"].get("test") is None:
                say("No model learns from the rows that are held out for the scores. With --test FILE, none are.")
            models = trained(f"dataset.validation={FEW_LABELS_SHARE}", "dataset.select=false", report=False)
        else:
            share = min(VALIDATION_SHARE, max(SMALLEST_VALIDATION_SHARE, ENOUGH_VALIDATION_ROWS / len(labels)))
            models = trained(f"dataset.validation={splitting.validation or round(share, 3)}")
        study = Study(out)
        models = [validated(study, model, counts, metrics[0]) for model in models]
        if few:
            models = retrained(models, trained("dataset.validation=0"))

        best = best_of(models, ["student", LINEAR], metrics[0])
        if best is None:
            raise UserError("This strategy trains no student, so there is no model to ship.")
        with atomic(out / "model") as scratch:
            save_calibrated(out / best.result.model_path, scratch, best.calibration)
        trial = try_out(
            load_model(out / "model", allow=[config["student"]["_target_"].split(".")[0]]), data, split.test
        )
        scores = trial.evaluation.metrics()
        if data.agreement:
            scores = {name.replace("accuracy", "agreement"): value for name, value in scores.items()}
        write_json(out / "metrics.json", scores)
    print_summary(study, models, best, metrics, trial, column_answers(config["teacher"], data, split.test))


def column_answers(teacher: Mapping[str, Any], data: Dataset, rows: Tensor) -> tuple[Tensor, Tensor] | None:
    """A teacher's column as logits, and the labels, on those of the rows that it answers."""
    if data.answers is None or data.agreement:
        return None
    logits = Column(teacher["column"]).own_inputs(data).take(rows)
    answered = logits.isfinite().all(1)
    return (logits[answered], data.labels[rows][answered]) if answered.any() else None


def shown_metrics(data: Dataset, counts: Tensor, wanted: str | None) -> list[Metric]:
    """The first chooses the model. With a rare class, plain accuracy would favour a model that never finds it."""
    lopsided = data.task.name in FOR_RARE_CLASSES and bool(rarity(counts).any())
    fair = FOR_RARE_CLASSES[data.task.name] if lopsided else None
    names = filter(None, [wanted, fair, *default_metrics(data.task.name)])
    return [find_metric(name, data.task.name) for name in dict.fromkeys(names)][:2]
