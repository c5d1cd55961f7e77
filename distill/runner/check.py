"""The check before training: one step of every lesson with throwaway models, so that a misfit shows at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from distill.data.dataset import Inputs, Tensors, each
from distill.errors import NotApplicable, UserError, require
from distill.models.inference import call
from distill.models.protocol import HasNotes
from distill.plan.lessons import Learner, Lesson
from distill.runner.lessons import LessonRunner
from distill.runner.models import fits_itself
from distill.teachers.class_order import CONFIRMING_EXAMPLES, confirm_order
from distill.training.batches import SeedData
from distill.training.step import TrainStep

EXAMPLES = 4


def check_lessons(lessons: Sequence[Lesson], seed: int, runner: LessonRunner) -> list[str]:
    """Returns the models' notes for the report. It also compiles the kernels, which keeps that out of the timing."""
    require(bool(lessons), "This strategy has nothing to train.")
    trained: set[Learner] = set()
    notes: list[str] = []
    for lesson in map(runner.with_defaults, lessons):
        _check_task(lesson, runner.data.task.name)
        for source in lesson.frozen:
            ready = not source.train or (source.copy_of or source) in trained or source.decay is not None
            require(ready, f"The {source.name} teaches before any lesson has trained it.")
        for learner in lesson.terms:
            require(learner.train, f"This strategy trains the {learner.name}, which is set to be used as it is.")
            require(
                not fits_itself(learner) or not (lesson.transfers or len(lesson.terms) > 1),
                f"The {learner.role}, {learner.model.name}, learns only from labels, and not from another model.",
            )
        trained.update(lesson.terms)
        pool = lesson.lead.examples.pool_of(runner.split(seed))
        lesson.lead.examples.check_count(len(pool))
        if fits_itself(lesson.lead):
            _try_model(lesson.lead, pool[:EXAMPLES], seed, runner, notes)
        else:
            one_step(trial(lesson, pool[:EXAMPLES], seed, runner, notes))
    return list(dict.fromkeys(notes))


def _check_task(lesson: Lesson, task: str) -> None:
    require(
        lesson.surest is None or task == "classification",
        f"Rounds keep the shares of classes, so they cannot serve {task}. Leave out strategy.rounds.",
    )
    for term in lesson.all_terms:
        tasks = getattr(term.loss.recipe.target, "tasks", [task])
        if task not in tasks:
            raise NotApplicable(
                f"The loss {term.loss.recipe.name} is for {' and '.join(tasks)}, and cannot serve {task}."
            )


def one_step(step: TrainStep) -> None:
    with _explained("The lesson cannot run with these models, losses and optimizer", NotApplicable), step.running():
        step(next(step.batches_from(0)), 0)
        step.settle()


def trial(lesson: Lesson, rows: Tensor, seed: int, runner: LessonRunner, notes: list[str]) -> TrainStep:
    """The lesson on these rows and a few unlabelled ones, with untrained models."""
    unlabeled = runner.split(seed).unlabeled[: EXAMPLES * lesson.transfers]
    tried = {who: _try_model(who, torch.cat([rows, unlabeled]), seed, runner, notes) for who in lesson.learners}
    live = runner.models.live(lesson)
    if fitted := [source for source in live if fits_itself(source)]:
        raise NotApplicable(f"The {fitted[0].role}, {fitted[0].model.name}, gives only logits of the clean inputs.")
    stored = {learner: logits for learner, (_, logits) in tried.items() if learner not in live}
    data = SeedData(seed, 0, rows, runner.data.labels[rows], unlabeled, stored)
    with _explained("The lesson cannot be set up"):
        return runner.trainer.step(lesson, {who: [tried[who][0]] for who in live}, [data], runner.compute.alone())


def _try_model(
    learner: Learner, rows: Tensor, seed: int, runner: LessonRunner, notes: list[str]
) -> tuple[nn.Module, Tensor]:
    models, data = runner.models, runner.data
    models.check_kind(learner)
    misfit = f"The {learner.role}, {learner.model.name}, does not fit the data"
    with _explained(misfit):
        model = runner.trainer.build(learner, seed)
        if fits_itself(learner):
            return model, torch.zeros(len(rows), len(data.classes))
        _try_extreme_rows(model, models.inputs(learner, model))
        logits = models.logits(learner, model.to(models.compute.device), rows)
    require(
        logits.shape == (len(rows), len(data.classes)),
        f"{misfit}: it gives shape {tuple(logits.shape)} for {len(rows)} examples of {len(data.classes)} classes.",
    )
    if not learner.train and learner.model.options.get("class_order", ()) is None and data.labels.ndim == 1:
        sample = runner.split(seed).train[:CONFIRMING_EXAMPLES]
        found = models.teaching_logits(learner, model, sample)
        answered = found.isfinite().all(1)
        confirm_order(found[answered], data.labels[sample][answered], data.classes)
    notes += model.notes if isinstance(model, HasNotes) else []
    return model, logits


@torch.no_grad()
def _try_extreme_rows(model: nn.Module, inputs: Inputs) -> None:
    """The rows with the lowest and the highest whole number, which a model's table may have no place for.

    The model moves to the CPU for this. On a GPU such a fault names no cause, and breaks every later job too.
    """
    if isinstance(inputs, Tensors) and not inputs.first.is_floating_point():
        values = inputs.first.flatten(1).long()
        rows = torch.stack([values.amin(1).argmin(), values.amax(1).argmax()]).cpu()
        call(model.cpu().eval(), each(Tensor.cpu, inputs.take(rows)))


@contextmanager
def _explained(problem: str, refusal: type[UserError] | None = None) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if refusal:
            raise refusal(str(error)) from error
        raise
    except OSError:
        raise
    except Exception as error:
        raise UserError(f"{problem}: {type(error).__name__}: {error}") from error
