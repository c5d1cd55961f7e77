"""Takes seeds through a list of lessons, training only what the store does not hold."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from distill.data.dataset import UNLABELED
from distill.errors import UserError
from distill.files import remove
from distill.plan.lessons import Examples, Learner, Lesson
from distill.runner.checkpoints import Checkpoints
from distill.runner.keys import fingerprint
from distill.runner.state import Standing, after_lesson, load, stored_logits, trained_elsewhere, write_lesson
from distill.runner.store import Store
from distill.seeding import permutation, stream
from distill.training.batches import Material
from distill.training.lab import Lab
from distill.training.loop import Loop
from distill.training.step import Classroom, stackable

log = logging.getLogger(__name__)

Standings = dict[int, dict[Learner, Standing]]  # by seed
Progress = Callable[[float], None]  # takes the share that is done
MOST_STACKED = 64


class Course:
    def __init__(self, lab: Lab, store: Store) -> None:
        self.lab, self.store = lab, store

    def groups(self, lesson: Lesson, seeds: Sequence[int]) -> Iterator[list[int]]:
        """The seeds that train together."""
        size = MOST_STACKED if stackable(lesson, self.lab) else 1
        return (list(seeds[start : start + size]) for start in range(0, len(seeds), size))

    def run(self, lessons: Sequence[Lesson], seeds: Sequence[int], progress: Progress = lambda done: None) -> Standings:
        standings: Standings = {seed: {} for seed in seeds}
        for number, lesson in enumerate(lessons):
            for learner in lesson.frozen:
                for seed, own in standings.items():
                    if learner not in own:
                        own[learner] = trained_elsewhere(
                            learner, self.lab.model(learner, seed), seed, self.store, self.lab
                        )
            groups = list(self.groups(lesson, seeds))
            for place, group in enumerate(groups):
                done, total = number * len(groups) + place, len(lessons) * len(groups)
                self._take(
                    lesson, {seed: standings[seed] for seed in group}, partial(part_of, progress, done, 1, total)
                )
        return standings

    def _take(self, lesson: Lesson, standings: Standings, progress: Progress) -> None:
        """Advance these seeds' standings by one lesson."""
        lab, store = self.lab, self.store
        standings = {seed: own for seed, own in standings.items() if not _fail_with_others(lesson, own)}
        rows = self._rows(lesson.lead.examples, list(standings))
        materials = {seed: self._material(lesson, seed, rows[seed], own) for seed, own in standings.items()}
        description = self._describe(lesson)
        keys = {seed: self._key(description, lesson, materials[seed], own) for seed, own in standings.items()}

        folder = store.folder / "checkpoints" / fingerprint(keys, lab.world.size)
        checkpoints = Checkpoints(folder, lab.runtime.checkpoint_seconds, lab.world)

        def seeds_to_train() -> list[int]:
            missing = [seed for seed, key in keys.items() if not store.has(key)]
            if missing and folder.exists():
                store.tidy(keys.values())
            return checkpoints.begin(missing) if missing else []

        with store.locked(keys.values() if lab.world.leads else []):
            if seeds := lab.world.on_leader(seeds_to_train):
                loop = self._train(lesson, [materials[seed] for seed in seeds], standings, checkpoints, progress)
                seconds = loop.seconds / len(seeds) / len(lesson.terms)
                for seed, keeper in zip(seeds, loop.keepers, strict=True):
                    if not lab.world.on_leader(partial(store.has, keys[seed])):
                        write_lesson(store, keys[seed], keeper, seed, seconds, len(rows[seed]), lab)
            lab.world.on_leader(lambda: remove(folder))
        for seed, own in standings.items():
            own.update(after_lesson(store, keys[seed], lesson, own))
        progress(1.0)

    def _train(
        self,
        lesson: Lesson,
        materials: list[Material],
        standings: Standings,
        checkpoints: Checkpoints,
        progress: Progress,
    ) -> Loop:
        lab, seeds = self.lab, [material.seed for material in materials]
        log.info("training %s on seeds %s", " and ".join(learner.name for learner in lesson.terms), seeds)
        live = lesson.live(bool(lab.data.augment))
        for place, (seed, material) in enumerate(zip(seeds, materials, strict=True)):
            stored = {
                teacher: stored_logits(teacher, standings[seed][teacher], seed, material.rows, self.store, lab)
                for teacher in lesson.frozen
                if teacher not in live
            }
            materials[place] = replace(material, stored=stored)
        models = {who: [load(who, standings[seed].get(who, Standing()), seed, lab) for seed in seeds] for who in live}
        loop = Loop(Classroom(lesson, models, materials, lab), pretrained=lesson.lead in standings[seeds[0]])
        loop.run(checkpoints, progress)
        log.info("stopped after %d steps and %.1f s", loop.step, loop.seconds)
        return loop

    def _material(self, lesson: Lesson, seed: int, rows: Tensor, standings: dict[Learner, Standing]) -> Material:
        labels = self.lab.data.labels[rows]
        if lesson.transfers:
            unlabeled = self.lab.split(seed).unlabeled
            rows, labels = torch.cat([rows, unlabeled]), torch.cat([labels, torch.full_like(unlabeled, UNLABELED)])
        # Every strategy's second lesson gets the same stream, which pairs their batches too.
        phase = standings.get(lesson.lead, Standing()).lessons
        return Material(seed, stream(seed, lesson.lead.name, phase), rows, labels, {})

    def _rows(self, examples: Examples, seeds: list[int]) -> dict[int, Tensor]:
        """The labelled rows that `examples` stands for, on each seed."""
        rows = {seed: examples.pool_of(self.lab.split(seed)) for seed in seeds}
        if examples.without:
            taken = self._rows(examples.without, seeds)
            rows = {seed: own[~torch.isin(own, taken[seed])] for seed, own in rows.items()}
        for own in rows.values():
            examples.check_count(len(own))
        if examples.pick == "any" or examples.judge is None:
            return {seed: own[: examples.count] for seed, own in rows.items()}

        judge, cost = examples.judge.lead, self.lab.cost
        for seed, standings in self.run([examples.judge], seeds).items():
            if standings[judge].result.error:
                raise UserError(f"Hard and easy examples cannot be ranked: {standings[judge].result.error}.")
            logits = stored_logits(judge, standings[judge], seed, rows[seed], self.store, self.lab)
            costs = cost.target(logits[:, None], self.lab.data.labels[rows[seed], None], **cost.options)
            picked = rows[seed][costs.argsort(descending=examples.pick == "hard", stable=True)[: examples.count]]
            rows[seed] = picked[permutation(len(picked), seed, examples.pick)]
        return rows

    def _describe(self, lesson: Lesson) -> str:
        """All that determines a lesson, whatever the seed. Roles do not, so strategies share more."""
        learners = [
            (who.name, who.model, who.optimizer, [(t.loss, t.weight, [s.name for s in t.sources]) for t in terms])
            for who, terms in lesson.terms.items()
        ]
        return fingerprint(learners, lesson.lead.trainer, self.lab.identity, torch.__version__, self.lab.device.type)

    def _key(self, description: str, lesson: Lesson, material: Material, standings: dict[Learner, Standing]) -> str:
        earlier = [standings.get(learner, Standing()).key for learner in lesson.learners]
        return fingerprint(description, material.seed, material.stream, material.rows, material.labels, earlier)


def _fail_with_others(lesson: Lesson, standings: dict[Learner, Standing]) -> bool:
    """If anyone in the lesson has failed, so do all who would have learnt in it."""
    errors = [standings[learner].result.error for learner in lesson.learners if learner in standings]
    error = next(filter(None, errors), None)
    if error:
        standings.update({learner: standings.get(learner, Standing()).failed(error) for learner in lesson.terms})
    return bool(error)


def part_of(progress: Progress, done: int, size: int, total: int, share: float) -> None:
    """Report a share of one part, `size` long, as a share of the whole."""
    progress((done + share * size) / total)
