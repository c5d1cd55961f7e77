"""The built-in strategies. Each is a function from a `Setup` to a list of lessons."""

from dataclasses import replace

from distill.errors import UserError
from distill.losses.logits import min_logit
from distill.models.constant import Constant
from distill.models.linear import Linear
from distill.plan.lessons import Examples, Learner, Lesson
from distill.plan.setup import Setup
from distill.recipe import Recipe


def direct(setup: Setup) -> list[Lesson]:
    return setup.on_labels(setup.student)


def direct_longer(setup: Setup) -> list[Lesson]:
    """The control for "it only trained longer": the other strategies' second lesson, on labels alone."""
    return setup.on_labels(setup.student, setup.student)


def teacher_only(setup: Setup) -> list[Lesson]:
    return setup.on_labels(setup.teacher)


def majority(setup: Setup) -> list[Lesson]:
    """The guess that ignores the input: the commonest class of the student's labels."""
    return setup.on_labels(replace(setup.student, name="majority", model=Recipe(Constant)))


def linear(setup: Setup) -> list[Lesson]:
    """The linear baseline on the student's labels: an SVM on TF-IDF for texts, and logistic regression otherwise."""
    return setup.on_labels(replace(setup.student, name="linear", model=Recipe(Linear)))


def passive(setup: Setup) -> list[Lesson]:
    teachers = setup.peers(setup.options.teachers, like=setup.teacher)
    transfer = Lesson({setup.student: setup.learning_from(*teachers, ensemble=True)})
    return [*setup.on_labels(*teachers), *setup.pretraining(setup.student), transfer]


def active(setup: Setup) -> list[Lesson]:
    return _from_each_other(setup, setup.peers())


def mixed_peers(setup: Setup) -> list[Lesson]:
    """The student and a peer with the teacher's architecture. Only the student counts towards the verdict."""
    examples = setup.student.examples if setup.teacher.examples == Examples() else setup.teacher.examples
    return _from_each_other(setup, [setup.student, replace(setup.teacher, examples=examples)])


def _from_each_other(setup: Setup, peers: list[Learner]) -> list[Lesson]:
    terms = {peer: setup.learning_from(*(other for other in peers if other != peer)) for peer in peers}
    return [*setup.pretraining(*peers), Lesson(terms)]


def kdcl(setup: Setup) -> list[Lesson]:
    """KDCL-MinLogit (Guo et al. 2020): each peer has its own view, and all learn from one ensemble of their logits."""
    student, *others = setup.peers()
    peers = [student, *(replace(peer, own_noise=True) for peer in others)]
    terms = [
        replace(term, combine=min_logit) if term.sources else term
        for term in setup.learning_from(*peers, ensemble=True)
    ]
    return [*setup.pretraining(*peers), Lesson(dict.fromkeys(peers, terms))]


def self_training(setup: Setup) -> list[Lesson]:
    """The student learns from its own guesses. In rounds, they are fixed for each, on a growing share of the rows."""
    student, rounds = setup.student, setup.options.rounds
    setup = replace(setup, losses=[replace(loss, clean=True) for loss in setup.losses])
    if not rounds:
        return [*setup.pretraining(student), Lesson({student: setup.learning_from(student)})]
    terms = {student: setup.learning_from(setup.snapshot(student))}
    shares = [(number + 0.5) / rounds for number in range(rounds)]
    return [*setup.on_labels(student), *(Lesson(terms, length=1 / rounds, surest=share) for share in shares)]


def mean_teacher(setup: Setup) -> list[Lesson]:
    """The student learns from a moving average of its own weights (Tarvainen and Valpola 2017)."""
    return [*setup.pretraining(setup.student), *setup.teaching(setup.moving_average(setup.student), setup.student)]


def assistant(setup: Setup) -> list[Lesson]:
    if setup.assistant is None:
        raise UserError("The strategy assistant needs a model of middle size: choose one with assistant=MODEL.")
    middle = replace(setup.student, name="assistant", role="teacher", model=setup.assistant)
    first = [*setup.on_labels(setup.teacher), *setup.pretraining(middle, setup.student)]
    return [*first, *setup.teaching(setup.teacher, middle, setup.student)]


def born_again(setup: Setup) -> list[Lesson]:
    """Each generation starts from fresh weights and learns from the one before. The last is the student."""
    elders = [replace(elder, role="teacher") for elder in setup.peers(setup.options.generations)[1:]]
    return [*setup.on_labels(elders[0]), *setup.teaching(*elders, setup.student)]
