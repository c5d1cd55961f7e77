"""Compiled EM for one skill's knowledge tracing, on a tree of the learners' answer sequences.

Learners whose answers begin alike share those nodes of the tree, so each distinct beginning is computed once. In a
skill's tree node 0 is the root, before any answer, and a parent comes before its children.
Parameters are an array in the order of `NAMES`.
"""

import numpy as np
from numba import njit

NAMES = ["prior", "learn", "forget", "guess", "slip"]
GAP = 0.05  # Mastery raises the chance of a right answer, and of mastery at the next, by at least this much.
FLOOR = 1e-6  # No parameter comes nearer to 0 or 1, so a product of 32 likelihoods cannot underflow.
TINY = 1e-200  # This keeps a state possible after any run of answers.
MAX_ROUNDS = 300

compiled = njit(cache=True, error_model="numpy", fastmath={"contract"})


@compiled
def grow_tree(sequence: np.ndarray, skill_of: np.ndarray, correct: np.ndarray, skills: int) -> np.ndarray:
    """A row per node: its skill, parent, answer, number of learners and depth. The first rows are the skills' roots."""
    nodes = np.zeros((skills + len(sequence), 5), np.int32)
    children = np.zeros((len(nodes), 2), np.int32)
    nodes[:skills, 0] = np.arange(skills)
    reached, size = skill_of.copy(), skills
    for row in range(len(sequence)):
        parent, answer = reached[sequence[row]], np.int32(correct[row])
        if parent < skills:
            nodes[parent, 3] += 1
        if not children[parent, answer]:
            children[parent, answer] = size
            nodes[size, 0], nodes[size, 1], nodes[size, 2] = nodes[parent, 0], parent, answer
            nodes[size, 4] = nodes[parent, 4] + 1
            size += 1
        reached[sequence[row]] = children[parent, answer]
        nodes[children[parent, answer], 3] += 1
    return nodes[:size]


@compiled
def climb(tree: tuple, start: np.ndarray, imagined: np.ndarray, tolerance: float) -> tuple[np.ndarray, float, bool]:
    """The parameters that EM reaches, their score, and whether it converged. Leaps are as in `em.EM.run`.

    `imagined` is the prior, as counts for and against each parameter. A `forget` that starts at 0 stays there.
    """
    work = np.empty((len(tree[0]), 7))
    current, best, once, twice, leap = start.copy(), start.copy(), np.empty(5), np.empty(5), np.empty(5)
    reach, after = 4.0, -np.inf
    for _ in range(MAX_ROUNDS):
        before = _step(tree, work, current, once, imagined)
        middle = _step(tree, work, once, twice, imagined)
        size = curvature = 1e-32
        for at in range(5):
            size += (once[at] - current[at]) ** 2
            curvature += (twice[at] - 2 * once[at] + current[at]) ** 2
        length = min(max(np.sqrt(size / curvature), 1.0), reach)
        for at in range(5):
            far = current[at] + 2 * length * (once[at] - current[at])
            far += length**2 * (twice[at] - 2 * once[at] + current[at])
            leap[at] = _bounded(min(max(far, twice[at] / 10), 1 - (1 - twice[at]) / 10))
        leap[2] *= start[2] > 0
        for at in (1, 3):
            shrink = min(1.0, (1 - GAP) / (leap[at] + leap[at + 1]))
            leap[at], leap[at + 1] = leap[at] * shrink, leap[at + 1] * shrink
        after = _step(tree, work, leap, current, imagined)
        kept = after >= middle
        for at in range(5):
            best[at], current[at] = (leap[at], current[at]) if kept else (once[at], twice[at])
        after, reach = (after, max(reach, 4 * length)) if kept else (middle, max(length / 4, 1.0))
        if after - before < tolerance:
            return best, after, True
    return best, after, False


