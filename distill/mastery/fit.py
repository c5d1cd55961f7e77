"""Fitting the net: restarts, the choice of a number of classes, and what the user should know about the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from distill.errors import UserError, require
from distill.mastery import em
from distill.mastery.intervals import intervals
from distill.mastery.net import Net
from distill.mastery.outcomes import THRESHOLD, Outcomes
from distill.wording import listed

RESTARTS = 10
USUAL_CORRELATION = 0.2  # for data in which nobody answers an exercise twice
LEAST_CORRELATION = 0.05  # so that one exercise never counts as more than 20 answers
MAX_CLASSES = 20
MAX_RESTARTS = 1000
MAX_PARAMETERS = 5_000_000  # of all restarts, which are held at once
SAME_MAXIMUM = 0.01  # restarts whose log-likelihoods differ by less found the same solution


@dataclass
class Fit:
    net: Net
    outcomes: Outcomes  # less the exercises that nobody answered
    runs: list[em.Run]  # the restarts with the chosen number of classes, best first
    candidates: pd.DataFrame  # by number of classes: `classes`, `parameters`, `log_likelihood`, `bic`, `converged`
    warnings: list[str]

    @property
    def log_likelihood(self) -> float:
        return self.runs[0].trace[-1]

    @property
    def agreeing(self) -> int:
        """How many restarts reached the best log-likelihood."""
        return sum(run.trace[-1] > self.log_likelihood - SAME_MAXIMUM for run in self.runs)

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The 95 % limits, low and high, of `net.parameters`."""
        return intervals(self.net, self.outcomes)


def fit(
    outcomes: Outcomes,
    classes: int | Sequence[int] = 2,
    restarts: int = RESTARTS,
    seed: int = 0,
    max_iterations: int = em.MAX_ITERATIONS,
) -> Fit:
    """The maximum-likelihood net. Of several numbers of classes, the one with the lowest BIC is kept."""
    check_restarts(restarts)
    warnings = []
    answers = dict(zip(outcomes.exercises, outcomes.answers(axis=0), strict=True))
    if empty := [name for name, count in answers.items() if not count]:
        warnings.append(f"Nobody answered {listed(empty, 50)}: left out of the model.")
        outcomes = outcomes.select([name for name, count in answers.items() if count])
    exercises = len(outcomes.exercises)
    wanted = [classes] if isinstance(classes, int) else classes
    sizes = _determined(wanted, exercises, empty)
    if skipped := [str(size) for size in wanted if size > max(sizes)]:
        warnings.append(f"{exercises} exercises leave {listed(skipped)} classes under-determined: not fitted.")
    if restarts * max(sizes) * exercises > MAX_PARAMETERS:
        raise UserError(
            f"Restarts × classes × exercises may be {MAX_PARAMETERS:,} at most; got {restarts} × {max(sizes)} × "
            f"{exercises:,}. Use fewer, or choose a topic's exercises with --only."
        )

    correlation = None if outcomes.threshold is not None else _correlation(outcomes, seed)
    solver = em.EM(outcomes.evidence(correlation))
    runs = {}
    for size in [1, *sizes]:  # If one class fits best, the learners form no groups.
        starts = em.random_starts(restarts if size > 1 else 1, size, exercises, seed)
        runs[size] = sorted(solver.run(starts, max_iterations), key=lambda run: -run.trace[-1])
    candidates = _compare(runs, learners=int(np.count_nonzero(outcomes.answers(axis=1))))
    chosen = int(candidates.set_index("classes").bic[sizes].idxmin())
    net = replace(to_net(runs[chosen][0].parameters, outcomes, correlation), separates=bool(candidates.bic.idxmin()))
    result = Fit(net, outcomes, runs[chosen], candidates, warnings)
    warnings += _doubts(result)
    return result


def check_restarts(restarts: int) -> None:
    require(1 <= restarts <= MAX_RESTARTS, f"The number of restarts must be from 1 to {MAX_RESTARTS}; got {restarts}.")


