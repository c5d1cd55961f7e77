"""The mastery net against StepMix from the same starts, and the command's memory on a million learners."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from distill.mastery import em
from distill.mastery.fit import RESTARTS, fit
from distill.mastery.net import Net
from distill.mastery.outcomes import MISSING, WELL

EXERCISES = 30
MEMORY_LIMIT_MB = 1024
# A child's peak memory starts from its parent's size, so a small process stands in between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def true_net() -> Net:
    random = np.random.default_rng(0)
    return Net.from_pairs(0.7, random.uniform([0.2, 0.6], [0.6, 0.95], (EXERCISES, 2)).tolist())


def stepmix_log_likelihood(table: np.ndarray, starts: np.ndarray) -> float:
    from stepmix.stepmix import StepMix

    remaining = iter(starts)

    class FromOurStarts(StepMix):
        def _initialize_parameters(self, X, random_state):
            super()._initialize_parameters(X, random_state)
            start = next(remaining)
            self.weights_, self._mm.parameters["pis"] = start[:, 0].copy(), start[:, 1:].copy()

    model = FromOurStarts(
        n_components=2, measurement="binary_nan", n_init=len(starts), abs_tol=em.TOLERANCE, progress_bar=0
    )
    return float(model.fit(table).lower_bound_ * len(table))


def speed(learners: int) -> dict:
    import stepmix.stepmix  # noqa: F401  (imported before the clock starts)

    outcomes = true_net().simulate(learners, missing=0.5)
    table = np.where(outcomes.cells == MISSING, np.nan, outcomes.cells == WELL)
    began = time.perf_counter()
    ours = fit(outcomes, seed=0).log_likelihood
    between = time.perf_counter()
    theirs = stepmix_log_likelihood(table, em.random_starts(RESTARTS, 2, EXERCISES, seed=0))
    ended = time.perf_counter()
    if abs(ours - theirs) > 0.01:
        raise RuntimeError(f"The log-likelihoods differ: {ours} here, {theirs} from StepMix.")
    return {
        "work": f"mastery fit, {learners:,} × {EXERCISES}, half missing, {RESTARTS} starts to convergence",
        "ours": between - began,
        "baseline": ended - between,
        "baseline_name": "StepMix",
        "unit": "s",
        "goal": 20,
    }


def memory(learners: int) -> dict:
    command = [sys.executable, "-m", "distill", "mastery"]
    with tempfile.TemporaryDirectory() as scratch:
        model, table, out = (Path(scratch) / name for name in ("true.json", "learners.csv", "fit"))
        true_net().save(model)
        simulate = ["simulate", model, "--learners", str(learners), "--missing", "0.5", "--out", table]
        subprocess.run([*command, *simulate], check=True, stdout=subprocess.DEVNULL)
        peak = subprocess.check_output([sys.executable, "-c", MEASURE, *command, "fit", table, "--out", out])
    return {
        "work": f"distill mastery fit, {learners:,} × {EXERCISES} from CSV, peak memory",
        "ours": float(peak),
        "baseline": MEMORY_LIMIT_MB,
        "baseline_name": "the limit",
        "unit": "MB",
        "goal": 1,
    }


def run(quick: bool) -> list[dict]:
    return [speed(20_000 if quick else 200_000), memory(100_000 if quick else 1_000_000)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the learners")
    print(json.dumps(run(parser.parse_args().quick), indent=1, ensure_ascii=False))
