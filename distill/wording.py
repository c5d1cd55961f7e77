"""Lists of names in messages and reports."""

from collections.abc import Iterable


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, and a count of the others."""
    texts = list(map(str, names))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def listed_cells(cells: Iterable[str], most: int = 8) -> str:
    """The same for a file's own texts, which may be blank or very long."""
    return listed((repr(cell[:40]) for cell in cells), most)
