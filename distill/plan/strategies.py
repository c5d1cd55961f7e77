"""Strategies: each is a function from a `Setup` to a list of lessons."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from distill.errors import UserError
from distill.plan.lessons import Learner, Lesson, Loss, Term
from distill.plan.settings import StrategyOptions
from distill.recipe import Recipe


@dataclass(frozen=True)
class Setup:
    """The parts that the config names, and the phrases that strategies are written in."""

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

    def learning_from(self, *sources: Learner, ensemble: bool = False) -> list[Term]:
        """The labels, and the mean loss against each source, or the loss against their mean output."""
        targets = [sources] if ensemble else [(source,) for source in sources]
        terms = [Term(self.label_loss, (), self.options.label_weight)]
        terms += [Term(loss, target, self.options.weight / len(targets)) for loss in self.losses for target in targets]
        return [term for term in terms if term.weight * term.loss.weight > 0]

    def teaching(self, *chain: Learner) -> list[Lesson]:
        """Each learner in turn learns from the one before it."""
        return [Lesson({pupil: self.learning_from(source)}) for source, pupil in pairwise(chain)]


Strategy = Callable[[Setup], list[Lesson]]


def copies(learner: Learner, count: int) -> list[Learner]:
    """The learner, and others like it that start from other weights."""
    return [learner, *(replace(learner, name=f"{learner.name} {number}") for number in range(1, count))]


def direct(setup: Setup) -> list[Lesson]:
    return setup.on_labels(setup.student)


def direct_longer(setup: Setup) -> list[Lesson]:
    """The control for "it only trained longer": the other strategies' second lesson, on labels alone."""
    return setup.on_labels(setup.student, setup.student)


def teacher_only(setup: Setup) -> list[Lesson]:
    return setup.on_labels(setup.teacher)


def passive(setup: Setup) -> list[Lesson]:
    teachers = copies(setup.teacher, setup.options.teachers)
    transfer = Lesson({setup.student: setup.learning_from(*teachers, ensemble=True)})
    return [*setup.on_labels(*teachers), *setup.pretraining(setup.student), transfer]


def active(setup: Setup) -> list[Lesson]:
    return _discussion(setup, copies(setup.student, setup.options.peers))


def mixed_peers(setup: Setup) -> list[Lesson]:
    """The student and a peer with the teacher's architecture. Only the student counts towards the verdict."""
    return _discussion(setup, [setup.student, replace(setup.teacher, examples=setup.student.examples)])


def _discussion(setup: Setup, peers: list[Learner]) -> list[Lesson]:
    terms = {peer: setup.learning_from(*(other for other in peers if other != peer)) for peer in peers}
    return [*setup.pretraining(*peers), Lesson(terms)]


def kdcl(setup: Setup) -> list[Lesson]:
    """Every peer learns from the mean of all peers' outputs."""
    peers = copies(setup.student, setup.options.peers)
    return [*setup.pretraining(*peers), Lesson(dict.fromkeys(peers, setup.learning_from(*peers, ensemble=True)))]


def assistant(setup: Setup) -> list[Lesson]:
    if setup.assistant is None:
        raise UserError("strategy=assistant needs a model of middle size: choose one with assistant=NAME.")
    middle = replace(setup.student, name="assistant", role="teacher", model=setup.assistant)
    first = [*setup.on_labels(setup.teacher), *setup.pretraining(middle, setup.student)]
    return [*first, *setup.teaching(setup.teacher, middle, setup.student)]


def born_again(setup: Setup) -> list[Lesson]:
    """Each generation starts from fresh weights and learns from the one before. The last is the student."""
    elders = [replace(elder, role="teacher") for elder in copies(setup.student, setup.options.generations)[1:]]
    return [*setup.on_labels(elders[0]), *setup.teaching(*elders, setup.student)]


BY_NAME: dict[str, Strategy] = {
    strategy.__name__: strategy
    for strategy in (direct, direct_longer, teacher_only, passive, active, mixed_peers, kdcl, born_again)
}
