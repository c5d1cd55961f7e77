"""Expectation-maximisation on the observed cells, with all starts advancing together.

Parameters are one array, starts × classes × (1 + exercises): a class's share, then each P(well | class).
"""

from dataclasses import dataclass

import numpy as np

from distill.mastery.outcomes import Cells, Counts, Indicators, collapse

FLOOR = 1e-10  # how near a probability may come to 0 or 1, so that its logarithm is finite
TOLERANCE = 1e-10  # converged: a round gains less log-likelihood than this per learner
MAX_ITERATIONS = 3000


@dataclass
class Run:
    parameters: np.ndarray  # classes × (1 + exercises)
    trace: list[float]  # the log-likelihood by iteration; the last is that of `parameters`
    converged: bool = False


def random_starts(starts: int, classes: int, exercises: int, seed: int) -> np.ndarray:
    """In every second start each class has one level on all exercises, and the others are wholly random.

    With many thinly answered exercises, random starts stall with the classes swapped on some of them.
    """
    parameters = np.random.default_rng(seed).uniform(0.1, 0.9, (starts, classes, 1 + exercises))
    parameters[::2] = (np.arange(classes)[:, None] + parameters[::2, :, :1]) / classes
    parameters[..., 0] = 1 / classes
    return parameters


def log_table(parameters: np.ndarray) -> np.ndarray:
    """What each column of `Indicators` adds to a class's log joint probability."""
    parameters = np.clip(parameters, FLOOR, 1 - FLOOR)
    share, well = parameters[..., :1], parameters[..., 1:]
    return np.concatenate([np.log(share), np.log1p(-well), np.log(well)], axis=-1)


def normalise(joint: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Turn log joint probabilities (… × classes × learners) into weighted posteriors, in place.

    Returns each learner's log-likelihood.
    """
    peak = joint.max(axis=-2, keepdims=True)
    joint -= peak
    np.exp(joint, out=joint)
    total = joint.sum(axis=-2, keepdims=True)
    joint *= weights / total
    return (peak + np.log(total))[..., 0, :]


def posterior(parameters: np.ndarray, indicators: Indicators) -> np.ndarray:
    """P(class | a learner's outcomes), learners × classes, for one set of parameters."""
    table = log_table(parameters)
    result = np.empty((len(table), indicators.learners))
    for rows, block in indicators:
        result[:, rows] = table @ block.T
    normalise(result)
    return result.T


class EM:
    def __init__(self, cells: Cells | Counts) -> None:
        patterns, self.weights = collapse(cells)
        self.indicators = Indicators(patterns)

    def step(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One iteration: each start's log-likelihood at `parameters`, and its next parameters."""
        starts, classes, _ = parameters.shape
        table = log_table(parameters).reshape(starts * classes, -1)
        counts, log_likelihood = np.zeros_like(table), np.zeros(starts)
        for rows, block in self.indicators:
            joint = np.ascontiguousarray(table @ block.T)
            log_likelihood += normalise(joint.reshape(starts, classes, -1), self.weights[rows]) @ self.weights[rows]
            counts += joint @ block
        counts = counts.reshape(starts, classes, -1)
        poor, well = np.split(counts[..., 1:], 2, axis=-1)
        updated = parameters.copy()  # a class that never met an exercise keeps its value
        updated[..., 0] = counts[..., 0] / self.weights.sum()
        np.divide(well, poor + well, out=updated[..., 1:], where=poor + well > 0)
        return log_likelihood, np.clip(updated, FLOOR, 1 - FLOOR)

    def run(self, starts: np.ndarray, max_iterations: int = MAX_ITERATIONS) -> list[Run]:
        """Climb from each start until it converges.

        A round is two plain iterations and then one from a point further along their path (SQUAREM), which
        is kept only where it scores higher. So the log-likelihood never falls, and flat ridges take tens of
        iterations where plain EM takes thousands.
        """
        runs = [Run(start, []) for start in starts]
        active, current, reach = np.arange(len(runs)), starts, np.full(len(runs), 4.0)
        tolerance = TOLERANCE * self.weights.sum()
        for _ in range(max(max_iterations // 3, 1)):
            before, once = self.step(current)
            middle, twice = self.step(once)
            leap, length = _extrapolate(current, once, twice, reach)
            after, landed = self.step(leap)
            kept = after >= middle
            after = np.where(kept, after, middle)
            converged = after - before < tolerance
            for at, index in enumerate(active):
                runs[index].trace += [float(before[at]), float(middle[at]), float(after[at])]
                runs[index].parameters = leap[at] if kept[at] else once[at]
                runs[index].converged = bool(converged[at])
            reach = np.where(kept, np.maximum(reach, 4 * length), np.maximum(length / 4, 1))
            current = np.where(kept[:, None, None], landed, twice)
            active, current, reach = active[~converged], current[~converged], reach[~converged]
            if not len(active):
                break
        return runs


def _extrapolate(
    start: np.ndarray, once: np.ndarray, twice: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each start's iterations are heading, and the step's length, from 1 (`twice`) up to `reach`."""
    move, bend = once - start, twice - 2 * once + start
    size, curvature = (np.linalg.norm(change, axis=(1, 2)) for change in (move, bend))
    length = np.clip(size / np.maximum(curvature, 1e-16), 1, reach)
    stride = length[:, None, None]
    # EM is slow to leave 0 or 1, so a leap goes at most nine tenths of the way there.
    leap = np.clip(start + 2 * stride * move + stride**2 * bend, twice / 10, 1 - (1 - twice) / 10)
    leap[..., 0] /= leap[..., 0].sum(axis=1, keepdims=True)
    return np.clip(leap, FLOOR, 1 - FLOOR), length
