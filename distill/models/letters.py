"""Texts as bytes: lower case, without accents, and with one space before each word and each punctuation mark.

The `tokenizers` library defines this form, so that an exported model needs nothing else. The library is slow, so
here it is asked only once about each character.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from distill.data.dataset import PAIR_SEPARATOR, PAIR_SIGN, Dataset, tensor_digest
from distill.data.tokens import Tokens
from distill.errors import UserError

PADDING = "[PAD]"
TEXTS_AT_ONCE = 16_384
# Symbols, and the characters of scripts without spaces, are words by themselves.
ALONE = r"[\p{S}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"

_known: WeakKeyDictionary[Dataset, dict[Any, Any]] = WeakKeyDictionary()


class OwnTokens(Tokens):
    """Texts in the bytes or word pieces of a model that has its own tokenizer."""

    def __init__(self, flat: np.ndarray, offsets: np.ndarray) -> None:
        super().__init__(flat, offsets, {"kind": "text", "tokenizer": "own"})

    @cached_property
    def digest(self) -> str:
        return tensor_digest(torch.from_numpy(self.flat), torch.from_numpy(self.offsets))

    @classmethod
    def joined(cls, parts: Sequence[tuple[np.ndarray, np.ndarray]], dtype: type) -> "OwnTokens":
        """Each part has its tokens end to end, and its texts' lengths."""
        flat = np.concatenate([np.zeros(0, dtype), *(tokens for tokens, _ in parts)])
        return cls(flat, np.concatenate([np.zeros(1, np.int64), *(lengths for _, lengths in parts)]).cumsum())


def once_per_dataset[T](data: Dataset, key: Any, make: Callable[[], T]) -> T:
    """Every seed builds its models anew, but need not read the texts anew."""
    known = _known.setdefault(data, {})
    if key not in known:
        known[key] = make()
    return known[key]


def raw_texts(data: Dataset) -> Sequence[str]:
    if data.texts is None:
        raise UserError(f"This model reads raw texts, and {data.name} has none.")
    return data.texts()


def dataset_letters(data: Dataset) -> OwnTokens:
    return once_per_dataset(data, "letters", lambda: letters(raw_texts(data)))


def letters(texts: Sequence[str]) -> OwnTokens:
    from distill.models.fast.spelling import space_words

    table, parts = _spellings(), []
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        chunk = [text if text.isascii() else text.translate(table) for text in texts[start : start + TEXTS_AT_ONCE]]
        joined = "\0".join([*chunk, ""]).encode()
        if joined.count(0) != len(chunk):
            joined = "\0".join([*(text.replace("\0", "") for text in chunk), ""]).encode()
        joined = joined.replace(PAIR_SEPARATOR.encode(), table[ord(PAIR_SEPARATOR)].encode())
        parts.append(space_words(np.frombuffer(joined, np.uint8), len(chunk), _ascii_spellings()))
    return OwnTokens.joined(parts, np.uint8)


def word_tokenizer(model: models.Model, most: int, *later: pre_tokenizers.PreTokenizer) -> Tokenizer:
    """A tokenizer that hands these words to `model`, keeps `most` tokens, and pads on the right with 0."""
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Replace(PAIR_SEPARATOR, PAIR_SIGN), normalizers.BertNormalizer(strip_accents=True)]
    )
    alone = pre_tokenizers.Split(Regex(ALONE), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), alone, *later])
    tokenizer.enable_truncation(most)
    tokenizer.enable_padding(pad_id=0, pad_token=PADDING)
    return tokenizer


def letter_tokenizer(most: int) -> Tokenizer:
    """It gives what `letters` gives: each token's number is the byte itself."""
    # ByteLevel writes a printable byte as itself, and the others, in their order, as the characters from 256 on.
    printable = set(pre_tokenizers.ByteLevel.alphabet())
    others = iter(range(256, 512))
    vocabulary = {chr(byte if chr(byte) in printable else next(others)): byte for byte in range(256)}
    return word_tokenizer(models.BPE(vocabulary, []), most, pre_tokenizers.ByteLevel(True, use_regex=False))


class _Spellings(dict[int, str]):
    """What each character becomes, with spaces around it if it is a word by itself."""

    def __init__(self) -> None:
        self.tokenizer = word_tokenizer(models.WordLevel(), 1)

    def __missing__(self, code: int) -> str:
        character = "" if 0xD800 <= code < 0xE000 else chr(code)  # Half of a surrogate pair has no UTF-8.
        words = self.tokenizer.pre_tokenizer.pre_tokenize_str(self.tokenizer.normalizer.normalize_str(f"a{character}a"))
        self[code] = " ".join(word for word, _ in words)[1:-1]
        return self[code]


_spellings = cache(_Spellings)


@cache
def _ascii_spellings() -> np.ndarray:
    """For each byte, what it becomes (0 for nothing), and whether it is a word by itself."""
    table = np.stack([np.arange(256), np.zeros(256)], 1).astype(np.uint8)
    for byte in range(128):
        spelling = _spellings()[byte].encode() or b"\0"
        table[byte] = spelling[len(spelling) // 2], len(spelling) > 1
    return table
