"""Paired differences and learning curves."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from distill.analysis.baselines import CONTROLS
from distill.analysis.comparisons import UNDECIDED, Comparison
from distill.analysis.figures import COLORS, new_figure
from distill.analysis.groups import Group
from distill.analysis.headline import against_strongest_control, ranked
from distill.results.curves import Segment, mean_curve
from distill.results.runs import RunSet, stored_metric
from distill.tasks.metrics import Metric

VERDICT_COLORS = {"better": COLORS[2], "worse": COLORS[1], "equivalent": COLORS[0], UNDECIDED: "#444444", "": "#aaaaaa"}
MOST_ROWS = 40  # A figure holds this many differences.
LESSONS_ACROSS = 4


def difference_figure(comparisons: list[Comparison]) -> Figure | None:
    """Of many comparisons, it draws each condition's with its strongest control, the largest gains first."""
    drawn = [one for one in comparisons if one.contrast.seeds]
    if len(drawn) > MOST_ROWS:
        conditions = dict.fromkeys(one.runs for one in drawn)
        hardest = (against_strongest_control([one for one in drawn if one.runs is runs]) for runs in conditions)
        drawn = sorted(filter(None, hardest), key=lambda one: -one.gain)[:MOST_ROWS]
    return _differences(drawn) if drawn else None


def _differences(comparisons: list[Comparison]) -> Figure:
    several, metric = len({one.group for one in comparisons}) > 1, comparisons[0].group.metric
    labels = [wrap(f"{one.group.dataset}: " * several + f"{one.condition} − {one.baseline}", 60) for one in comparisons]
    heights = np.array([0.6 + 0.7 * (1 + label.count("\n")) for label in labels])
    places = heights.cumsum() - heights / 2
    figure, [[axes]] = new_figure(size=(9, 1.1 + 0.19 * heights.sum()))

    contrasts = [one.contrast for one in comparisons]
    mean, *margins = metric.scale * np.array([[one.mean, one.margin, one.seed_margin] for one in contrasts]).T
    colors = [VERDICT_COLORS[one.verdict] for one in comparisons]
    axes.axvline(0, color="black", linewidth=0.7)
    for margin, width in zip(margins, (1.2, 3.2), strict=True):
        axes.hlines(places, mean - margin, mean + margin, colors=colors, linewidth=width)
    axes.scatter(mean, places, s=16, facecolors="white", edgecolors=colors, linewidths=1.1, zorder=3)
    axes.set_yticks(places, labels)
    unit = " (points)" if metric.scale == 100 else ""
    axes.set(ylim=(heights.sum(), 0), xlabel=f"Difference in test {metric.title}{unit}")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)
    verdicts = [(name or "no verdict", color) for name, color in VERDICT_COLORS.items() if color in colors]
    add_legend(figure, [(name, Line2D([], [], color=color, linewidth=2.8)) for name, color in verdicts])
    return figure


def curve_figure(group: Group) -> Figure | None:
    """A panel for each of the students' lessons, and one for their teachers, whose scale may be quite another.

    With more conditions than colours, it shows the controls and the best of the others.
    """
    drawable = [runs for runs in group.run_sets if not runs.errors and any(len(one.curve) > 1 for one in runs.results)]
    controls = [runs for runs in group.students if runs.condition.strategy in CONTROLS][:2]
    names = dict.fromkeys(runs.condition.name for runs in [*controls, *ranked(group), *drawable] if runs in drawable)
    chosen = [runs for runs in drawable if runs.condition.name in list(names)[: len(COLORS)]]
    return _curves(chosen) if chosen else None


