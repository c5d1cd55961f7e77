"""The mastery net against StepMix, tracing against pyBKT, and the commands' memory on large files."""

import os
import subprocess
import time

import numpy as np
import pandas as pd

from distill.mastery import em
from distill.mastery.fit import RESTARTS, fit
from distill.mastery.net import Net
from distill.mastery.outcomes import MISSING, WELL
from distill.mastery.read import read_log
from distill.mastery.tracing import Trace, fit_tracer
from scripts.benchmarks.bench import DISTILL, Bench, Skipped, row, watch

EXERCISES = 30
MEMORY_LIMIT_MB = 1024
# pyBKT needs older libraries than ours, so it runs in an interpreter of its own.
PYBKT = """
import sys, time
import numpy as np, pandas as pd
from pyBKT.fit import E_step
from pyBKT.models import Model
assert not E_step.__file__.endswith(".py"), "This is pyBKT's slow build: install it with --no-binary pyBKT."
log = pd.read_csv(sys.argv[1]).rename(columns={"student": "user_id"})
log = log.assign(skill_name="s" + log.skill.astype(str), order_id=range(len(log)))
model, began = Model(seed=0, parallel=False), time.perf_counter()
model.fit(data=log, forgets=sys.argv[2] == "True")
seconds, log = time.perf_counter() - began, model.predict(data=log)
log.to_csv(sys.argv[3])
print(seconds, np.log(np.where(log.correct == 1, log.correct_predictions, 1 - log.correct_predictions)).sum())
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


def trace(bench: Bench) -> list[dict]:
    """Both fit every skill of ASSISTments from five starts, on one thread."""
    source, folder = bench.data() / "assistments_2009/responses.csv", bench.folder()
    if not (python := os.environ.get("PYBKT_PYTHON")) or not source.is_file():
        raise Skipped(f"it needs {source}, and PYBKT_PYTHON set to an interpreter that has pyBKT.")
    pd.read_csv(source, nrows=10_000 if bench.quick else None).to_csv(file := folder / "log.csv", index=False)
    log, rows = read_log(file), []
    Trace(log, fit_tracer(log, restarts=1))  # This compiles or loads the kernels before the clock starts.
    for forgets in (False, True):
        began = time.perf_counter()
        tracer = fit_tracer(log, forgets, smoothing=0)
        between = time.perf_counter()
        printed = subprocess.check_output([python, "-c", PYBKT, file, str(forgets), folder / "pybkt.csv"])
        their_script = time.perf_counter() - between
        seconds, theirs = map(float, printed.split())
        if (ours := Trace(log, tracer).skills.log_likelihood.sum()) < theirs * 1.002:
            raise RuntimeError(f"The log-likelihood is lower here: {ours} against pyBKT's {theirs}.")
        work = f"tracing's fit, {len(log.correct):,} answers, with{'' if forgets else 'out'} forgetting"
        rows.append(row(work, between - began, "pyBKT (C++)", seconds, "s", 20))
    seconds, _ = watch(*DISTILL, "mastery", "trace", file, "--out", folder / "trace")
    return [*rows, row("distill mastery trace, start to finish", seconds, "a pyBKT script", their_script, "s", None)]
