"""The processes of one `torchrun` job. With one process every method is a plain pass-through."""

import atexit
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor, nn

from distill.data.dataset import Inputs
from distill.errors import UserError
from distill.models.inference import logits
from distill.plan.settings import under_torchrun


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> "Processes":
        if not under_torchrun():
            return cls()
        if not distributed.is_initialized():
            backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
            # The first process may wait long for another job's lock.
            distributed.init_process_group(backend, timeout=timedelta(days=7))
            atexit.register(distributed.destroy_process_group)
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def leads(self) -> bool:
        """Only the first process writes."""
        return self.rank == 0

    def on_leader[T](self, work: Callable[[], T]) -> T:
        """Run `work` in the first process, and give every process its result or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome = [work()]
            except (UserError, OSError) as error:
                outcome = [error]
        distributed.broadcast_object_list(outcome, device=torch.device("cpu"))
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def wait(self) -> None:
        self.highest(0)

    def highest(self, *values: int) -> tuple[int, ...]:
        if self.size == 1:
            return values
        tensor = torch.tensor(values, dtype=torch.int64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tuple(tensor.tolist())

    def shard(self, rows: Tensor) -> Tensor:
        """This process's equal part, padded with repeats that `gather` drops."""
        if self.size == 1:
            return rows
        part = -(-len(rows) // self.size)
        return rows[torch.arange(self.rank * part, (self.rank + 1) * part) % len(rows)]

    def gather(self, part: Tensor, count: int) -> Tensor:
        """The whole batch's outputs, so that every loss sees what a single process would."""
        return part if self.size == 1 else _Gather.apply(part.contiguous(), self)[:count]

    def parallel(self, module: nn.Module) -> Callable[..., Any]:
        if self.size == 1:
            return module.forward
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def logits(self, module: nn.Module, inputs: Inputs, rows: Tensor) -> Tensor:
        if self.size > 1:
            for buffer in module.buffers():  # batch-norm statistics differ after each process's last step
                distributed.broadcast(buffer, 0)
        return self.gather(logits(module, inputs, self.shard(rows)), len(rows))


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, part: Tensor, processes: Processes) -> Tensor:
        context.processes = processes
        parts = [torch.empty_like(part) for _ in range(processes.size)]
        distributed.all_gather(parts, part)
        return torch.cat(parts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # DDP averages the processes' gradients, and these parts should add up.
        return gradient.chunk(context.processes.size)[context.processes.rank] * context.processes.size, None
