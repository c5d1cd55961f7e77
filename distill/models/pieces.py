"""A student's word pieces: choosing them, and cutting texts into them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import models

from distill.data.dataset import PAIR_SIGN
from distill.models.letters import PADDING, OwnTokens, letters, word_tokenizer

if TYPE_CHECKING:
    from distill.models.pretrained.encoder import SentenceEncoder

RESERVED = [PADDING, "[UNK]", PAIR_SIGN]
UNKNOWN, SEPARATOR = 1, 2
INNER = "##"  # It marks a piece that does not start its word.
LONGEST_WORD = 100  # Characters; a longer word is unknown.
LONGEST_PART = 8  # Characters in a piece that is made of a part of a word.
MOST_COUNTED_TEXTS = 100_000


class Pieces:
    """A WordPiece vocabulary. `cut` gives what `tokenizer_json` gives, many times faster."""

    def __init__(self, vocabulary: Sequence[str], max_length: int) -> None:
        self.vocabulary, self.max_length = list(vocabulary), max_length

    def tokenizer_json(self) -> str:
        numbers = {piece: number for number, piece in enumerate(self.vocabulary)}
        model = models.WordPiece(numbers, unk_token=RESERVED[UNKNOWN], max_input_chars_per_word=LONGEST_WORD)
        return word_tokenizer(model, self.max_length).to_str()

    def cut(self, texts: OwnTokens) -> OwnTokens:
        """`texts` come from `letters`."""
        from distill.models.fast.spelling import cut_pieces

        parts = [
            cut_pieces(
                texts.flat[ends[0] : ends[-1]], ends - ends[0], self._trie, UNKNOWN, LONGEST_WORD, self.max_length
            )
            for ends in (texts.offsets[start : start + 2**14 + 1] for start in range(0, len(texts), 2**14))
        ]
        return OwnTokens.joined(parts, np.int32)

    @cached_property
    def _trie(self) -> np.ndarray:
        from distill.models.fast.spelling import build_trie

        spellings = [spelled(piece).encode() for piece in self.vocabulary]
        return build_trie(np.frombuffer(b"".join(spellings), np.uint8), np.cumsum([0, *map(len, spellings)]))


def spelled(piece: str) -> str:
    """The piece as it stands in `letters`."""
    return piece.removeprefix(INNER) if piece.startswith(INNER) else f" {piece}"


def word_counts(texts: OwnTokens, rows: np.ndarray) -> Counter[str]:
    """In how many of these texts each word stands."""
    counts = Counter[str]()
    for row in rows[:: 1 + len(rows) // MOST_COUNTED_TEXTS]:
        words = texts.flat[texts.offsets[row] : texts.offsets[row + 1]].tobytes().decode().split(" ")
        counts.update(set(words[1:]))
    return counts


def choose_pieces(words: Counter[str], most: int, encoder: "SentenceEncoder | None") -> list[str]:
    """The encoder's pieces, with those that the words need first. Without one, common words and parts of words."""
    characters = Counter[str]()
    for word, count in words.items():
        for piece in (word[0], *(INNER + character for character in word[1:])):
            characters[piece] += count
    first = [*RESERVED, *_commonest(characters)[: most // 4]]
    if encoder is not None:
        offered = Pieces(_distinct([*first, *_encoder_pieces(encoder)]), LONGEST_WORD)
        cut = offered.cut(letters(list(words)))
        uses = np.bincount(cut.flat, np.repeat(list(words.values()), np.diff(cut.offsets)), len(offered.vocabulary))
        return _distinct([*first, *(offered.vocabulary[i] for i in np.argsort(-uses, kind="stable"))])[:most]
    whole = _commonest(Counter({word: count for word, count in words.items() if count > 1}))
    parts = Counter[str]()
    for word in _commonest(words)[: 2 * most]:
        sizes = range(2, min(len(word), LONGEST_PART + 1))
        parts.update([*(word[:size] for size in sizes), *(INNER + word[-size:] for size in sizes)])
    shared = _commonest(Counter({part: count for part, count in parts.items() if count > 2}))
    return _distinct([*first, *whole[: most * 2 // 3], *shared, *_commonest(words)])[:most]


def _encoder_pieces(encoder: "SentenceEncoder") -> list[str]:
    """The encoder's pieces in our spelling, in its order, which mostly has the common ones first."""
    tokenizer = encoder.tokenizer
    numbered = sorted(tokenizer.get_vocab(with_added_tokens=False).items(), key=lambda entry: entry[1])
    if isinstance(tokenizer.model, models.WordPiece):
        texts = [spelled(piece) for piece, _ in numbered]
    else:  # A decoder may drop the space before a text's first token, so another token goes in front.
        lead = tokenizer.encode("a", add_special_tokens=False).ids
        decoded = tokenizer.decode_batch([[*lead, number] for _, number in numbered])
        texts = [text.removeprefix(tokenizer.decode(lead)) for text in decoded]
    respelled = letters(texts)
    content, ends = respelled.flat.tobytes(), respelled.offsets.tolist()
    words = (content[start + 1 : end].decode() for start, end in pairwise(ends))
    return [
        word if text.startswith(" ") else INNER + word
        for text, word in zip(texts, words, strict=True)
        if word and " " not in word
    ]


def _commonest(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda key: (-counts[key], key))


def _distinct(pieces: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(pieces))
