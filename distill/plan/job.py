"""A job: one condition as plain data. The command line and `distill.compare` both build these for the runner."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from distill.data.dataset import Dataset
from distill.data.splits import Splitting
from distill.plan.lessons import Lesson
from distill.plan.settings import Runtime, Search
from distill.plan.setup import Setup, Strategy


@dataclass(frozen=True)
class Listing:
    """How a condition appears in its study."""

    name: str
    strategy: str
    experiment: str = "main"
    baseline: str | None = None  # All others are compared with this condition.
    baselines: Sequence[str] = ()  # These join the default baselines.
    settings: dict[str, Any] = field(default_factory=dict)
    config: str = ""  # As YAML.
    files: dict[str, bytes] = field(default_factory=dict)  # These are kept beside the config, by relative path.
    named: bool = False  # The user or a preset named it, so it stays apart from an equal condition.


@dataclass(frozen=True)
class Job:
    data: Dataset
    strategy: Strategy
    setup: Setup
    seeds: Sequence[int]
    listing: Listing
    out: Path
    store: Path | None = None  # By default it is in `out`.
    splitting: Splitting = field(default_factory=Splitting)
    metric: str | None = None  # It chooses the epoch and gets the verdict. By default it is the task's first.
    metrics: Sequence[str] = ()
    search: Search = field(default_factory=Search)
    linear_reference: bool = True  # A study of texts also shows a linear model.
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    runtime: Runtime = field(default_factory=Runtime)
    # Code in a running Python program can depend on anything, so only jobs of the same call share its results.
    call: str = ""

    @property
    def lessons(self) -> list[Lesson]:
        return self.strategy(self.setup)
