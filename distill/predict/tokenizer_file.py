"""A text model's tokenizer as a file for the `tokenizers` library, so that serving needs none of distill's code."""

import sys
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import groupby

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from distill.data.dataset import PAIR_SEPARATOR, PAIR_SIGN
from distill.data.text import tokenizer as words
from distill.data.tokens import RESERVED, UNKNOWN
from distill.errors import UserError
from distill.models.protocol import ExportsTokenizer, OwnInputs
from distill.models.saved import SavedModel

# Python lowers a capital sigma that ends a word to ς, and `tokenizers` would lower it to σ.
FINAL_SIGMA = r"[\p{Cased}&&\P{Case_Ignorable}]\p{Case_Ignorable}*\KΣ(?!\p{Case_Ignorable}*+\p{Cased})"


def tokenizer_of(model: SavedModel) -> Tokenizer:
    """Its ids for a batch of texts, cut and padded, are the model's input."""
    module = model.module
    if isinstance(module, ExportsTokenizer):
        return Tokenizer.from_str(module.tokenizer_json())
    if isinstance(module, OwnInputs) or "vocabulary" not in model.form:
        raise UserError(f"{type(module).__name__} reads texts in its own way, and has no tokenizer_json() to export.")
    return word_tokenizer(model.form["vocabulary"], model.form["max_length"])


def word_tokenizer(vocabulary: list[str], max_length: int) -> Tokenizer:
    """The rules of `distill.data.text.tokenizer`, step by step."""
    invisible, spaces, letters = character_classes()
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(vocabulary)}, RESERVED[UNKNOWN]))
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.Replace(PAIR_SEPARATOR, PAIR_SIGN),
            normalizers.Replace(Regex(FINAL_SIGMA), "ς"),
            normalizers.Lowercase(),
            normalizers.NFC(),
            normalizers.Replace(Regex(f"[{invisible}]"), ""),
            normalizers.Replace(Regex(rf"[{spaces}&&[^\x00-\x7f]]"), " "),
            normalizers.Replace(Regex(words.LINE_BREAK.pattern.decode()), " "),
        ]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(f"[{letters}]+|[^{spaces}]"), "removed", invert=True)
    tokenizer.enable_truncation(max_length)
    tokenizer.enable_padding(pad_id=0, pad_token=RESERVED[0])
    return tokenizer


@cache
def character_classes() -> tuple[str, str, str]:
    """The invisible characters, the spaces and the letters. They are listed, as Unicode versions differ in them."""
    invisible = []
    spaces, letters = (
        [code for code in range(128) if words.BYTE_KINDS[code] == kind] for kind in (words.SPACE, words.LETTER)
    )
    for code in range(128, sys.maxunicode + 1):
        character = chr(code)
        if unicodedata.category(character) in ("Cn", "Co", "Cs"):  # These are most codes, and none is a letter.
            continue
        spaced = words.spaced(character)
        if spaced == "":
            invisible.append(code)
        elif spaced == " ":
            spaces.append(code)
        elif spaced == character:
            letters.append(code)
    return ranges(invisible), ranges(spaces), ranges(letters)


def ranges(codes: Iterable[int]) -> str:
    """Rising code points as the inside of a regular expression's brackets."""
    runs = ([code for _, code in run] for _, run in groupby(enumerate(codes), lambda pair: pair[1] - pair[0]))
    return "".join(rf"\x{{{run[0]:x}}}-\x{{{run[-1]:x}}}" for run in runs)
