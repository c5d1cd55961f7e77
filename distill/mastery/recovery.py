"""The post's checks on simulated learners: recovery, the walk-away test and the case of two exercises."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from distill.analysis.figures import COLORS, new_figure, save_figure
from distill.analysis.page import Page
from distill.mastery import em, plots
from distill.mastery.claims import Estimate, post_net
from distill.mastery.fit import RESTARTS, SAME_MAXIMUM, fit, to_net
from distill.mastery.net import Net
from distill.mastery.outcomes import Outcomes
from distill.mastery.report import with_interval
from distill.results.runs import mean_and_margin


def _flat(net: Net) -> np.ndarray:
    return np.r_[net.prior, net.well.T.ravel()]


def _over_seeds(values: np.ndarray) -> Estimate:
    mean, margin = map(float, mean_and_margin(values))
    return mean, mean - margin, mean + margin


def _equally_good(outcomes: Outcomes, seed: int) -> np.ndarray:
    """The parameters of the restarts that reach the best log-likelihood. `fit` would refuse two exercises."""
    runs = em.EM(outcomes.cells).run(em.random_starts(RESTARTS, 2, len(outcomes.exercises), seed))
    best = max(run.trace[-1] for run in runs)
    return np.array([_flat(to_net(run.parameters, outcomes)) for run in runs if run.trace[-1] > best - SAME_MAXIMUM])


class Simulation:
    """Learners drawn from the post's net on each seed, and what EM makes of them."""

    def __init__(self, settings: dict[str, Any], seeds: Sequence[int]) -> None:
        self.truth, self.seeds = post_net(), seeds
        self.learners, self.missing = settings["learners"], settings["missing"]
        by_seed = [self._fit(seed) for seed in seeds]
        self.found = {name: np.array([_flat(nets[name]) for nets in by_seed]) for name in by_seed[0]}
        self.two = [_equally_good(self._draw(seed).select(self.truth.exercises[:2]), seed) for seed in seeds]

    def _draw(self, seed: int, missing: float = 0.0) -> Outcomes:
        return self.truth.simulate(self.learners, missing, seed)

    def _fit(self, seed: int) -> dict[str, Net]:
        complete = self._draw(seed)
        (from_truth,) = em.EM(complete.cells).run(self.truth.parameters[None])
        return {
            "recovery": fit(complete, seed=seed).net,
            "recovery_missing": fit(self._draw(seed, self.missing), seed=seed).net,
            "walk_away": to_net(from_truth.parameters, complete),
        }

    def measured(self) -> dict[str, Estimate]:
        values = {name: np.abs(found - _flat(self.truth)).max(axis=1) for name, found in self.found.items()}
        values["two_exercises"] = np.array([np.ptp(restarts, axis=0).max() for restarts in self.two])
        return {name: _over_seeds(by_seed) for name, by_seed in values.items()}

    def describe(self, page: Page, out: Path) -> None:
        truth, seed = self.truth, self.seeds[0]
        page.heading("Simulated learners")
        page.paragraph(
            f"{self.learners:,} learners are drawn from the post's net on each of {len(self.seeds)} seeds. The table "
            "gives each estimate's mean and, in brackets, its lowest and highest value over the seeds."
        )
        names = [f"P(well on {j + 1} | {name})" for j in range(len(truth.exercises)) for name in plots.class_names(2)]
        table = {"Parameter": ["P(mastered)", *names], "True": [f"{value:.2f}" for value in _flat(truth)]}
        headings = ["From random starts", f"With {100 * self.missing:g} % missing", "From the true values"]
        for heading, values in zip(headings, self.found.values(), strict=True):
            table[heading] = list(map(with_interval, values.mean(axis=0), values.min(axis=0), values.max(axis=0)))
        page.table(pd.DataFrame(table))
        figure = plots.plot_climb(fit(self._draw(seed), seed=seed).runs, out / "log_likelihood")
        page.figure(figure, f"The log-likelihood by iteration for each restart, on seed {seed}.")
        page.heading("Two exercises")
        figure = _plot_restarts(truth, self.two[0], _equally_good(self._draw(seed), seed), out / "two_exercises")
        page.figure(figure, f"Restarts that reach the best log-likelihood on seed {seed}, with two exercises and all.")


def _plot_restarts(truth: Net, two: np.ndarray, every: np.ndarray, path: Path) -> Path:
    figure, axes = new_figure(size=(6, 3.6))
    panel = axes[0, 0]
    panel.plot(two[:, 0], two[:, 1], "s", color=COLORS[1], label="two exercises")
    panel.plot(every[:, 0], every[:, 1], "o", color=COLORS[0], label=f"all {len(truth.exercises)} exercises")
    panel.plot(truth.prior, truth.well[0, 0], "+", color="black", markersize=12, label="true values")
    panel.set(xlabel="P(mastered)", ylabel="P(well on 1 | not mastered)")
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    return save_figure(figure, path)
