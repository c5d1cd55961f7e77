"""The one training loop."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from distill.training.selection import Selector
from distill.training.step import TrainStep

log = logging.getLogger(__name__)


class Loop:
    """Runs one lesson for a group of seeds. Afterwards each model holds its best weights, or else its last."""

    def __init__(self, train_step: TrainStep, selectors: Sequence[Selector]) -> None:
        self.train_step, self.selectors = train_step, selectors
        self.lesson, self.batches, self.device = train_step.lesson, train_step.batches, train_step.compute.device
        self.step = 0
        self.evaluated_at = 0
        self.seconds = 0.0  # Of training and batching, without evaluation and checkpoints.
        # The losses are summed on the device, so that nothing is read back between evaluations.
        self.loss_sums = [torch.zeros(len(selectors), device=self.device) for _ in self.lesson.terms]

    def run(self, checkpoint: dict[str, Any] | None, after_step: Callable[[], None]) -> None:
        steps, evaluate_every = self.batches.steps, self.lesson.lead.trainer.evaluate_every or self.batches.per_epoch
        with self.train_step.running():
            if checkpoint:
                self.load_state_dict(checkpoint)
                checkpoint.clear()
                log.info("resuming at step %d", self.step)
            else:
                self.evaluate()
            batches = self.train_step.batches_from(self.step)
            while self.step < steps and not all(selector.stopped for selector in self.selectors):
                started = time.perf_counter()
                losses = self.train_step(next(batches), self.step)
                for total, loss in zip(self.loss_sums, losses, strict=True):
                    total += loss
                self.step += 1
                due = self.step % evaluate_every == 0 or self.step == steps
                if due:
                    self.train_step.settle()
                    if self.device.type == "cuda":
                        torch.cuda.synchronize()
                self.seconds += time.perf_counter() - started

                if due:
                    self.evaluate()
                after_step()
        for selector in self.selectors:
            selector.restore_best()

    def evaluate(self) -> None:
        """A seed that has stopped stays in the stack, but its record is closed."""
        means = (torch.stack(self.loss_sums, 1) / max(1, self.step - self.evaluated_at)).tolist()
        for selector, train_losses in zip(self.selectors, means, strict=True):
            if not selector.stopped:
                selector.record(self.step, self.batches.examples_seen(self.step), train_losses if self.step else None)
        self.evaluated_at = self.step
        for total in self.loss_sums:
            total.zero_()

    def state_dict(self) -> dict[str, Any]:
        return {
            "place": (self.step, self.evaluated_at, self.seconds),
            "loss_sums": self.loss_sums,
            "train_step": self.train_step.state_dict(),
            "selectors": [selector.state_dict() for selector in self.selectors],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.evaluated_at, self.seconds = state["place"]
        self.loss_sums = [total.to(self.device) for total in state["loss_sums"]]
        self.train_step.load_state_dict(state["train_step"])
        for selector, saved in zip(self.selectors, state["selectors"], strict=True):
            selector.load_state_dict(saved)
