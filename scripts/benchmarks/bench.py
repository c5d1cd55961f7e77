"""What the benchmarks share: running the real command, timing a loop, and a table's row."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from distill.files import default_data_dir

DISTILL = sys.executable, "-m", "distill"
# A child's peak memory starts from its parent's size, so a small process stands in between.
_WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - began, peak)
sys.exit(code)
"""


class Skipped(Exception):
    """This benchmark cannot run here, for the reason given."""


def row(work: str, ours: float, baseline_name: str, baseline: float, unit: str, goal: float | None) -> dict:
    """`goal` is the least that baseline / ours should be."""
    sides = {"ours": ours, "baseline": baseline, "baseline_name": baseline_name}
    return {"work": work, **sides, "unit": unit, "goal": goal}


def watch(*command: object) -> tuple[float, float]:
    """A command's seconds and its peak memory in MB."""
    words = list(map(str, command))
    done = subprocess.run([sys.executable, "-c", _WATCHER, *words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)}\n{done.stderr[-2000:]}")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak


def milliseconds_each(step: Callable[[Any], object], plan: Sequence[Any], wait: Callable = lambda: None) -> float:
    """The mean time of a step in a second pass over the plan: the first has warmed every cache, for every shape."""
    for _ in range(2):
        wait()
        began = time.perf_counter()
        for entry in plan:
            step(entry)
    wait()
    return 1000 * (time.perf_counter() - began) / len(plan)


@dataclass(frozen=True)
class Run:
    """A finished `distill train`."""

    folder: Path
    results: pd.DataFrame
    peak_mb: float

    def step_ms(self, role: str = "student") -> float:
        own = self.results[self.results.role == role]
        return float(1000 * own.train_seconds.sum() / own.steps.sum())


@dataclass
class Bench:
    scratch: Path
    quick: bool
    data_dir: Path | None
    yardstick: Path | None
    other_tools: Path | None = None  # The Python that has them.
    tools: Sequence[str] = ()
    setfit_iterations: int = 5
    _runs: dict[tuple[str, ...], Run] = field(default_factory=dict)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def steps(self, full: int) -> int:
        return min(10, max(2, full // 20)) if self.quick else full

    def data(self) -> Path:
        return (self.data_dir or default_data_dir()).absolute()

    def train(self, *overrides: str, device: str = "cpu") -> Run:
        """Run `distill train` in a new study, so that it finds nothing stored."""
        overrides = (*overrides, f"device={device}", f"data_dir='{self.data()}'")
        if overrides not in self._runs:
            out = self.folder() / "study"
            _, peak = watch(*DISTILL, "train", *overrides, f"out='{out}'")
            self._runs[overrides] = Run(out, pd.read_csv(out / "results.csv").query("role != 'reference'"), peak)
        return self._runs[overrides]
