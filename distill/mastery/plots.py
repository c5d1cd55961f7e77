"""The figures of the mastery reports. Each function saves one and returns its PNG."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from distill.analysis.figures import COLORS, new_figure, save_figure
from distill.mastery.em import Run
from distill.mastery.net import Net


def files(*figures: str) -> list[str]:
    return [f"{name}.{suffix}" for name in figures for suffix in ("png", "pdf")]


def short(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"


def class_names(classes: int) -> list[str]:
    lower = ["not mastered"] if classes == 2 else [f"class {number}" for number in range(1, classes)]
    return [*lower, "mastered"]


def plot_climb(runs: list[Run], path: Path) -> Path:
    """`runs` has the best first."""
    figure, axes = new_figure(1, 2, size=(8.5, 3.2))
    whole, close = axes[0]
    for rank, run in reversed(list(enumerate(runs))):
        style = {"color": "0.75", "linewidth": 0.8} if rank else {"color": COLORS[0], "linewidth": 1.8}
        whole.plot(run.trace, label={0: "best restart", 1: "others"}.get(rank), **style)
        close.plot(np.maximum(runs[0].trace[-1] - np.array(run.trace), 1e-6), **style)
    whole.set(xlabel="Iteration", ylabel="Log-likelihood")
    whole.ticklabel_format(axis="y", style="plain", useOffset=False)
    whole.legend(frameon=False, loc="lower right", reverse=True)
    close.set(xlabel="Iteration", ylabel="Distance below the best", yscale="log")
    close.yaxis.set_major_formatter(StrMethodFormatter("{x:.0e}"))
    close.minorticks_off()
    for panel in axes.flat:
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return save_figure(figure, path)


def plot_exercises(
    net: Net, low: np.ndarray, high: np.ndarray, shown: np.ndarray, path: Path, kind: str = "Exercise"
) -> Path:
    """`low` and `high` are the limits of `net.well`; `shown` are the exercises' positions, from the top."""
    classes = len(net.shares)
    figure, axes = new_figure(size=(7.5, 1.3 + len(shown) * (0.12 + 0.06 * min(classes, 6))))
    panel, colors = axes[0, 0], [*(COLORS[1:] * classes)[: classes - 1], COLORS[0]]
    for k, name in enumerate(class_names(classes)):
        well, rows = net.well[k, shown], np.arange(len(shown)) + 0.5 * ((k + 0.5) / classes - 0.5)
        bars = np.maximum([well - low[k, shown], high[k, shown] - well], 0)
        marker = "o" if name == "mastered" else "s^vD"[k % 4]
        panel.errorbar(well, rows, xerr=bars, fmt=marker, markersize=4, linewidth=1, color=colors[k], label=name)
    names = [net.exercises[at] for at in shown]
    panel.set_yticks(range(len(shown)), [short(name, 42) for name in names])
    panel.set(xlabel="Probability of doing well", ylabel=kind, xlim=(-0.02, 1.02), ylim=(len(shown) - 0.5, -0.5))
    panel.grid(axis="y", color="0.92")
    figure.legend(frameon=False, loc="outside upper right", ncols=min(classes, 5))
    return save_figure(figure, path)


def plot_mastery(p_mastered: pd.Series, path: Path) -> Path:
    figure, axes = new_figure(size=(6.4, 3))
    axes[0, 0].hist(p_mastered, bins=20, range=(0, 1), color=COLORS[0], edgecolor="white")
    axes[0, 0].set(xlabel="Probability of mastery", ylabel="Learners", xlim=(0, 1))
    axes[0, 0].yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes[0, 0].yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return save_figure(figure, path)


def plot_payoff(table: pd.DataFrame, path: Path) -> Path:
    """A panel for each baseline that has a record, with what each addition saves."""
    table = table[(table.earlier_problems != "all") & (table.baseline != "no record")]
    figure, axes = new_figure(1, table.baseline.nunique(), size=(1.5 + 3.1 * table.baseline.nunique(), 3.4))
    for panel, (baseline, rows) in zip(axes.flat, table.groupby("baseline", sort=False), strict=True):
        rows = rows[rows.log_loss_gain_low.notna()]
        panel.axhline(0, color="0.6", linewidth=0.8)
        for k, (prefix, label) in enumerate({"": "the net", "tracing_": "tracing", "both_": "both"}.items()):
            at, gain = np.arange(len(rows)) + 0.2 * (k - 1), f"{prefix}log_loss_gain"
            panel.vlines(at, rows[f"{gain}_low"], rows[f"{gain}_high"], color=COLORS[k])
            panel.plot(at, rows[gain], "os^"[k], markersize=4, color=COLORS[k], label=label)
        panel.set_xticks(range(len(rows)), rows.earlier_problems.str.replace(" to ", "–"))
        panel.set_title(f"Added to the {baseline}", fontsize=10)
    axes[0, 0].set_ylabel("Log loss saved")
    figure.supxlabel("Earlier problems of that exercise", fontsize=10)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=3)
    return save_figure(figure, path)
