"""A table of text as Markdown and as LaTeX. No cell can add markup of its own."""

import html
import re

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


def markdown(frame: pd.DataFrame, caption: str) -> str:
    header, *rows = ("| " + " | ".join(map(_markdown, row)) + " |" for row in _rows(frame))
    rule = "|" + "|".join("--:" if numeric else "---" for numeric in numeric_columns(frame)) + "|"
    return "\n".join([header, rule, *rows, "", f"Table: {_markdown(caption)}", ""])


def latex(frame: pd.DataFrame, caption: str) -> str:
    """A tabular for the booktabs package, with the caption as a comment."""
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in _rows(frame))
    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(frame))
    start = [f"% {_latex(caption)}", r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{alignment}}}"]
    return "\n".join([*start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _rows(frame: pd.DataFrame) -> list[list[str]]:
    return [list(frame.columns), *cells(frame)]


def _markdown(text: str) -> str:
    # An underscore inside a word, as in direct_longer, marks nothing.
    special = r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])"
    return html.escape(re.sub(special, r"\\\g<0>", _one_line(text)), quote=False)


def _latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in _one_line(text))


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()
