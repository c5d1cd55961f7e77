"""The one training loop."""

import logging
import time
from collections.abc import Callable
from typing import Any

import torch

from distill.runner.checkpoints import Checkpoints
from distill.training.selection import Keeper
from distill.training.step import Classroom

log = logging.getLogger(__name__)


class Loop:
    """Runs one lesson for a group of seeds. Afterwards each model holds its best weights, or else its last."""

    def __init__(self, room: Classroom, pretrained: bool) -> None:
        self.room, self.pretrained = room, pretrained
        learners, trainer = room.lesson.terms, room.lesson.lead.trainer
        self.keepers = [
            Keeper(seed, {who: room.cohorts[who].models[place] for who in learners}, trainer.patience, room.lab)
            for place, seed in enumerate(room.seeds)
        ]
        self.evaluate_every = trainer.evaluate_every or room.feed.per_epoch
        self.step = 0
        self.evaluated_at = 0
        self.seconds = 0.0  # of training: with batching, without evaluation and checkpoints
        # Summed on the device, so that nothing is read back between evaluations.
        self.loss_sums = [torch.zeros(len(room.seeds), device=room.lab.device) for _ in learners]

    def run(self, checkpoints: Checkpoints, progress: Callable[[float], None]) -> None:
        room, steps = self.room, self.room.feed.steps
        with room.running(), checkpoints.watching_signals():
            if saved := checkpoints.load():
                self.load_state_dict(saved)
                log.info("resuming at step %d", self.step)
            else:
                self.evaluate()
            del saved
            room.set_modes()
            batches = room.feed.batches(self.step)
            while self.step < steps and not all(keeper.stopped for keeper in self.keepers):
                started = time.perf_counter()
                losses = room.step(next(batches), self.step)
                for total, loss in zip(self.loss_sums, losses, strict=True):
                    total += loss
                self.step += 1
                due = self.step % self.evaluate_every == 0 or self.step == steps
                if due:
                    room.settle()
                    if room.lab.device.type == "cuda":
                        torch.cuda.synchronize()
                self.seconds += time.perf_counter() - started

                if due:
                    self.evaluate()
                    room.set_modes()
                progress(self.step / steps)
                checkpoints.save_if_due(self.state_dict)
        for keeper in self.keepers:
            keeper.restore_best()

    def evaluate(self) -> None:
        """A seed that has stopped stays in the stack, but its record is closed."""
        means = (torch.stack(self.loss_sums, 1) / max(1, self.step - self.evaluated_at)).tolist()
        examples = self.room.feed.examples_seen(self.step)
        for keeper, train_losses in zip(self.keepers, means, strict=True):
            if not keeper.stopped:
                keeper.evaluate(self.step, examples, train_losses if self.step else None, self.pretrained)
        self.evaluated_at = self.step
        for total in self.loss_sums:
            total.zero_()

    def state_dict(self) -> dict[str, Any]:
        return {
            "place": (self.step, self.evaluated_at, self.seconds),
            "loss_sums": self.loss_sums,
            "room": self.room.state_dict(),
            "keepers": [keeper.state_dict() for keeper in self.keepers],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.evaluated_at, self.seconds = state["place"]
        self.loss_sums = [total.to(self.room.lab.device) for total in state["loss_sums"]]
        self.room.load_state_dict(state["room"])
        for keeper, saved in zip(self.keepers, state["keepers"], strict=True):
            keeper.load_state_dict(saved)
