"""A table of text as Markdown and as LaTeX. No cell can add markup of its own."""

import html
import re
from itertools import accumulate, groupby
from math import ceil

import numpy as np
import pandas as pd

from distill.analysis.page import cells, numeric_columns

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row these would be read as options of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "λ": r"$\lambda$",
}
ARTICLE_WIDTH = 345  # The text width of LaTeX's article class, in points.
POINTS_PER_EM = {"small": 9.25, "footnotesize": 8.5, "scriptsize": 7.98, "tiny": 6.81}
LINES_PER_PAGE = 42
BREAK = r"(?<=[ =_/])|(?<=[a-z]\.)"  # A long name may wrap after these.


def markdown(frame: pd.DataFrame, caption: str) -> str:
    header, *rows = ("| " + " | ".join(map(_markdown, row)) + " |" for row in _rows(frame))
    rule = "|" + "|".join("--:" if numeric else "---" for numeric in numeric_columns(frame)) + "|"
    return "\n".join([header, rule, *rows, "", f"Table: {_markdown(caption)}", ""])


def latex(frame: pd.DataFrame, caption: str) -> str:
    """Tabulars that fit an article's page and need only booktabs, with the caption as a comment.

    It takes the largest type in which the columns fit once their text is wrapped. A long table is split.
    """
    rows, numeric = [list(map(_one_line, row)) for row in _rows(frame)], numeric_columns(frame)
    size, widths = _fit(rows, numeric)
    header, *body = (" & ".join(map(_latex_cell, row, widths, numeric)) + r" \\" for row in rows)
    alignment = "".join("r" if is_number else "l" for is_number in numeric)
    heights = accumulate(
        max(ceil(_ems(cell) / width) for cell, width in zip(row, widths, strict=True)) for row in rows[1:]
    )
    lines = [f"% {_latex(caption)}", r"% Needs \usepackage{booktabs}.", rf"{{\{size}\setlength{{\tabcolsep}}{{3pt}}%"]
    for _, part in groupby(zip(heights, body, strict=True), key=lambda row: row[0] // LINES_PER_PAGE):
        lines += [rf"\noindent\begin{{tabular}}{{@{{}}{alignment}@{{}}}}", r"\toprule", header, r"\midrule"]
        lines += [*(row for _, row in part), r"\bottomrule", r"\end{tabular}\par"]
    return "\n".join([*lines, "}", ""])


def _fit(rows: list[list[str]], numeric: list[bool]) -> tuple[str, list[float]]:
    """A type size, and each column's width in ems. Numbers never wrap, and text wraps between its words."""
    columns = list(zip(*rows, strict=True))
    words = [[min(_ems(word), 8) for cell in column for word in re.split(BREAK, cell)] for column in columns]
    most = np.array([max(1, *own, *map(_ems, column[1:])) for own, column in zip(words, columns, strict=True)])
    least = np.where(numeric, most, [max(1, *own) for own in words])
    rooms = {size: (ARTICLE_WIDTH - 6 * (len(columns) - 1)) / em for size, em in POINTS_PER_EM.items()}
    # A size is good enough when no text is squeezed into a thin strip.
    comfortable = np.maximum(least, np.minimum(most, 9)).sum()
    size = next((size for size, room in rooms.items() if room >= comfortable and size != "tiny"), "")
    size = size or ("scriptsize" if least.sum() <= rooms["scriptsize"] else "tiny")
    share = np.clip((rooms[size] - least.sum()) / max((most - least).sum(), 1e-9), 0, 1)
    return size, (least + share * (most - least)).tolist()


def _ems(text: str) -> float:
    """A close upper estimate of a text's width in Computer Modern."""
    narrow, wide = len(re.findall(r"[ .,:;()\[\]ijlrtf]", text)), len(re.findall(r"[A-Zmw+−±=%<>&#@]", text))
    return 0.53 * len(text) - 0.18 * narrow + 0.29 * wide


def _latex_cell(text: str, width: float, numeric: bool) -> str:
    if _ems(text) <= width + 0.01:
        return _latex(text)
    parts = [part for word in re.split(BREAK, text) for part in (word if _ems(word) > width else [word])]
    wrapped = r"\allowbreak{}".join(map(_escape, parts))
    return rf"\parbox[t]{{{width:.2f}em}}{{\ragged{'left' if numeric else 'right'} {wrapped}\strut}}"


def _rows(frame: pd.DataFrame) -> list[list[str]]:
    return [list(frame.columns), *cells(frame)]


def _markdown(text: str) -> str:
    # An underscore inside a word, as in direct_longer, marks nothing.
    special = r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])"
    return html.escape(re.sub(special, r"\\\g<0>", _one_line(text)), quote=False)


def _latex(text: str) -> str:
    return _escape(_one_line(text))


def _escape(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()
