"""A small search for a method's weight, the same for every method, on validation data."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from distill.errors import require
from distill.plan.job import Job
from distill.plan.settings import seed_list
from distill.results.records import Result
from distill.runner.lessons import LessonRunner, Progress, part_of
from distill.runner.record import scored
from distill.runner.run import open_study
from distill.tasks.metrics import Metric

BORROWED_SHARE = 0.3  # Where all labels train, the trials hold out this share of them to be scored on.


def validation_score(results: Sequence[Result], metric: Metric) -> float:
    """The students' mean on validation data, signed so that higher is better. A failed seed counts as the worst."""
    scores = [result.validation_score for result in [it for it in results if it.role == "student"] or results]
    sign = 1 if metric.higher_is_better else -1
    return statistics.fmean(-math.inf if score is None or math.isnan(score) else sign * score for score in scores)


def search_weight(job: Job, progress: Progress) -> Job:
    """The job with the best `strategy.weight`. The trials are stored, but are no part of the study."""
    splitting, weights = job.splitting, job.search.weights
    require(splitting.validation != 0, "A search needs validation data, and dataset.validation is 0.")
    require(not splitting.reshuffle, "A search needs a fixed test set: with dataset.reshuffle it would see test rows.")
    require(
        not set(job.search.seeds) & set(job.seeds), "search.seeds must differ from seeds, or the winner gains by luck."
    )
    if not splitting.resolved(job.data).validation:
        splitting = replace(splitting, validation=BORROWED_SHARE, select=False)
    runner = LessonRunner(replace(job, splitting=splitting))
    runner.compute.processes.on_leader(partial(open_study, job))
    setups = [replace(job.setup, options=replace(job.setup.options, weight=weight)) for weight in weights]
    scores = []
    for number, setup in enumerate(setups):
        own_progress = partial(part_of, progress, number, 1, len(weights))
        states = runner.run(job.strategy(setup), seed_list(job.search.seeds), own_progress)
        results = [result for seed, own in states.items() for result in scored(own, seed, runner)]
        scores.append(validation_score(results, runner.scorer.metric))
    best = setups[scores.index(max(scores))]
    settings = job.listing.settings | {"strategy.weight": best.options.weight}
    return replace(job, setup=best, listing=replace(job.listing, settings=settings))
