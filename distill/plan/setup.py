"""The parts that a config names, and the phrases that strategies are written in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from distill.plan.lessons import Learner, Lesson, Loss, Term
from distill.plan.settings import StrategyOptions
from distill.recipe import Recipe


@dataclass(frozen=True)
class Setup:
    student: Learner
    teacher: Learner
    label_loss: Loss
    losses: Sequence[Loss]
    options: StrategyOptions = field(default_factory=StrategyOptions)
    assistant: Recipe | None = None

    def on_labels(self, *learners: Learner) -> list[Lesson]:
        """A lesson on labels for each, unless it was trained elsewhere."""
        return [Lesson({learner: [Term(self.label_loss)]}) for learner in learners if learner.train]

    def pretraining(self, *learners: Learner) -> list[Lesson]:
        return self.on_labels(*learners) if self.options.pretrain else []

    def learning_from(
        self, *sources: Learner, ensemble: bool = False, view: Recipe | None = None, source_view: Recipe | None = None
    ) -> list[Term]:
        """The labels, and the mean loss against each source, or the loss against their mean output."""
        targets = [sources] if ensemble else [(source,) for source in sources]
        weight = self.options.weight / max(1, len(targets))
        terms = [Term(self.label_loss, (), self.options.label_weight)]
        terms += [Term(loss, target, weight, view, source_view) for loss in self.losses for target in targets]
        return [term for term in terms if term.weight * term.loss.weight > 0]

    def teaching(self, *chain: Learner) -> list[Lesson]:
        """Each learner in turn learns from the one before it."""
        return [Lesson({pupil: self.learning_from(source)}) for source, pupil in pairwise(chain)]

    def peers(self, count: int | None = None, like: Learner | None = None) -> list[Learner]:
        """The student, which has the control's starting weights, and others like it that start from their own."""
        first = like or self.student
        others = range(1, count or self.options.peers)
        return [first, *(replace(first, name=f"{first.name} {number}") for number in others)]

    def view(self, function: Callable[..., Any], **options: Any) -> Recipe:
        """A view for a learner or a term, from a function such as those of `distill.views`."""
        return Recipe(function, options)

    def snapshot(self, learner: Learner) -> Learner:
        """A frozen copy of the learner as it is when a lesson starts."""
        return replace(learner, name=f"{learner.name}'s snapshot", copy_of=learner)

    def moving_average(self, learner: Learner, decay: float | None = None) -> Learner:
        """A source whose weights are an exponential moving average of the learner's."""
        decay = self.options.decay if decay is None else decay
        return replace(learner, name=f"{learner.name}'s moving average", copy_of=learner, decay=decay)


Strategy = Callable[[Setup], list[Lesson]]
