"""The one runner: it checks a job, trains its seeds and records them in its study."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from distill.outputs import check_study
from distill.plan.job import Job
from distill.results.records import Condition, Result
from distill.results.study import Study
from distill.runner.check import EXAMPLES, check_lessons, one_step, trial
from distill.runner.environment import keep_files
from distill.runner.keys import fingerprint
from distill.runner.lessons import LessonRunner, Progress, part_of
from distill.runner.models import fits_itself
from distill.runner.record import describe, outputs, record, whole_seeds
from distill.runner.references import reference_jobs
from distill.runner.state import LearnerState


def open_study(job: Job) -> Study:
    """Call this before the job writes to its store, since a folder that has only a store is taken for the user's."""
    check_study(job.out)
    return Study.create(job.out)


class JobRunner:
    def __init__(self, job: Job) -> None:
        self.job, self.lessons = job, LessonRunner(job)
        self.processes = self.lessons.compute.processes
        self._condition: Condition | None = None
        self.conditions: list[Condition] = []  # As `run` registered them in the study, references included.

    def check(self) -> Condition:
        """The job's condition, once a trial step of each lesson has shown that it can run. Nothing is written."""
        if self._condition is None:
            notes = check_lessons(self.job.lessons, self.job.seeds[0], self.lessons)
            self._condition = describe(self.job, self.lessons, notes)
        return self._condition

    def run(self, progress: Progress = lambda done: None) -> list[Result]:
        """Train the seeds that the study lacks, and the study's references. Returns the results of the job's seeds."""
        job, condition = self.job, self.check()
        study = self.processes.on_leader(partial(open_study, job))
        if job.call:
            condition = self._known_by_behaviour(condition)
        results = self._train(study, condition, progress)
        for reference in map(JobRunner, reference_jobs(job)):
            reference._train(study, reference.check(), lambda done: None)
            self.conditions += reference.conditions
        return results

    def _train(self, study: Study, condition: Condition, progress: Progress) -> list[Result]:
        job, runner, on_leader = self.job, self.lessons, self.processes.on_leader
        test_set = partial(outputs, runner, name="test")
        condition = on_leader(lambda: study.register(condition, job.listing.config, job.listing.named, test_set))
        self.conditions.append(condition)
        on_leader(lambda: keep_files(study.folder / "conditions" / condition.folder, job))
        whole = set() if job.call else on_leader(lambda: whole_seeds(study, condition))
        seeds, done = [seed for seed in job.seeds if seed not in whole], 0
        for group in runner.groups(runner.with_defaults(job.lessons[-1]), seeds):
            try:
                states = runner.run(job.lessons, group, partial(part_of, progress, done, len(group), len(seeds)))
            except OSError:
                raise  # The machine is at fault, so these seeds stay missing and a rerun continues them.
            except Exception as error:
                if self.processes.leads:
                    self._record_failure(study, condition, group, f"{type(error).__name__}: {error}")
                raise
            for seed, own in states.items():
                on_leader(partial(record, study, condition, seed, own, runner))
            done += len(group)
            if done < len(seeds) and self.processes.leads and job.setup.student.role != "reference":
                from distill.results.events import write_events

                write_events(study, condition)  # A long job shows each seed as it ends.
        progress(1.0)
        return on_leader(lambda: [result for result in study.results(condition) if result.seed in job.seeds])

    def _record_failure(self, study: Study, condition: Condition, seeds: Sequence[int], error: str) -> None:
        failed = {learner: LearnerState().failed(error) for lesson in self.job.lessons for learner in lesson.terms}
        with contextlib.suppress(OSError):
            for seed in set(seeds) - study.finished(condition):
                record(study, condition, seed, failed, self.lessons)

    def _known_by_behaviour(self, condition: Condition) -> Condition:
        """No hash of code in a running program is complete, so what the code does joins the condition's hashes.

        A condition continues an earlier one only if its first seed gives the same outputs, and two have the same
        student only if one step on the labels gives the same weights.
        """
        job, runner, seed = self.job, self.lessons, self.job.seeds[0]
        first = next(runner.groups(runner.with_defaults(job.lessons[-1]), job.seeds))
        found = [
            (sorted(state.outputs.items()), state.result.error)
            for state in runner.run(job.lessons, first)[seed].values()
        ]
        lesson, weights = runner.with_defaults(job.setup.on_labels(job.setup.student)[0]), None
        if not fits_itself(lesson.lead):
            one_step(step := trial(lesson, runner.split(seed).train[:EXAMPLES], 0, runner, []))
            weights = step.forwards[lesson.lead].module.state_dict()
        return replace(
            condition, identity=fingerprint(condition.identity, found), student=fingerprint(condition.student, weights)
        )
