"""A small search for a method's weight, the same for every method, on validation data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from distill.plan.settings import require, seed_list
from distill.plan.strategies import Setup, Strategy
from distill.runner.lessons import Course, Progress, part_of
from distill.runner.run import validation_score


def search_weight(
    strategy: Strategy,
    setup: Setup,
    weights: Sequence[float],
    seeds: Sequence[int],
    compared_seeds: Sequence[int],
    course: Course,
    progress: Progress,
) -> Setup:
    """The setup with the best `strategy.weight`. The trials are stored, but are no part of the study."""
    splitting = course.lab.splitting
    require(splitting.validation > 0, "A search needs validation data, and dataset.validation is 0.")
    require(not splitting.reshuffle, "A search needs a fixed test set: with dataset.reshuffle it would see test rows.")
    require(not set(seeds) & set(compared_seeds), "search.seeds must differ from seeds, or the winner gains by luck.")
    candidates = [replace(setup, options=replace(setup.options, weight=weight)) for weight in weights]
    scores = []
    for number, candidate in enumerate(candidates):
        standings = course.run(
            strategy(candidate), seed_list(seeds), partial(part_of, progress, number, 1, len(weights))
        )
        results = [replace(it.result, role=who.role) for own in standings.values() for who, it in own.items()]
        scores.append(validation_score(results))
    return candidates[scores.index(max(scores))]
