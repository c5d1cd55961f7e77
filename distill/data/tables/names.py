"""When two spellings in a spreadsheet name the same thing."""

import re
import unicodedata

# The project's one list of what stands for "no value" among numbers or outcomes, in lower case.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "–", "—")
_STRAIGHT = str.maketrans("‘’“”‐–—−", "''\"\"----")


def folded(name: str) -> str:
    return name.strip().casefold()


def tidy(text: str) -> str:
    """Without the differences that keyboards and word processors make: spacing, accents' encoding, curly quotes."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_STRAIGHT)).split())


def label_key(label: str, keep_case: bool = False) -> str:
    """The same for every spelling of a category or an exercise: Area 1 and area_1, Male and male., 2 and 2.0."""
    key = tidy(label.replace("_", " "))
    key = key if keep_case else key.casefold()
    return re.sub(r"^(\d+)\.0$|(?<=\w)\.$", r"\1", key) or label


def person_keys(names: list[str]) -> list[str]:
    """The same for every spelling of a person. Letter case counts only where the names are codes such as xK3b."""
    keys = [tidy(name) for name in names]
    codes = sum(key.isalnum() and not (key.isupper() or key[1:] == key[1:].lower()) for key in keys)
    return keys if codes > len(keys) / 10 else [key.casefold() for key in keys]
