"""How long a study should take, from a few timed steps of each model."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from omegaconf import DictConfig

from distill.cli.configs import without_hydra
from distill.cli.console import note
from distill.cli.job import prepare
from distill.errors import UserError
from distill.plan.job import Job
from distill.plan.lessons import Learner
from distill.results.study import Study, conditions_in
from distill.runner.check import trial
from distill.runner.keys import fingerprint
from distill.runner.lessons import LessonRunner
from distill.runner.record import describe
from distill.training.batches import labelled_sizes
from distill.training.processes import Processes

TIMED_STEPS = 3
EPOCHS_TO_THE_BEST = 3  # The text models' best epoch is usually this early, and the patience comes after it.
EVALUATION_SHARE = 0.15  # Evaluations add about this share to the steps' time.


def announce_duration(jobs: Sequence[DictConfig]) -> None:
    """Jobs that cannot be prepared are left out here; they give their errors when their turn comes."""
    if jobs[0].hydra.runtime.choices["hydra/launcher"] != "basic":
        return  # the jobs will run elsewhere, at a speed that cannot be timed here
    forecast = Forecast()
    for job in jobs:
        with suppress(UserError, OSError):
            forecast.add(prepare(without_hydra(job), job.hydra))
    if Processes.join().leads and forecast.step_seconds:
        minutes = sum(forecast.lessons.values()) / 60
        duration = f"{minutes / 60:.1f} hours" if minutes > 90 else f"{max(1, round(minutes))} min"
        note(f"Expected to take about {duration}. After Ctrl-C it can be continued.")


class Forecast:
    def __init__(self) -> None:
        self.step_seconds: dict[str, float] = {}
        self.lessons: dict[str, float] = {}  # seconds; conditions that share a lesson count it once

    def add(self, job: Job) -> None:
        runner = LessonRunner(job)
        done = _finished_seeds(job, describe(job, runner, []).identity)
        examples = len(runner.split(job.seeds[0]).train)
        taken: Counter[Learner] = Counter()
        for lesson in map(runner.with_defaults, job.lessons):
            trainer, per_epoch = lesson.lead.trainer, len(labelled_sizes(lesson.lead, examples))
            epochs = min(trainer.epochs or 1, EPOCHS_TO_THE_BEST + (trainer.patience or math.inf))
            steps = min(epochs * per_epoch, trainer.max_steps or math.inf)
            seconds = steps * sum(self._step(learner, job, runner) for learner in lesson.terms) * (1 + EVALUATION_SHARE)
            name = fingerprint(lesson, taken[lesson.lead], job.data.digest)
            taken.update(lesson.terms.keys())
            for seed in job.seeds:
                key = f"{name} {seed}"
                self.lessons[key] = 0 if seed in done else self.lessons.get(key, seconds)

    def _step(self, learner: Learner, job: Job, runner: LessonRunner) -> float:
        key = fingerprint(learner.model, job.data.digest)
        if key not in self.step_seconds:
            rows = runner.split(job.seeds[0]).train[: learner.trainer.batch_size * (TIMED_STEPS + 1)]
            step, times = trial(job.setup.on_labels(learner)[0], rows, job.seeds[0], runner, []), []
            with step.running():
                for batch in islice(step.batches_from(0), TIMED_STEPS + 1):
                    started = time.perf_counter()
                    step(batch, 0)[0].cpu()
                    times.append(time.perf_counter() - started)
            self.step_seconds[key] = min(times)  # The first steps also compile and allocate.
        return self.step_seconds[key]


def _finished_seeds(job: Job, identity: str) -> set[int]:
    return {seed for it in conditions_in(job.out) if it.identity == identity for seed in Study(job.out).finished(it)}
