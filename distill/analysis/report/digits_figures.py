"""The nine figures of the digits paper: test accuracy beside test cost."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, StrMethodFormatter

from distill.analysis.figures import COLORS, new_figure
from distill.analysis.papers import Paper
from distill.analysis.report.plots import add_legend, draw_band
from distill.results.curves import Segment, mean_curve

SIZES = [500, 1000, 2000, 4000]
TEACHERS = {"l2_0": ("λ=0", COLORS[1]), "l2_5": ("λ=5", COLORS[0]), "l2_10": ("λ=10", COLORS[2])}
STUDENTS = {
    "labels": ("labels", COLORS[6]),
    **{name: (f"teacher, {label}", color) for name, (label, color) in TEACHERS.items()},
    "smoothed_labels": ("smoothed labels", COLORS[3]),
}
MEASURES = {"test_accuracy": ("Test accuracy (%)", 100), "test_loss": ("Test cost", 1)}


def digits_figures(paper: Paper) -> Iterator[tuple[str, Figure, str]]:
    """A file name, a figure and a caption for each experiment that has results."""
    for experiment, section in paper.experiments.items():
        teachers = experiment == "teacher_size"
        styles, curve = (TEACHERS, _by_size) if teachers else (STUDENTS, _by_examples)
        lines = {name: [curve(paper, experiment, name, measure) for measure in MEASURES] for name in styles}
        lines = {name: measures for name, measures in lines.items() if any(measures)}
        if not lines:
            continue
        figure, [panels] = new_figure(1, 2, size=(9, 3.4))
        for place, (axes, (label, scale)) in enumerate(zip(panels, MEASURES.values(), strict=True)):
            for name, measures in lines.items():
                for segment in measures[place]:
                    draw_band(axes, segment, scale, styles[name][1], marker="o" if teachers else "")
            axes.set(xlabel="Teacher's training examples" if teachers else "Examples seen", ylabel=label)
            if teachers:
                axes.set_xticks(SIZES)
        if teachers:  # an overfitted teacher's cost is many times the others'
            panels[1].set_yscale("log", subs=[])
            panels[1].yaxis.set(major_locator=LogLocator(subs=[1, 2, 5]), major_formatter=StrMethodFormatter("{x:g}"))
        add_legend(figure, [(styles[name][0], Line2D([], [], color=styles[name][1])) for name in lines])
        number = section["figure"]
        yield f"figure{number}-{experiment}", figure, f"Figure {number} ({experiment}). {section['title']}."


def _by_examples(paper: Paper, experiment: str, name: str, measure: str) -> list[Segment]:
    runs = paper.find(experiment, "digits", name)
    return [one._replace(x=one.start + one.x) for one in mean_curve(runs, measure, "examples")] if runs else []


def _by_size(paper: Paper, experiment: str, name: str, measure: str) -> list[Segment]:
    run_sets = [paper.find(experiment, "digits", f"n{size}_{name}") for size in SIZES]
    mean, margin = np.array([runs.score(measure) if runs else (np.nan, np.nan) for runs in run_sets]).T
    return [] if np.isnan(mean).all() else [Segment(0, np.array(SIZES), mean, margin)]
