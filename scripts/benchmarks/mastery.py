"""The mastery net against StepMix from the same starts, and the command's memory on a million learners."""

import time

import numpy as np

from distill.mastery import em
from distill.mastery.fit import RESTARTS, fit
from distill.mastery.net import Net
from distill.mastery.outcomes import MISSING, WELL
from scripts.benchmarks.bench import DISTILL, Bench, row, watch

EXERCISES = 30
MEMORY_LIMIT_MB = 1024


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
    work = f"mastery fit, {learners:,} × {EXERCISES}, half missing, {RESTARTS} starts to convergence"
    return row(work, between - began, "StepMix", ended - between, "s", 20)


def memory(bench: Bench, learners: int) -> dict:
    folder = bench.folder()
    model, table = folder / "true.json", folder / "learners.csv"
    true_net().save(model)
    watch(*DISTILL, "mastery", "simulate", model, "--learners", learners, "--missing", 0.5, "--out", table)
    _, peak = watch(*DISTILL, "mastery", "fit", table, "--out", folder / "fit")
    work = f"distill mastery fit, {learners:,} × {EXERCISES} from CSV, peak memory"
    return row(work, peak, "the limit", MEMORY_LIMIT_MB, "MB", 1)


def run(bench: Bench) -> list[dict]:
    return [speed(5_000 if bench.quick else 200_000), memory(bench, 20_000 if bench.quick else 1_000_000)]