def _curves(run_sets: list[RunSet]) -> Figure | None:
    metric = stored_metric(run_sets[-1].condition.metric, run_sets[-1].condition)
    recorded = {key for runs in run_sets for result in runs.results for point in result.curve[:1] for key in point}
    split = "validation" if f"validation_{metric.name}" in recorded else "test"
    colors = dict(zip(dict.fromkeys(runs.condition.name for runs in run_sets), COLORS, strict=False))
    # Each panel holds its curves by their values, so a lesson that conditions share is drawn once.
    panels: dict[tuple[bool, int], dict[bytes, tuple[str, Segment, Segment]]] = {}
    for runs in run_sets:
        pairs = zip(mean_curve(runs, f"{split}_{metric.name}"), mean_curve(runs, f"{split}_loss"), strict=False)
        for lesson, (score, loss) in enumerate(pairs):
            key = (True, 0) if runs.role == "teacher" else (False, min(lesson, LESSONS_ACROSS - 2))
            panels.setdefault(key, {}).setdefault(loss.mean.tobytes(), (colors[runs.condition.name], score, loss))
    if not panels:
        return None
    figure, grid = new_figure(1, 2, (9, 3.2)) if len(panels) == 1 else new_figure(2, len(panels), (9, 4.8))
    for column, (teachers, lesson) in zip(grid.reshape(2, -1).T, sorted(panels), strict=True):
        curves = panels[teachers, lesson].values()
        for row, (axes, scale) in enumerate(zip(column, (metric.scale, 1), strict=True)):
            for color, *segments in curves:
                draw_band(axes, segments[row], scale, color)
            if lesson == 0:
                _zoom_past_start(axes, [segments[row] for _, *segments in curves], scale)
        later = " and later" * (lesson == LESSONS_ACROSS - 2)
        title = "Teachers" if teachers else f"Students, lesson {lesson + 1}{later}"
        column[0].set_title(title if len(panels) > 1 else "", fontsize=10)
        for axes in column if len(panels) == 1 else column[1:]:
            axes.set_xlabel("Steps in the lesson")
    for axes, label in zip(
        grid.reshape(2, -1)[:, 0], (axis_label(split, metric), f"{split.title()} loss"), strict=True
    ):
        axes.set_ylabel(label)
    add_legend(figure, [(name, Line2D([], [], color=color)) for name, color in colors.items()])
    return figure


def axis_label(split: str, metric: Metric) -> str:
    return wrap(f"{split.capitalize()} {metric.title}" + (" (%)" if metric.scale == 100 else ""), 30)


def _zoom_past_start(axes: Axes, segments: list[Segment], scale: float) -> None:
    """Fit the axis to the trained models. An untrained one's score would flatten every difference."""
    if segments and all(len(segment.x) > 5 for segment in segments):
        zoom_to(axes, *scale * np.hstack([(one.mean[1:], one.margin[1:]) for one in segments]))


def zoom_to(axes: Axes, mean: np.ndarray, margin: np.ndarray) -> None:
    """Fit the vertical axis to these values and their intervals."""
    edges = np.concatenate([mean + side * np.nan_to_num(margin) for side in (-1, 1)])
    if len(edges := edges[np.isfinite(edges)]) and (span := np.ptp(edges)):
        axes.set_ylim(edges.min() - span / 20, edges.max() + span / 20)


def draw_band(axes: Axes, segment: Segment, scale: float, color: str, style: str = "-", marker: str = "") -> None:
    mean, margin = scale * segment.mean, scale * segment.margin
    axes.fill_between(segment.x, mean - margin, mean + margin, color=color, alpha=0.15, linewidth=0)
    axes.plot(segment.x, mean, color=color, linestyle=style, linewidth=1.4, marker=marker, markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def add_legend(figure: Figure, entries: Sequence[tuple[str, Line2D]]) -> None:
    """Put the legend above the panels, and make the figure taller by its height."""
    if entries:
        names = [wrap(name) for name, _ in entries]
        longest = max(len(line) for name in names for line in name.split("\n"))
        columns = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * longest)))
        lines = [line for _, line in entries]
        figure.legend(lines, names, loc="outside upper center", ncols=columns, frameon=False, fontsize=9)
        figure.set_figheight(figure.get_figheight() + 0.2 * sum(1 + name.count("\n") for name in names) / columns)


def wrap(name: str, width: int = 44) -> str:
    """A name is never cut short, since any part of it may be what sets it apart."""
    return textwrap.fill(" ".join(name.split()), width, break_on_hyphens=False)
