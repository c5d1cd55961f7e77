"""Where and how a job's arithmetic is done."""

from dataclasses import dataclass, field, replace

import torch

from distill.plan.settings import Runtime
from distill.training.processes import Processes


@dataclass(frozen=True)
class Compute:
    device: torch.device
    runtime: Runtime = field(default_factory=Runtime)
    processes: Processes = field(default_factory=Processes)

    @property
    def fast(self) -> bool:
        """Stacked seeds and deferred updates do not combine with DistributedDataParallel."""
        return self.runtime.fast and self.processes.size == 1

    def alone(self) -> "Compute":
        """For trying a few steps in this process, on the path that training will take."""
        return Compute(self.device, replace(self.runtime, fast=self.fast, cuda_graphs=False))