def to_net(parameters: np.ndarray, outcomes: Outcomes, correlation: float | None = None) -> Net:
    """Name the classes: the likelier one is to do well on the exercises answered, the later it comes."""
    tried = outcomes.answers(axis=0)
    ordered = parameters[np.argsort(parameters[:, 1:] @ tried, kind="stable")]
    threshold = THRESHOLD if outcomes.threshold is None else outcomes.threshold
    return Net(outcomes.exercises, ordered[:, 0], ordered[:, 1:], threshold, outcomes.coding, tried, correlation)


def _correlation(outcomes: Outcomes, seed: int) -> float:
    """How much alike two answers of a learner to one exercise are, beyond what the learner's class explains.

    It is the mean product of their standardised residuals in a first fit, with every learner and exercise alike.
    """
    if (counts := outcomes.counts) is None or not (repeated := counts.right.data + counts.wrong.data > 1).any():
        return USUAL_CORRELATION
    runs = em.EM(outcomes.evidence(USUAL_CORRELATION)).run(em.random_starts(2, 2, len(outcomes.exercises), seed), 60)
    net = to_net(max(runs, key=lambda run: run.trace[-1]).parameters, outcomes, USUAL_CORRELATION).cautious()
    learner, exercise = (index[repeated] for index in counts.right.tocoo().coords)
    right, wrong = counts.right.data[repeated], counts.wrong.data[repeated]
    tried, covariance, variance = 1.0 * right + wrong, 0.0, 0.0
    for belief, chances in zip(net.posterior(outcomes).T, net.well, strict=True):
        chance = chances[exercise]
        products = (right - tried * chance) ** 2 - right * (1 - chance) ** 2 - wrong * chance**2
        covariance += belief[learner] @ (products / (tried * (tried - 1)))
        variance += belief[learner] @ (chance * (1 - chance))
    return float(np.clip(covariance / variance, LEAST_CORRELATION, 1))


def _determined(wanted: Sequence[int], exercises: int, empty: list[str]) -> list[int]:
    """The numbers of classes, from 2, that have no more parameters than the outcomes have frequencies."""
    if not wanted or not all(1 <= size <= MAX_CLASSES for size in wanted) or max(wanted) < 2:
        raise UserError(f"The number of classes must be from 2 to {MAX_CLASSES}, or a range such as 2-5.")
    sizes = sorted({size for size in wanted if size > 1})
    if fitting := [size for size in sizes if size * (exercises + 1) <= 2**exercises]:
        return fitting
    unanswered = f" Nobody answered {listed(empty)}." if empty else ""
    if not exercises:
        raise UserError(f"There are no answers to fit.{unanswered}")
    least = next(count for count in range(3, 99) if sizes[0] * (count + 1) <= 2**count)
    raise UserError(
        f"The model is under-determined: {sizes[0]} classes on {exercises} exercise{'s' * (exercises > 1)} have "
        f"{sizes[0] * (exercises + 1) - 1} parameters, but the outcomes fix only {2**exercises - 1}, so many different "
        f"nets fit equally well. It needs at least {least} exercises with answers.{unanswered}"
    )


def _compare(runs: dict[int, list[em.Run]], learners: int) -> pd.DataFrame:
    rows = [(size, best.parameters.size - 1, best.trace[-1], best.converged) for size, (best, *_) in runs.items()]
    table = pd.DataFrame(rows, columns=["classes", "parameters", "log_likelihood", "converged"])
    return table.assign(bic=table.parameters * np.log(learners) - 2 * table.log_likelihood)


def _doubts(result: Fit) -> list[str]:
    doubts = []
    if unfinished := [str(size) for size in result.candidates.classes[~result.candidates.converged]]:
        doubts.append(f"With {listed(unfinished)} classes the best restart did not converge: raise --max-iterations.")
    if result.agreeing == 1 < len(result.runs):
        doubts.append("Only one restart reached the best log-likelihood, so a better may exist: raise --restarts.")
    if not result.net.separates:
        doubts.append(
            "One class has the lowest BIC: these outcomes show no separate group that has mastered the topic, "
            "so the probabilities of mastery mean little, and every status is too little evidence."
        )
    return doubts
