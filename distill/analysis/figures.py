"""Figures in one style. A notebook's own matplotlib settings are left as they are."""

import warnings
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from distill.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart, with grey for its yellow.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888"]

STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "text.parse_math": False,  # Users' text stays text, and so a log axis needs a plain formatter.
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}


def new_figure(rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 3.6)) -> tuple[Figure, np.ndarray]:
    """A figure of `size` inches and its axes, always as rows × columns."""
    with rc_context(STYLE):
        figure = Figure(figsize=size, dpi=120, layout="constrained")
        return figure, figure.subplots(rows, columns, squeeze=False)


def new_panels(count: int, across: int, size: tuple[float, float], border: float = 0) -> tuple[Figure, np.ndarray]:
    """`count` panels of `size` inches each, in rows of at most `across`. The grid's spare places are hidden."""
    rows, columns = ceil(count / across), min(count, across)
    figure, grid = new_figure(rows, columns, (border + size[0] * columns, border + size[1] * rows))
    for spare in grid.flat[count:]:
        spare.set_visible(False)
    return figure, grid


def save_figure(figure: Figure, path_without_suffix: Path, pdf: bool = True) -> Path:
    """Write the figure as PNG and, for use in a paper, as PDF. Returns the PNG's path."""
    png = Path(f"{path_without_suffix}.png")
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for text in figure.findobj(Text):
            text.set_parse_math(False)
        if layout := figure.get_layout_engine():  # Otherwise each file would lay it out again.
            layout.execute(figure)
            figure.set_layout_engine(None)
        with atomic(png) as scratch:
            figure.savefig(scratch, format="png")
        if pdf:
            with atomic(png.with_suffix(".pdf")) as scratch:
                figure.savefig(scratch, format="pdf", metadata={"CreationDate": None})
    return png
