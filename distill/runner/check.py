"""One step of every lesson with throwaway models, so that a misfit shows before any training."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor, nn

from distill.errors import NotApplicable, UserError
from distill.models.build import check_kind
from distill.plan.lessons import Learner, Lesson
from distill.runner.state import refuse_if_it_saw_the_test_set
from distill.teachers.class_order import CONFIRMING_EXAMPLES, confirm_order
from distill.training.batches import Material
from distill.training.lab import Lab
from distill.training.step import Classroom

EXAMPLES = 4


def rehearse(lessons: Sequence[Lesson], seed: int, lab: Lab) -> None:
    """It also compiles the fast kernels, which keeps that out of the training time."""
    if not lessons:
        raise UserError("This strategy has nothing to train.")
    lab = lab.alone()
    trained: set[Learner] = set()
    for lesson in lessons:
        for learner in lesson.frozen:
            if learner.train and learner not in trained:
                raise UserError(f"The {learner.name} teaches before any lesson has trained it.")
        for learner in lesson.terms:
            if not learner.train:
                raise UserError(f"This strategy trains the {learner.name}, which is set to be used as it is.")
        trained.update(lesson.terms)
        pool = lesson.lead.examples.pool_of(lab.split(seed))
        lesson.lead.examples.check_count(len(pool))
        room = classroom(lesson, pool[:EXAMPLES], seed, lab)
        with _explained("The lesson cannot run with these models, losses and optimizer", NotApplicable), room.running():
            room.set_modes()
            room.step(next(room.feed.batches(0)), 0)
            room.settle()
        del room


def classroom(lesson: Lesson, rows: Tensor, seed: int, lab: Lab) -> Classroom:
    """The lesson on these rows alone, with untrained models."""
    live = lesson.live(bool(lab.data.augment))
    models, stored = {}, {}
    for learner in lesson.learners:
        model, logits = _try_model(learner, rows, seed, lab)
        if learner in live:
            models[learner] = [model]
        else:
            stored[learner] = logits
    with _explained("The lesson cannot be set up"):
        return Classroom(lesson, models, [Material(seed, 0, rows, lab.data.labels[rows], stored)], lab)


def _try_model(learner: Learner, rows: Tensor, seed: int, lab: Lab) -> tuple[nn.Module, Tensor]:
    check_kind(learner.model, lab.data, learner.role)
    misfit = f"The {learner.role}, {learner.model.name}, does not fit the data"
    with _explained(misfit):
        model = lab.model(learner, seed)
        logits = lab.logits(learner, model, rows)
    if logits.shape != (len(rows), len(lab.data.classes)):
        raise UserError(
            f"{misfit}: it gives shape {tuple(logits.shape)} for {len(rows)} examples "
            f"of {len(lab.data.classes)} classes."
        )
    refuse_if_it_saw_the_test_set(learner, model, seed, lab)
    if not learner.train and learner.model.options.get("class_order", ()) is None:
        sample = lab.split(seed).train[:CONFIRMING_EXAMPLES]
        confirm_order(lab.logits(learner, model, sample), lab.data.labels[sample], lab.data.classes)
    return model, logits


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
