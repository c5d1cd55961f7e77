"""A report as one HTML file that works offline. Everything put on it is escaped."""

import base64
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment

from distill.files import write_text

NUMBER = re.compile(r"[<±\[]? ?[-+−]?\.?\d[\d\s.,:%±+−\-–/e\[\]()]*(to [-+−]?[\d.]+)?")
Links = dict[str, str] | None  # Addresses by the text that is shown. They never come from a user.


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str, level: int = 2) -> None:
        self._blocks.append({"kind": "heading", "text": text, "level": level})

    def contents(self) -> None:
        """Links to the page's headings."""
        self._blocks.append({"kind": "contents"})

    def headline(self, text: str) -> None:
        self._blocks.append({"kind": "headline", "text": text})

    def paragraph(self, text: str, links: Links = None) -> None:
        self._blocks.append({"kind": "paragraph", "text": text, "links": links})

    def warning(self, text: str) -> None:
        self._blocks.append({"kind": "warning", "text": text})

    def definitions(self, terms: dict[str, str]) -> None:
        self._blocks.append({"kind": "definitions", "terms": terms})

    def table(self, frame: pd.DataFrame, caption: str = "", links: Links = None) -> None:
        content = {"header": list(frame.columns), "rows": cells(frame), "numeric": numeric_columns(frame)}
        self._blocks.append({"kind": "table", "text": caption, "links": links, **content})

    def figure(self, png_path: Path, caption: str, links: Links = None) -> None:
        image = base64.b64encode(Path(png_path).read_bytes()).decode("ascii")
        self._blocks.append({"kind": "figure", "image": image, "text": caption, "links": links})

    def write(self, path: Path) -> None:
        write_html(Path(path), "analysis/page.html.jinja", title=self.title, blocks=self._blocks)


def write_html(path: Path, template: str, **values: Any) -> None:
    """`template` is a path within the package. The values are escaped."""
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    write_text(path, environment.from_string((files("distill") / template).read_text("utf-8")).render(values))


def cells(frame: pd.DataFrame) -> list[list[str]]:
    return [[str(cell) for cell in row] for row in frame.to_numpy(dtype=object)]


def numeric_columns(frame: pd.DataFrame) -> list[bool]:
    """Which columns hold numbers, perhaps among words such as "failed", and so are aligned on the right."""
    filled = ([str(cell) for cell in column if cell != ""] for column in frame.to_numpy(dtype=object).T)
    return [3 * sum(bool(NUMBER.fullmatch(cell)) for cell in column) > len(column) for column in filled]
