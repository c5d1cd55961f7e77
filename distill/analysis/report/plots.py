"""Paired differences and learning curves."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from distill.analysis.comparisons import Comparison
from distill.analysis.figures import COLORS, new_figure
from distill.analysis.groups import Group
from distill.results.curves import Segment, mean_curve
from distill.results.runs import RunSet, stored_metric

VERDICT_COLORS = {"better": COLORS[2], "worse": COLORS[1], "no difference detected": "#444444", "": "#aaaaaa"}
MOST_ROWS = 40  # of differences in one figure
LESSONS_ACROSS = 4


def difference_figures(comparisons: list[Comparison]) -> Iterator[Figure]:
    drawn = [one for one in comparisons if one.contrast.seeds]
    for start in range(0, len(drawn), MOST_ROWS):
        yield _differences(drawn[start : start + MOST_ROWS], titled=len({one.group for one in comparisons}) > 1)


def _differences(comparisons: list[Comparison], titled: bool) -> Figure:
    labels: list[str] = []
    places, headings = [], []
    for group, members in groupby(comparisons, key=lambda one: one.group):
        if titled:
            headings.append(len(labels))
            labels.append(shorten(group.title))
        for one in members:
            places.append(len(labels))
            labels.append(f"{shorten(one.condition)} − {shorten(one.baseline)}")
    width = 5 + max(3, 0.07 * max(map(len, labels)))
    figure, [[axes]] = new_figure(size=(width, 1.2 + (0.2 if titled else 0.28) * len(labels)))

    metric = comparisons[0].group.metric
    contrasts = [one.contrast for one in comparisons]
    mean, margin, resampled = (
        metric.scale * np.array([[one.mean, one.margin, one.resampled_margin] for one in contrasts]).T
    )
    colors = [VERDICT_COLORS[one.verdict] for one in comparisons]
    axes.axvline(0, color="black", linewidth=0.7)
    axes.hlines(places, mean - resampled, mean + resampled, colors=colors, linewidth=0.9)
    axes.hlines(places, mean - margin, mean + margin, colors=colors, linewidth=2.8)
    axes.scatter(mean, places, s=16, facecolors="white", edgecolors=colors, linewidths=1.1, zorder=3)
    axes.set_yticks(range(len(labels)), labels)
    for place in headings:
        axes.get_yticklabels()[place].set_fontweight("bold")
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel=f"Difference in test {metric.title}")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)
    verdicts = [(name or "no verdict", color) for name, color in VERDICT_COLORS.items() if color in colors]
    add_legend(figure, [(name, Line2D([], [], color=color, linewidth=2.8)) for name, color in verdicts])
    return figure


def curve_figures(group: Group) -> Iterator[Figure]:
    """Accuracy above loss, a column for each lesson, and no more conditions in a figure than there are colours."""
    run_sets = [runs for runs in group.run_sets if not runs.errors and any(result.curve for result in runs.results)]
    names = list(dict.fromkeys(runs.condition.name for runs in run_sets))
    for start in range(0, len(names), len(COLORS)):
        colors = dict(zip(names[start:], COLORS, strict=False))
        yield _curves([runs for runs in run_sets if runs.condition.name in colors], colors)


def _curves(run_sets: list[RunSet], colors: dict[str, str]) -> Figure:
    recorded = {key for runs in run_sets for result in runs.results for point in result.curve[:1] for key in point}
    metric = stored_metric(run_sets[-1].condition.metric, run_sets[-1].condition)
    scales = metric.scale, 1
    split = "validation" if f"validation_{metric.name}" in recorded else "test"
    curves = {runs: [mean_curve(runs, f"{split}_{name}") for name in (metric.name, "loss")] for runs in run_sets}
    lessons = max(1, *(len(accuracy) for accuracy, _ in curves.values()))
    across, down = min(lessons, LESSONS_ACROSS), -(-lessons // LESSONS_ACROSS)
    size = (9, 3.6) if lessons == 1 else (max(9, 3 * across), 0.6 + 4.6 * down)
    figure, grid = new_figure(1, 2, size) if lessons == 1 else new_figure(2 * down, across, size)
    panels = grid.reshape(down, 2, across).transpose(0, 2, 1).reshape(-1, 2)  # by lesson, then by measure

    entries = []
    drawn: set[tuple[int, int, bytes]] = set()
    for runs, measures in curves.items():
        name, color = shorten(runs.condition.name), colors[runs.condition.name]
        name += ": teacher" if runs.role == "teacher" else ""
        style: Literal["-", "--"] = "--" if runs.role == "teacher" else "-"
        before = len(drawn)
        for measure, segments in enumerate(measures):
            for lesson, segment in enumerate(segments):
                if (key := (lesson, measure, segment.mean.tobytes())) not in drawn:  # conditions share lessons
                    drawn.add(key)
                    draw_band(panels[lesson, measure], segment, scales[measure], color, style)
        if len(drawn) > before or runs.role == "student":
            entries.append((name, Line2D([], [], color=color, linestyle=style)))

    for measure, axes in enumerate(panels[0]):
        _zoom_past_start(
            axes, [measures[measure][0] for measures in curves.values() if measures[measure]], scales[measure]
        )
    for lesson, (accuracy, loss) in enumerate(panels):
        if lesson % across == 0:
            accuracy.set_ylabel(f"{split.capitalize()} {metric.title}")
            loss.set_ylabel(f"{split.capitalize()} loss")
        accuracy.set_title(f"Lesson {lesson + 1}" if lessons > 1 else "", fontsize=10)
        for axes in (accuracy, loss):
            axes.set_xlabel("Steps" if lessons == 1 else "Steps in the lesson" if axes is loss else "")
            axes.set_visible(lesson < lessons)
    add_legend(figure, entries)
    return figure


def _zoom_past_start(axes: Axes, segments: list[Segment], scale: float) -> None:
    """Fit the axis to the trained models. An untrained one's score would flatten every difference."""
    if segments and all(len(segment.x) > 5 for segment in segments):
        edges = [(one.mean + side * np.nan_to_num(one.margin))[1:] for one in segments for side in (-1, 1)]
        values = scale * np.concatenate(edges)
        if 0 < (span := np.ptp(values)) < np.inf:
            axes.set_ylim(values.min() - span / 20, values.max() + span / 20)


def draw_band(axes: Axes, segment: Segment, scale: float, color: str, style: str = "-", marker: str = "") -> None:
    mean, margin = scale * segment.mean, scale * segment.margin
    axes.fill_between(segment.x, mean - margin, mean + margin, color=color, alpha=0.15, linewidth=0)
    axes.plot(segment.x, mean, color=color, linestyle=style, linewidth=1.4, marker=marker, markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def add_legend(figure: Figure, entries: Sequence[tuple[str, Line2D]]) -> None:
    if entries:
        names, lines = zip(*entries, strict=True)
        columns = max(1, int(figure.get_figwidth() / (0.55 + 0.065 * max(map(len, names)))))
        figure.legend(lines, names, loc="outside upper center", ncols=columns, frameon=False, fontsize=9)


def shorten(name: str, width: int = 44) -> str:
    """One line of limited length. A name's two ends are what set it apart."""
    name = " ".join(name.split())
    return name if len(name) <= width else f"{name[: width // 3]}…{name[-(width - width // 3 - 1) :]}"
