"""When two spellings in a spreadsheet name the same thing."""

import re
import unicodedata

# The project's one list of what stands for "no value" among numbers or outcomes, in lower case.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "–", "—", "?")
DECIMAL = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)?")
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


def class_key(label: str) -> str:
    """The same for spellings that surely mean one class: "Spam" and "spam.", 1 and 1.0."""
    label = tidy(label)
    return re.sub(r"[.,]0{1,2}$|\.0+$", "", label) if DECIMAL.fullmatch(label) else label_key(label)


def case_may_matter(one: str, other: str) -> bool:
    """Case is a slip of the keyboard in a word, but it can be the meaning of a code, such as Aa or AaBb."""
    parts = zip(*(re.findall(r"[^\W\d_]+", tidy(text)) for text in (one, other)), strict=False)
    changed = [first.casefold() for first, second in parts if first != second]
    usual = {"m", "f", "y", "n", "no"}
    return bool(changed) and all(part not in usual and re.fullmatch(r"\w{1,2}|(?:(\w)\1)+", part) for part in changed)


def person_keys(names: list[str]) -> list[str]:
    """The same for every spelling of a person. Letter case counts only where the names are codes such as xK3b."""
    keys = [tidy(name) for name in names]
    codes = sum(key.isalnum() and not (key.isupper() or key[1:] == key[1:].lower()) for key in keys)
    return keys if codes > len(keys) / 10 else [key.casefold() for key in keys]