@compiled
def _step(tree: tuple, work: np.ndarray, parameters: np.ndarray, updated: np.ndarray, imagined: np.ndarray) -> float:
    """One iteration. It fills `updated`, and returns the log-likelihood of `parameters` plus their log prior."""
    parents, answers, learners, endings = tree
    prior, learn, forget, guess, slip = parameters
    unmastered, mastered = (1 - guess, guess), (slip, 1 - slip)  # Each holds P(wrong) and P(right).
    # A node's row of `work` has three pairs, each for not mastered and mastered: the belief after its answer, the
    # belief before the next, and its children's backward messages. Last comes one over its answer's likelihood.
    work[0, 2], work[0, 3], work[0, 4], work[0, 5] = 1 - prior, prior, 0.0, 0.0
    score, product, weight = 0.0, 1.0, 0.0
    for node in range(1, len(parents)):
        no, yes = work[parents[node], 2] * unmastered[answers[node]], work[parents[node], 3] * mastered[answers[node]]
        # Logarithms are slow, so neighbours with as many learners share one.
        if learners[node] != weight or node % 32 == 0:
            score, product, weight = score + weight * np.log(product), 1.0, learners[node]
        product *= no + yes
        scale = 1 / (no + yes)
        no, yes = no * scale + TINY, yes * scale
        row = work[node]
        row[0], row[1], row[4], row[5], row[6] = no, yes, 0.0, 0.0, scale
        row[2], row[3] = no * (1 - learn) + yes * forget, no * learn + yes * (1 - forget)
    score += weight * np.log(product)

    learned = stuck = forgot = kept = guessed = slipped = without = having = 0.0
    for node in range(len(parents) - 1, 0, -1):
        row, answer = work[node], answers[node]
        no, yes, next_no, next_yes = row[0], row[1], row[4], row[5]
        stuck, learned = stuck + no * next_no, learned + no * next_yes
        forgot, kept = forgot + yes * next_no, kept + yes * next_yes
        back_no = endings[node] + (1 - learn) * next_no + learn * next_yes
        back_yes = endings[node] + forget * next_no + (1 - forget) * next_yes
        without, guessed = without + no * back_no, guessed + no * back_no * answer
        having, slipped = having + yes * back_yes, slipped + yes * back_yes * (1 - answer)
        work[parents[node], 4] += back_no * unmastered[answer] * row[6]
        work[parents[node], 5] += back_yes * mastered[answer] * row[6]

    events = np.array([prior * work[0, 5], learned * learn, forgot * forget, guessed, slipped]) + imagined[0]
    others = (
        np.array(
            [(1 - prior) * work[0, 4], stuck * (1 - learn), kept * (1 - forget), without - guessed, having - slipped]
        )
        + imagined[1]
    )
    for at in range(5):
        updated[at] = _bounded(events[at] / (events[at] + others[at] + TINY))
        if parameters[at]:
            score += imagined[0, at] * np.log(parameters[at]) + imagined[1, at] * np.log1p(-parameters[at])
    if not forget:
        updated[1], updated[2] = min(updated[1], 1 - GAP), 0.0
    for at in (1, 3):
        if updated[at] + updated[at + 1] > 1 - GAP:
            updated[at] = _on_boundary(events[at], others[at], events[at + 1], others[at + 1])
            updated[at + 1] = 1 - GAP - updated[at]
    return score


@compiled
def _on_boundary(a: float, not_a: float, b: float, not_b: float) -> float:
    """The likeliest rate of one event, from two events' counts, if their rates must add up to 1 − GAP."""
    low, high = FLOOR, 1 - GAP - FLOOR
    for _ in range(40):  # The likelihood is concave, so its slope changes sign once.
        first = (low + high) / 2
        second = 1 - GAP - first
        rising = a / first - not_a / (1 - first) > b / second - not_b / (1 - second)
        low, high = (first, high) if rising else (low, first)
    return low


@compiled
def _bounded(probability: float) -> float:
    return min(max(probability, FLOOR), 1 - FLOOR)


@compiled
def follow(sequence: np.ndarray, skill_of: np.ndarray, correct: np.ndarray, parameters: np.ndarray) -> tuple:
    """For each answer, its chance of being right given the earlier ones, and of mastery given it too."""
    belief = np.empty((len(skill_of), 2))
    for at, skill in enumerate(skill_of):
        belief[at, 0], belief[at, 1] = 1 - parameters[skill, 0], parameters[skill, 0]
    right, mastered = np.empty(len(sequence)), np.empty(len(sequence))
    for row, at in enumerate(sequence):
        _, learn, forget, guess, slip = parameters[skill_of[at]]
        no, yes = belief[at]
        right[row] = no * guess + yes * (1 - slip)
        no, yes = (no * guess, yes * (1 - slip)) if correct[row] else (no * (1 - guess), yes * slip)
        no, yes = no / (no + yes) + TINY, yes / (no + yes)
        belief[at, 0], belief[at, 1] = no * (1 - learn) + yes * forget, no * learn + yes * (1 - forget)
        mastered[row] = yes
    return right, mastered
