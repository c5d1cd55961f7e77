"""The defaults that depend on the data: a lesson's length, its evaluations, its schedule and its view."""

import math
from dataclasses import replace

from distill.data.dataset import Dataset
from distill.data.splits import Split, Splitting
from distill.models.protocol import SuggestsDrop, SuggestsEpochs
from distill.plan.lessons import CLEAN, Learner, Lesson, OwnView
from distill.plan.settings import Trainer
from distill.recipe import Recipe
from distill.training.batches import labelled_sizes
from distill.training.optimizers import full_batch_steps

EPOCHS = 100
FEWEST_STEPS = 1000  # With few labels an epoch is a step or two, and EPOCHS of them would train almost nothing.
FEWEST_STEPS_BETWEEN_EVALUATIONS = 50  # So that patience does not run out after a few dozen steps.
MOST_CURVE_POINTS = 10  # Where evaluations choose nothing, they only draw the curve.


def learner_with_defaults(learner: Learner, data: Dataset, splitting: Splitting, split: Split) -> Learner:
    """`split` is that of seed 0, so that all seeds get the same settings."""
    trainer, optimizer = learner.trainer, learner.optimizer
    per_epoch = len(labelled_sizes(learner, learner.examples.count or len(learner.examples.pool_of(split)))) or 1
    suggests = isinstance(model := learner.model.target, SuggestsEpochs) and not trainer.max_steps
    usual = model.usual_epochs if suggests else EPOCHS  # type: ignore[attr-defined]
    epochs = trainer.epochs or max(usual, math.ceil((trainer.max_steps or FEWEST_STEPS) / per_epoch))
    between = 1 if trainer.epochs else FEWEST_STEPS_BETWEEN_EVALUATIONS
    if not splitting.selects:
        between = math.ceil(min(epochs * per_epoch, trainer.max_steps or math.inf) / MOST_CURVE_POINTS)
    every = trainer.evaluate_every or per_epoch * math.ceil(between / per_epoch)
    # Where the last step counts, the rate falls so that the last step is a good one.
    settles = not (splitting.selects or trainer.epochs or full_batch_steps(optimizer))
    scarce = len(split.unlabeled) > 0 or splitting.has_few_labels(data)
    drop: dict[str, float] = {"drop": model.usual_drop} if isinstance(model, SuggestsDrop) else {}
    view = data.augment or (data.few_labels_view if scarce or drop else None)
    chosen = learner.view or (Recipe(view, drop) if view and not full_batch_steps(optimizer) else CLEAN)
    return replace(
        learner,
        trainer=replace(trainer, epochs=epochs, evaluate_every=every),
        optimizer=replace(optimizer, schedule=optimizer.schedule or ("cosine" if settles else "constant")),
        view=OwnView(chosen.target, chosen.options, learner.name) if learner.own_noise and chosen != CLEAN else chosen,
    )


def with_defaults(lesson: Lesson, data: Dataset, splitting: Splitting, split: Split) -> Lesson:
    terms = {}
    for learner, own in lesson.terms.items():
        if not lesson.transfers:  # It reads no unlabelled rows, so their share must not set it apart from an equal one.
            learner = replace(learner, trainer=replace(learner.trainer, unlabeled_share=Trainer.unlabeled_share))
        terms[learner_with_defaults(learner, data, splitting, split)] = own
    return replace(lesson, terms=terms)


def ramp_steps(steps: int, may_stop_early: bool) -> int:
    """The length that a loss's `ramp` is a share of. A lesson that may stop early seldom reaches its cap."""
    return min(steps, FEWEST_STEPS) if may_stop_early else steps
