"""A job as its study records it: the condition, and each seed's results, outputs and models."""

import contextlib
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from distill import __version__
from distill.errors import UserError
from distill.files import atomic, link
from distill.models.saved import read_description
from distill.plan.job import Job
from distill.plan.lessons import CLEAN, Lesson
from distill.results.records import Condition, Outputs, Result
from distill.results.study import Study
from distill.runner.environment import environment
from distill.runner.keys import built_in_sources, fingerprint
from distill.runner.lessons import LessonRunner
from distill.runner.models import fits_itself
from distill.runner.state import States


def describe(job: Job, runner: LessonRunner, notes: Sequence[str]) -> Condition:
    """The hashes leave out the rest of distill's source and the libraries' versions, so they outlive an upgrade."""
    data, listing, splitting, split = job.data, job.listing, runner.splitting, runner.split(job.seeds[0])
    lessons = [runner.with_defaults(lesson) for lesson in job.lessons]
    student = runner.with_defaults(job.setup.on_labels(replace(job.setup.student, train=True))[0]).lead
    chooses = runner.scorer.identity if splitting.selects else runner.scorer.cost
    shared = data.digest, splitting, chooses, job.runtime.precision, job.runtime.fast
    # The data's digest leaves out a column of answers, so that its students are compared with those that ignore it.
    answers = [data.answers()] if data.answers and any(lesson.frozen for lesson in lessons) else []
    resolved = {
        "dataset.validation": splitting.validation,
        "trainer.epochs": student.trainer.epochs,
        "optimizer.schedule": student.optimizer.schedule,
        "view": (student.view or CLEAN).name,
    }
    return Condition(
        experiment=listing.experiment,
        name=listing.name,
        dataset=data.name,
        strategy=listing.strategy,
        identity=fingerprint(lessons, built_in_sources(lessons), shared, *answers),
        data_digest=fingerprint(data.digest, replace(splitting, select=True)),
        classes=data.classes,
        settings={key: resolved.get(key, value) for key, value in listing.settings.items()},
        student=fingerprint(student, shared),
        baseline=listing.baseline,
        baselines=list(listing.baselines),
        task=data.task.name,
        metric=runner.scorer.metric.name,
        metrics=list(job.metrics),
        agreement=data.agreement,
        lessons=[_describe_lesson(lesson, runner, job.seeds[0]) for lesson in lessons],
        unlabeled=len(split.unlabeled),
        subset=data.subset,
        data_notes=[*data.notes, *job.splitting.notes(data), *notes],
        environment=environment(job.device, runner.compute.processes.size),
        seeds=list(job.seeds),
    )


def _describe_lesson(lesson: Lesson, runner: LessonRunner, seed: int) -> dict[str, Any]:
    split, examples = runner.split(seed), lesson.lead.examples
    terms = [
        {
            "loss": term.loss.recipe.name,
            "sources": [it.name for it in term.sources],
            "weight": term.weight * term.loss.weight,
        }
        for term in lesson.terms[lesson.lead]
    ]
    return {
        "learners": [
            {"name": who.name, "role": who.role, "model": who.model.name, "view": (who.view or CLEAN).name}
            | ({"view": CLEAN.name} if fits_itself(who) else {})
            for who in lesson.terms
        ],
        "terms": terms,
        "labelled": examples.count or len(examples.pool_of(split)),
        "unlabelled": len(split.unlabeled) * lesson.transfers,
        "selection": "best" if runner.splitting.selects and not fits_itself(lesson.lead) else "last",
    }


def scored(states: States, seed: int, runner: LessonRunner) -> list[Result]:
    """A result for each learner, with its loss on the test rows and its score on the validation rows."""
    split, results = runner.split(seed), []
    numbers: Counter[str] = Counter()
    for learner, state in states.items():
        result = replace(state.result, role=learner.role, peer=numbers[learner.role], seed=seed, version=__version__)
        numbers[learner.role] += 1
        if "test" in state.outputs:
            result.test_loss = runner.scorer(state.outputs["test"], split.test)[1]
        if len(logits := state.outputs.get("validation", split.validation[:0])):
            result.validation_score = runner.scorer(logits, split.validation)[0]
            if (labels := runner.data.labels[split.validation]).ndim == 1:
                result.validation_accuracy = int((logits.argmax(1) == labels).sum()) / len(labels)
        results.append(result)
    return results


def outputs(runner: LessonRunner, seed: int, name: str, logits: dict[str, Any] | None = None) -> Outputs:
    rows = getattr(runner.split(seed), name)
    return Outputs(rows.numpy(), runner.data.in_units(runner.data.labels[rows]).numpy(), logits or {})


def record(study: Study, condition: Condition, seed: int, states: States, runner: LessonRunner) -> None:
    results = scored(states, seed, runner)
    logits: dict[str, dict[str, Any]] = {"test": {}, "validation": {}}
    for result, state in zip(results, states.values(), strict=True):
        for name, values in state.outputs.items():
            logits[name][result.learner] = runner.data.in_units(values).numpy()
        if state.model:
            result.model_path = f"models/{condition.folder}/seed-{seed}/{result.learner}"
            with study.lock(), atomic(study.folder / result.model_path) as scratch:
                shutil.copytree(state.model, scratch, copy_function=link)
    study.record(condition, seed, results, *(outputs(runner, seed, name, own) for name, own in logits.items()))


def whole_seeds(study: Study, condition: Condition) -> set[int]:
    """The seeds that ended well, and whose models are still there and undamaged."""
    whole = study.finished(condition)
    for result in study.results(condition):
        with contextlib.suppress(UserError):
            if not result.model_path or read_description(study.folder / result.model_path):
                continue
        whole.discard(result.seed)
    return whole
