"""A swept setting on the x axis: a line with its band for each condition, and a panel for each data set."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from distill.analysis.figures import COLORS, new_panels
from distill.analysis.report.plots import add_legend, axis_label, wrap, zoom_to
from distill.analysis.sections import Section
from distill.results.runs import RunSet
from distill.results.settings import is_number

PANELS_ACROSS = 3
MARKERS = "osD^vPX*"
DASHES = ["-", "--", "-.", ":"]
GREYS = ["#999999", "#555555"]


def sweep_figure(section: Section) -> Figure:
    panels = {dataset: section.lines(dataset) for dataset in section.datasets}
    figure, grid = new_panels(len(panels), PANELS_ACROSS, (4.2 if len(panels) > 1 else 7, 3.4))
    styles = _styles({label: next(iter(line.values())) for own in panels.values() for label, line in own.items()})
    for axes, (dataset, own) in zip(grid.flat, panels.items(), strict=False):
        places = _lay_out(axes, section.x_values())
        for label, line in own.items():
            found = {place: runs for x, place in places.items() if (runs := line.get(x) or line.get(""))}
            mean, margin = section.metric.scale * np.array([runs.score(section.metric) for runs in found.values()]).T
            axes.fill_between(list(found), mean - margin, mean + margin, color=styles[label]["color"], alpha=0.13, lw=0)
            axes.plot(list(found), mean, **styles[label] | ({"marker": ""} if "" in line else {}))
        # The majority guess would flatten all other lines, so it may lie off the scale.
        drawn = [runs for line in own.values() for runs in line.values() if runs.condition.strategy != "majority"]
        zoom_to(axes, *section.metric.scale * np.array([runs.score(section.metric) for runs in drawn]).reshape(-1, 2).T)
        axes.set(title=wrap(dataset), xlabel=section.x)
    for axes in grid[:, 0]:
        axes.set_ylabel(axis_label("test", section.metric))
    add_legend(figure, [(label, Line2D([], [], **style)) for label, style in styles.items()])
    return figure


def _lay_out(axes: Axes, values: dict[str, object]) -> dict[str, float]:
    """Numbers stand at their values, on a log scale if they span a wide range. Anything else is spaced evenly."""
    numbers = np.array([value for value in values.values() if is_number(value)], float)
    if len(numbers) < len(values):
        numbers = np.arange(len(values), dtype=float)
    elif numbers.min() > 0 and numbers.max() >= 8 * numbers.min():
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(numbers, [wrap(text, 12) for text in values], rotation=45 if len(values) > 8 else 0)
    return dict(zip(values, numbers.tolist(), strict=True))


def _styles(labels: dict[str, RunSet]) -> dict[str, dict]:
    """A colour for each strategy, and dashes and markers for its variants."""
    families: dict[str, list[str]] = {}
    for label, runs in labels.items():
        families.setdefault("" if runs.role == "reference" else label.split(" ")[0], []).append(label)
    styles = {
        label: {"color": GREYS[place % 2], "linestyle": ":", "linewidth": 1.2}
        for place, label in enumerate(families.pop("", []))
    }
    few = sum(map(len, families.values())) <= len(COLORS) - 1
    lines = [
        (family, variant, label) for family, own in enumerate(families.values()) for variant, label in enumerate(own)
    ]
    for place, (family, variant, label) in enumerate(lines):
        lap, color = divmod(place if few else family, len(COLORS) - 1)
        marker, dashes = MARKERS[(variant + lap) % len(MARKERS)], DASHES[variant % len(DASHES)]
        styles[label] = {"color": COLORS[color], "marker": marker, "markersize": 4, "linestyle": dashes}
    return {label: styles[label] for label in labels}
