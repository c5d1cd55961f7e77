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
from distill.results.cells import Cell
from distill.results.curves import Segment, mean_curve

VERDICT_COLORS = {"better": COLORS[2], "worse": COLORS[1], "no difference detected": "#444444", "": "#aaaaaa"}
MOST_ROWS = 40  # of differences in one figure
LESSONS_ACROSS = 4
SCALES = (100, 1)  # of accuracy and of loss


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

    contrasts = [one.contrast for one in comparisons]
    mean, margin, resampled = 100 * np.array([[one.mean, one.margin, one.resampled_margin] for one in contrasts]).T
    colors = [VERDICT_COLORS[one.verdict] for one in comparisons]
    axes.axvline(0, color="black", linewidth=0.7)
    axes.hlines(places, mean - resampled, mean + resampled, colors=colors, linewidth=0.9)
    axes.hlines(places, mean - margin, mean + margin, colors=colors, linewidth=2.8)
    axes.scatter(mean, places, s=16, facecolors="white", edgecolors=colors, linewidths=1.1, zorder=3)
    axes.set_yticks(range(len(labels)), labels)
    for place in headings:
        axes.get_yticklabels()[place].set_fontweight("bold")
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel="Difference in test accuracy (points)")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)
    verdicts = [(name or "no verdict", color) for name, color in VERDICT_COLORS.items() if color in colors]
    add_legend(figure, [(name, Line2D([], [], color=color, linewidth=2.8)) for name, color in verdicts])
    return figure


def curve_figures(group: Group) -> Iterator[Figure]:
    """Accuracy above loss, a column for each lesson, and no more conditions in a figure than there are colours."""
    cells = [cell for cell in group.cells if not cell.errors and any(result.curve for result in cell.results)]
    names = list(dict.fromkeys(cell.condition.name for cell in cells))
    for start in range(0, len(names), len(COLORS)):
        colors = dict(zip(names[start:], COLORS, strict=False))
        yield _curves([cell for cell in cells if cell.condition.name in colors], colors)


def _curves(cells: list[Cell], colors: dict[str, str]) -> Figure:
    recorded = {key for cell in cells for result in cell.results for point in result.curve[:1] for key in point}
    split = "validation" if "validation_accuracy" in recorded else "test"
    curves = {cell: [mean_curve(cell, f"{split}_{name}") for name in ("accuracy", "loss")] for cell in cells}
    lessons = max(1, *(len(accuracy) for accuracy, _ in curves.values()))
    across, down = min(lessons, LESSONS_ACROSS), -(-lessons // LESSONS_ACROSS)
    size = (9, 3.6) if lessons == 1 else (max(9, 3 * across), 0.6 + 4.6 * down)
    figure, grid = new_figure(1, 2, size) if lessons == 1 else new_figure(2 * down, across, size)
    panels = grid.reshape(down, 2, across).transpose(0, 2, 1).reshape(-1, 2)  # by lesson, then by measure

    entries = []
    drawn: set[tuple[int, int, bytes]] = set()
    for cell, measures in curves.items():
        name, color = shorten(cell.condition.name), colors[cell.condition.name]
        name += ": teacher" if cell.role == "teacher" else ""
        style: Literal["-", "--"] = "--" if cell.role == "teacher" else "-"
        before = len(drawn)
        for measure, segments in enumerate(measures):
            for lesson, segment in enumerate(segments):
                if (key := (lesson, measure, segment.mean.tobytes())) not in drawn:  # conditions share lessons
                    drawn.add(key)
                    draw_band(panels[lesson, measure], segment, SCALES[measure], color, style)
        if len(drawn) > before or cell.role == "student":
            entries.append((name, Line2D([], [], color=color, linestyle=style)))

    for measure, axes in enumerate(panels[0]):
        _zoom_past_start(
            axes, [measures[measure][0] for measures in curves.values() if measures[measure]], SCALES[measure]
        )
    for lesson, (accuracy, loss) in enumerate(panels):
        if lesson % across == 0:
            accuracy.set_ylabel(f"{split.capitalize()} accuracy (%)")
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
