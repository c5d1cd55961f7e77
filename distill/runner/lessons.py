"""Takes seeds through a list of lessons, and trains only what the store does not hold."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import torch
from torch import Tensor

from distill.errors import UserError
from distill.files import remove
from distill.plan.job import Job
from distill.plan.lessons import Examples, Lesson
from distill.runner.checkpoints import Checkpoints
from distill.runner.defaults import with_defaults
from distill.runner.keys import fingerprint, training_code
from distill.runner.models import Models, fits_itself
from distill.runner.scores import Scorer
from distill.runner.state import LearnerState, States, after_lesson
from distill.runner.store import Store
from distill.runner.teachers import StoredLogits
from distill.runner.train import LessonTrainer
from distill.seeding import permutation, stream
from distill.training.batches import SeedData, unlabelled_size
from distill.training.compute import Compute
from distill.training.processes import Processes

log = logging.getLogger(__name__)

Progress = Callable[[float], None]  # It takes the share that is done.
MOST_STACKED = 64


class LessonRunner:
    def __init__(self, job: Job) -> None:
        self.data, self.splitting, self.call = job.data, job.splitting.resolved(job.data), job.call
        self.compute = Compute(job.device, job.runtime, Processes.join())
        self.store = Store(job.store or job.out / "store")
        self.split = cache(partial(self.splitting.split, job.data))
        self.models = Models(job.data, self.compute)
        self.scorer = Scorer(job.data, job.metric, job.setup.label_loss.cost)
        self.stored = StoredLogits(self.models, self.store, job.call)
        self.trainer = LessonTrainer(self.models, self.stored, self.scorer, self.split, self.splitting.selects)

    def with_defaults(self, lesson: Lesson) -> Lesson:
        return with_defaults(lesson, self.data, self.splitting, self.split(0))

    def groups(self, lesson: Lesson, seeds: Sequence[int]) -> Iterator[list[int]]:
        """The seeds that can train together."""
        size = MOST_STACKED if self.models.stackable(lesson) else 1
        return (list(seeds[start : start + size]) for start in range(0, len(seeds), size))

    def run(
        self, lessons: Sequence[Lesson], seeds: Sequence[int], progress: Progress = lambda done: None
    ) -> dict[int, States]:
        states: dict[int, States] = {seed: {} for seed in seeds}
        for number, lesson in enumerate(map(self.with_defaults, lessons)):
            for seed, own in states.items():
                for source in lesson.frozen:
                    if source.copy_of:
                        own[source] = own.get(source.copy_of, LearnerState())
                    elif source not in own:
                        model = self.trainer.build(source, seed)
                        own[source] = self.stored.trained_elsewhere(source, model, seed, self.split(seed))
            groups = self._data(lesson, {seed: own for seed, own in states.items() if not _fails(lesson, own)})
            for place, group in enumerate(groups):
                done, total = number * len(groups) + place, len(lessons) * len(groups)
                self._take(lesson, group, states, partial(part_of, progress, done, 1, total))
        return {seed: {who: state for who, state in own.items() if not who.copy_of} for seed, own in states.items()}

    def _take(self, lesson: Lesson, group: list[SeedData], states: dict[int, States], progress: Progress) -> None:
        """Advance these seeds' states by one lesson."""
        store, processes = self.store, self.compute.processes
        description = self._describe(lesson)
        keys = {}
        for own in group:
            earlier = [states[own.seed].get(learner, LearnerState()).key for learner in lesson.learners]
            keys[own.seed] = fingerprint(description, own, earlier)

        folder = store.folder / "checkpoints" / fingerprint(keys, processes.size)
        checkpoints = Checkpoints(folder, self.compute.runtime.checkpoint_seconds, processes)

        def seeds_to_train() -> list[int]:
            missing = [seed for seed, key in keys.items() if not store.has(key)]
            return checkpoints.begin(missing) if missing else []

        with store.locked(keys.values() if processes.leads else []):
            if seeds := processes.on_leader(seeds_to_train):
                log.info("training %s on seeds %s", " and ".join(learner.name for learner in lesson.terms), seeds)
                wanted = [own for own in group if own.seed in seeds]
                for seed, write in self.trainer.train(lesson, wanted, states, checkpoints, progress):
                    processes.on_leader(partial(store.add, keys[seed], write))
            processes.on_leader(lambda: remove(folder))
        for seed, key in keys.items():
            states[seed].update(after_lesson(store.path(key), list(lesson.terms), states[seed]))
        progress(1.0)

    def _data(self, lesson: Lesson, states: dict[int, States]) -> list[list[SeedData]]:
        """Each seed's rows, in groups that train together. Copies can make the seeds' splits differ in size."""
        by_size: dict[tuple[int, int], dict[int, SeedData]] = defaultdict(dict)
        for seed, rows in self._rows(lesson.lead.examples, list(states)).items():
            reads_unlabelled = lesson.transfers or fits_itself(lesson.lead)
            unlabeled = self.split(seed).unlabeled if reads_unlabelled else rows[:0]
            # Every strategy's second lesson gets the same stream, which pairs their batches too.
            its_stream = stream(seed, lesson.lead.name, states[seed].get(lesson.lead, LearnerState()).lessons)
            sizes = len(rows), unlabelled_size(lesson.lead, len(unlabeled))
            by_size[sizes][seed] = SeedData(seed, its_stream, rows, self.data.labels[rows], unlabeled)
        return [
            [alike[seed] for seed in group] for alike in by_size.values() for group in self.groups(lesson, [*alike])
        ]

    def _rows(self, examples: Examples, seeds: list[int]) -> dict[int, Tensor]:
        """The labelled rows that `examples` stands for, on each seed."""
        rows = {seed: examples.pool_of(self.split(seed)) for seed in seeds}
        if examples.without:
            taken = self._rows(examples.without, seeds)
            rows = {seed: own[~torch.isin(own, taken[seed])] for seed, own in rows.items()}
        for own in rows.values():
            examples.check_count(len(own))
        if examples.pick == "any" or examples.judge is None:
            return {seed: own[: examples.count] for seed, own in rows.items()}

        judge, cost = examples.judge.lead, self.scorer.cost
        for seed, states in self.run([examples.judge], seeds).items():
            if states[judge].result.error:
                raise UserError(f"Hard and easy examples cannot be ranked: {states[judge].result.error}.")
            logits = self.stored.of(judge, states[judge], seed, rows[seed])
            costs = cost.target(logits[:, None], self.data.labels[rows[seed], None], **cost.options)
            picked = rows[seed][costs.argsort(descending=examples.pick == "hard", stable=True)[: examples.count]]
            rows[seed] = picked[permutation(len(picked), seed, examples.pick)]
        return rows

    def _describe(self, lesson: Lesson) -> str:
        """All that determines a lesson, whatever the seed. Roles do not, so that strategies share more."""
        learners = []
        for who, terms in lesson.terms.items():
            own = [
                (it.loss, it.weight, it.views(who), it.combine, [(s.name, s.decay) for s in it.sources]) for it in terms
            ]
            learners.append((who.name, who.model, who.optimizer, own))
        runtime = self.compute.runtime
        return fingerprint(
            (learners, lesson.lead.trainer, lesson.hooks, lesson.length, lesson.surest),
            (self.data.digest, self.splitting, self.scorer.identity),
            (runtime.precision, runtime.fast, self.compute.device.type, training_code(), self.call),
        )


def _fails(lesson: Lesson, states: States) -> bool:
    """If anyone in the lesson has failed, so do all who would have learnt in it."""
    errors = [states[learner].result.error for learner in lesson.learners if learner in states]
    error = next(filter(None, errors), None)
    if error:
        states.update({learner: states.get(learner, LearnerState()).failed(error) for learner in lesson.terms})
    return bool(error)


def part_of(progress: Progress, done: int, size: int, total: int, share: float) -> None:
    """Report a share of one part, `size` long, as a share of the whole."""
    progress((done + share * size) / total)
