"""How long a study should take, from a few timed steps of each model."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from omegaconf import DictConfig

from distill.cli.configs import without_hydra
from distill.cli.job import Job, prepare
from distill.errors import UserError
from distill.plan.lessons import Learner, Lesson, Term
from distill.results.study import Study
from distill.runner.check import classroom
from distill.runner.keys import fingerprint
from distill.training.batches import batch_sizes
from distill.training.processes import Processes

TIMED_STEPS = 3
EPOCHS_TO_THE_BEST = 3  # typical of the text models; patience comes on top
EVALUATION_SHARE = 0.15


def announce_duration(jobs: Sequence[DictConfig]) -> None:
    """Jobs that cannot be prepared are left out here; they give their errors when their turn comes."""
    if jobs[0].hydra.runtime.choices["hydra/launcher"] != "basic":
        return  # the jobs will run elsewhere, at a speed that cannot be timed here
    forecast = Forecast()
    for job in jobs:
        with suppress(UserError, OSError):
            forecast.add(prepare(without_hydra(job)))
    if Processes.join().leads and forecast.step_seconds:
        minutes = sum(forecast.lessons.values()) / 60
        duration = f"{minutes / 60:.1f} hours" if minutes > 90 else f"{max(1, round(minutes))} min"
        print(f"Expected to take about {duration}. After Ctrl-C it can be continued.", file=sys.stderr)


class Forecast:
    def __init__(self) -> None:
        self.step_seconds: dict[str, float] = {}
        self.lessons: dict[str, float] = {}  # seconds; conditions that share a lesson count it once

    def add(self, job: Job) -> None:
        lessons = job.strategy(job.setup)
        done = _finished_seeds(job, job.lab.condition_identity(lessons))
        examples = len(job.lab.split(job.seeds[0]).train)
        taken: Counter[Learner] = Counter()
        for lesson in lessons:
            trainer = lesson.lead.trainer
            per_epoch = len(batch_sizes(examples, trainer.batch_size))
            steps = min(
                trainer.steps(per_epoch), per_epoch * (EPOCHS_TO_THE_BEST + (trainer.patience or trainer.epochs))
            )
            seconds = steps * sum(self._step(learner, job) for learner in lesson.terms) * (1 + EVALUATION_SHARE)
            name = fingerprint(lesson, taken[lesson.lead], job.lab.data.digest)
            taken.update(lesson.terms.keys())
            for seed in job.seeds:
                key = f"{name} {seed}"
                self.lessons[key] = 0 if seed in done else self.lessons.get(key, seconds)

    def _step(self, learner: Learner, job: Job) -> float:
        key = fingerprint(learner.model, job.lab.data.digest)
        if key not in self.step_seconds:
            seed, lab = job.seeds[0], job.lab.alone()
            rows = lab.split(seed).train[: learner.trainer.batch_size * (TIMED_STEPS + 1)]
            room = classroom(Lesson({learner: [Term(job.setup.label_loss)]}), rows, seed, lab)
            times = []
            with room.running():
                room.set_modes()
                for batch in islice(room.feed.batches(0), TIMED_STEPS + 1):
                    started = time.perf_counter()
                    room.step(batch, 0)[0].cpu()
                    times.append(time.perf_counter() - started)
            self.step_seconds[key] = min(times)  # the first ones also compile and allocate
        return self.step_seconds[key]


def _finished_seeds(job: Job, identity: str) -> set[int]:
    if not (job.out / "study.json").exists():
        return set()
    study = Study(job.out)
    return {result.seed for it in study.conditions() if it.identity == identity for result in study.results(it)}
