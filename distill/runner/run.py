"""Runs one condition on its seeds and records it in a study."""

import contextlib
import os
import shutil
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from distill.files import atomic
from distill.plan.lessons import Learner, Lesson
from distill.results.records import Condition, Outputs, Result
from distill.results.study import Study
from distill.runner.environment import environment
from distill.runner.keys import fingerprint
from distill.runner.lessons import Course, Progress, part_of
from distill.runner.state import Standing
from distill.training.lab import Lab


@dataclass(frozen=True)
class Label:
    """How a condition appears in its study."""

    experiment: str
    name: str
    strategy: str
    student: Learner
    baseline: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    config: str = ""  # as YAML
    named: bool = False  # by the user or a preset, so it stays apart from an equal condition


def run_condition(
    lessons: Sequence[Lesson],
    seeds: Sequence[int],
    course: Course,
    label: Label,
    out: Path,
    progress: Progress = lambda done: None,
) -> list[Result]:
    lab = course.lab
    study = lab.world.on_leader(lambda: Study.create(out))
    condition = lab.world.on_leader(
        lambda: study.register(_describe(lessons, seeds, lab, label), label.config, label.named)
    )
    results: list[Result] = []
    finished = 0
    for group in course.groups(lessons[-1], seeds):
        try:
            standings = course.run(lessons, group, partial(part_of, progress, finished, len(group), len(seeds)))
        except OSError:
            raise  # the machine's fault: these seeds stay missing, and a rerun continues them
        except Exception as error:
            if lab.world.leads:
                _record_failure(study, condition, lessons, group, f"{type(error).__name__}: {error}", lab)
            raise
        for seed, own in standings.items():
            results += lab.world.on_leader(partial(_record, study, condition, seed, own, lab))
        finished += len(group)
        if finished < len(seeds) and lab.world.leads:  # a long job shows each seed as it ends
            from distill.results.events import write_events

            write_events(study, condition)
    return results


def validation_score(results: Sequence[Result]) -> float:
    """What a search or a sweeper maximises: the students' mean validation accuracy. A failed seed scores 0."""
    students = [result for result in results if result.role == "student"] or results
    return statistics.fmean(result.validation_accuracy or 0.0 for result in students)


def _describe(lessons: Sequence[Lesson], seeds: Sequence[int], lab: Lab, label: Label) -> Condition:
    data = lab.data
    return Condition(
        experiment=label.experiment,
        name=label.name,
        dataset=data.name,
        strategy=label.strategy,
        identity=lab.condition_identity(lessons),
        data_digest=fingerprint(data.digest, lab.splitting),
        classes=data.classes,
        settings=label.settings,
        student=fingerprint(label.student, lab.identity),
        baseline=label.baseline,
        subset=data.subset,
        data_notes=data.notes + lab.splitting.notes(),
        environment=environment(lab.device, lab.world.size),
        seeds=list(seeds),
    )


def _record(
    study: Study, condition: Condition, seed: int, standings: dict[Learner, Standing], lab: Lab
) -> list[Result]:
    results, predicted = [], {}
    numbers: Counter[str] = Counter()
    for learner, standing in standings.items():
        result = replace(standing.result, role=learner.role, peer=numbers[learner.role], seed=seed)
        numbers[learner.role] += 1
        if standing.model:
            result.model_path = f"models/{condition.folder}/seed-{seed}/{result.learner}"
            with study.lock(), atomic(study.folder / result.model_path) as scratch:
                shutil.copytree(standing.model, scratch, copy_function=_link)
        if standing.predicted:
            predicted[result.learner] = np.eye(len(lab.data.classes))[standing.predicted]
        results.append(result)
    test = lab.split(seed).test
    study.record(condition, seed, results, Outputs(test.numpy(), lab.data.labels[test].numpy(), predicted))
    return results


def _record_failure(
    study: Study, condition: Condition, lessons: Sequence[Lesson], seeds: Sequence[int], error: str, lab: Lab
) -> None:
    done = {result.seed for result in study.results(condition) if not result.error}
    failed = {learner: Standing().failed(error) for lesson in lessons for learner in lesson.terms}
    with contextlib.suppress(OSError):
        for seed in set(seeds) - done:
            _record(study, condition, seed, failed, lab)


def _link(source: str, target: str) -> None:
    """A hard link takes no space, and outlives the store."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
