"""The terminal. Markup is off, so that a user's text is printed as it is."""

import re
import sys
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd

console = Console(markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """The text without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def say(*lines: str, style: str | None = None, wrap: bool = False) -> None:
    """Lines that are not wrapped can be copied, such as paths and commands."""
    for line in lines:
        console.print(printable(line), style=style, soft_wrap=not wrap)


def note(message: str) -> None:
    """Print something that is no result, to the standard error."""
    print(printable(message), file=sys.stderr)


def print_table(frame: "pd.DataFrame", title: str | None = None) -> None:
    from distill.analysis.page import cells, numeric_columns

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, numeric in zip(frame.columns, numeric_columns(frame), strict=True):
        table.add_column(printable(str(name)), justify="right" if numeric else "left", overflow="fold")
    for row in cells(frame):
        table.add_row(*map(printable, row))
    if title:
        say(title, style="bold", wrap=True)
    console.print(table)
    console.print()
