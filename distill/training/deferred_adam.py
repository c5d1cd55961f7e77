"""Adam for a word table at the cost of the words in the batch, with dense Adam's result.

Adam keeps moving a row on its momentum after the row's last gradient. That drift has a closed form
(see `distill.models.fast.adam`), which is applied when the row is next read.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distill.models import fast
from distill.models.bag import Bag
from distill.models.lstm import TextLSTM
from distill.models.ngrams import Ngrams
from distill.models.textcnn import TextCNN
from distill.models.words import WordTable


def defer(model: nn.Module, optimizer_class: Any, options: dict[str, Any]) -> list["DeferredAdam"]:
    """An optimizer for each of the model's word tables, where its result would be the stock one's."""
    # Any other model, even a subclass, might read a table's weight without asking for current rows.
    if type(model) not in (TextCNN, TextLSTM, Bag, Ngrams) or optimizer_class not in (
        torch.optim.Adam,
        torch.optim.AdamW,
    ):
        return []
    tables = [part for part in model.children() if type(part) is WordTable]
    tables = [table for table in tables if table.weight.requires_grad and fast.applies(table)]
    if not tables:
        return []
    settings = optimizer_class([tables[0].weight], **options).defaults  # This checks the options and fills in the rest.
    beta1, beta2 = map(float, settings["betas"])
    coupled = settings["weight_decay"] and not settings["decoupled_weight_decay"]
    # The quadrature needs the second moment to change little while the first dies away.
    accurate = beta1 <= 0.95 and 4.99 * (1 - beta2) <= 1 - beta1 and settings["eps"] >= 1e-12
    if coupled or not accurate or any(settings[name] for name in ("amsgrad", "maximize", "differentiable")):
        return []
    rates = float(settings["lr"]), (beta1, beta2), settings["eps"], settings["weight_decay"]
    return [DeferredAdam(table, *rates) for table in tables]


class DeferredAdam:
    """While attached, the table's gradient comes here instead of to `weight.grad`, and `weight` needs `settle()`."""

    def __init__(self, table: WordTable, lr: float, betas: tuple[float, float], eps: float, weight_decay: float):
        from distill.models.fast import adam

        if table.lazy is not None:
            table.lazy.settle()
        self.table, self.betas, self.eps, self.weight_decay = table, betas, eps, weight_decay
        self.parameters = [table.weight]
        self.param_groups: list[dict[str, Any]] = [{"params": self.parameters, "lr": lr}]
        # NumPy asks for huge pages, which suit rows that are read at random.
        self.m, self.v = (np.full(table.weight.shape, 0, np.float32) for _ in range(2))
        self.steps = 0
        self.now = 0  # steps since the table was last settled; `seen` and `log` count from there
        self.seen = np.zeros(len(self.m), np.int64)  # the step that each row is current for
        self.log = np.zeros((64, adam.LOG_COLUMNS))
        self.gradients: list[tuple[np.ndarray, Tensor]] = []  # rows and their gradient, per backward pass
        table.lazy = self

    def fetch(self, words: np.ndarray) -> Tensor:
        """The current vectors of these distinct words, whose gradient the next step uses."""
        return _Fetch.apply(self.table.weight, self, words)

    def step(self) -> None:
        from distill.models.fast import adam, runtime

        if not self.gradients and self.table.weight.grad is None:
            return
        (beta1, beta2), lr = self.betas, float(self.param_groups[0]["lr"])
        decay = 1 - lr * self.weight_decay
        # The log reaches back only as far as momentum lasts, which under very strong decay is not far enough.
        dense = self.table.weight.grad is not None or 1 - decay > (1 - beta1) / 10
        rows, gradient = self._total_gradient(dense)
        if (self.seen[rows] < self.now).any():
            self._catch_up(rows)

        self.steps += 1
        self.now += 1
        root = math.sqrt(1 - beta2**self.steps)
        size, eps = lr * root / (1 - beta1**self.steps), self.eps * root
        factors = np.array([1 - beta1, beta2, 1 - beta2, size, eps, decay], np.float32)
        adam.update(runtime.threads(), self._weight(), self.m, self.v, rows, runtime.array(gradient), factors)
        self.seen[rows] = self.now
        if dense:
            self._restart_log()
            return
        if self.now == len(self.log):
            self.log = np.concatenate([self.log, np.zeros_like(self.log)])
        adam.record(self.log, self.now, beta1, beta2, size, eps, decay)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.gradients.clear()
        self.table.zero_grad(set_to_none)

    def settle(self) -> None:
        """Bring every row up to date. Training may go on afterwards."""
        if self.now:
            self._catch_up(np.arange(len(self.seen)))
            self._restart_log()

    def release(self) -> None:
        """Settle the table and give it back its ordinary gradient."""
        self.settle()
        self.table.lazy = None

    def state_dict(self) -> dict[str, Any]:
        """The unsettled state, which belongs with the model's state at the same moment. It shares their memory."""
        arrays = {"m": self.m, "v": self.v, "seen": self.seen, "log": self.log[: self.now + 1]}
        numbers = {"steps": self.steps, "lr": float(self.param_groups[0]["lr"])}
        return {name: torch.from_numpy(values) for name, values in arrays.items()} | numbers

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.m[:], self.v[:], self.seen[:] = (state[name].numpy() for name in ("m", "v", "seen"))
        self.log = state["log"].numpy().copy()
        self.steps, self.now, self.param_groups[0]["lr"] = state["steps"], len(self.log) - 1, state["lr"]

    def _weight(self) -> np.ndarray:
        return self.table.weight.detach().numpy()

    def _catch_up(self, rows: np.ndarray, out: np.ndarray | None = None) -> None:
        from distill.models.fast import adam, runtime

        state = self._weight(), self.m, self.v, self.seen, self.log, self.now, *self.betas
        adam.catch_up(runtime.threads(), *state, rows, self.m[:0] if out is None else out)

    def _restart_log(self) -> None:
        self.log[: self.now + 1] = 0
        self.seen[:] = self.now = 0

    def _total_gradient(self, dense: bool) -> tuple[np.ndarray, Tensor]:
        """Distinct rows (all, if `dense`) and their gradient, summed over the backward passes since `zero_grad`."""
        if len(self.gradients) == 1 and not dense:
            return self.gradients[0]
        weight = self.table.weight
        rows = np.arange(len(weight)) if dense else np.unique(np.concatenate([words for words, _ in self.gradients]))
        total = weight.new_zeros(len(rows), weight.shape[1]) if weight.grad is None else weight.grad.clone()
        for words, gradient in self.gradients:
            total.index_add_(0, torch.from_numpy(rows.searchsorted(words)), gradient)
        return rows, total


class _Fetch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, optimizer: DeferredAdam, words: np.ndarray) -> Tensor:
        from distill.models.fast.runtime import scratch

        ctx.optimizer, ctx.words = optimizer, words
        vectors = scratch("word vectors", len(words), weight.shape[1])
        optimizer._catch_up(words, vectors.numpy())
        return vectors

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, None]:
        ctx.optimizer.gradients.append((ctx.words, gradient))
        return None, None, None
