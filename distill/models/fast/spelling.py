"""Kernels that read texts as bytes: cutting them into words and word pieces, and hashing their n-grams."""

import numba
import numpy as np

from distill.models.fast.runtime import INTEGERS, helper, kernel

SPACE = 32
_BYTES = numba.types.Array(numba.uint8, 1, "C", readonly=True)
_SMALL = numba.int32[::1]


@kernel((_BYTES, numba.int64, numba.uint8[:, ::1]))
def space_words(joined: np.ndarray, count: int, spellings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Respell texts that each end in a 0, with one space before each word. Gives the bytes and the texts' lengths."""
    out, lengths = np.empty(2 * len(joined), np.uint8), np.empty(count, np.int64)
    size = start = text = 0
    new_word = True
    for byte in joined:
        letter, alone = spellings[byte, 0], spellings[byte, 1] != 0
        if letter > SPACE:
            out[size] = SPACE
            size += new_word | alone
            out[size] = letter
            size += 1
            new_word = alone
        elif letter == SPACE:
            new_word = True
        elif byte == 0:
            lengths[text] = size - start
            start, text, new_word = size, text + 1, True
    return out[:size].copy(), lengths


@helper(_nrt=False)
def _add_once(key: int, keys: np.ndarray, first: int, size: int, places: np.ndarray) -> int:
    """Append the key unless keys[first:size] has it. `places` is a hash table, in which older entries are free."""
    cell = key & (len(places) - 1)
    while places[cell] >= first:
        if keys[places[cell]] == key:
            return size
        cell = (cell + 1) & (len(places) - 1)
    places[cell], keys[size] = size, key
    return size + 1


@kernel((_BYTES, INTEGERS, INTEGERS, numba.int64, INTEGERS, numba.int64))
def hash_ngrams(
    flat: np.ndarray, starts: np.ndarray, ends: np.ndarray, spelled: int, factors: np.ndarray, buckets: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each text's distinct keys, end to end, and where they start. See `distill.models.tfidf.ngram_keys`."""
    room = ends - starts + 3 * np.minimum(ends - starts, spelled)
    keys, offsets = np.empty(room.sum(), np.int32), np.zeros(len(starts) + 1, np.int64)
    cells = 2
    while len(room) and cells < 2 * room.max():
        cells *= 2
    places, size, modulus = np.full(cells, -1, np.int64), 0, np.uint64(buckets)
    for text in range(len(starts)):
        line, first = flat[starts[text] : ends[text]], size
        word, previous, place = np.int64(0), np.int64(-1), 0
        for at in range(1, len(line) + 1):
            if at < len(line) and line[at] != SPACE:
                word += line[at] * factors[place & (len(factors) - 1)]
                place += 1
            elif place:
                word = np.int64(np.uint64(word) % modulus)
                size = _add_once(word, keys, first, size, places)
                if previous >= 0:
                    pair = np.int64(np.uint64(previous * factors[-1] + word + 1) % modulus)
                    size = _add_once(pair, keys, first, size, places)
                word, previous, place = np.int64(0), word, 0
        for at in range(min(len(line) - 1, spelled)):
            gram = line[at] * factors[0] + line[at + 1] * factors[1]
            for last in range(at + 2, min(at + 5, len(line) + 1)):
                if line[last - 1] == SPACE:
                    break
                gram += (line[last] if last < len(line) else np.uint8(SPACE)) * factors[last - at]
                size = _add_once(buckets + np.int64(np.uint64(gram) % modulus), keys, first, size, places)
        offsets[text + 1] = size
    return keys[:size].copy(), offsets


@kernel((_SMALL, INTEGERS, _SMALL, numba.float32[::1], numba.int64))
def weigh_ngrams(
    keys: np.ndarray, offsets: np.ndarray, columns: np.ndarray, idf: np.ndarray, buckets: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, columns and row starts of a sparse TF-IDF matrix. `columns` gives 0 for a key that is unknown."""
    values, found, starts = np.empty(len(keys), np.float32), np.empty_like(keys), np.zeros_like(offsets)
    size = 0
    for text in range(len(offsets) - 1):
        at = offsets[text]
        for limit in (buckets, 2 * buckets):  # The words come first, and then the character n-grams.
            first, squares = size, 1e-12
            while at < offsets[text + 1] and keys[at] < limit:
                column = found[size] = columns[keys[at]]
                values[size] = idf[column]
                squares += idf[column] ** 2
                size, at = size + (column != 0), at + 1
            scale = np.float32(squares**-0.5)
            for place in range(first, size):
                values[place] *= scale
        starts[text + 1] = size
    return values[:size], found[:size], starts


@helper(_nrt=False)
def _edge(edges: np.ndarray, key: int) -> int:
    """The place of a key (node × 256 + byte) in the trie's hash table, or the free place where it would go."""
    cell = (key * 2654435761 >> 12) & (len(edges) - 1)
    while edges[cell, 0] != key and edges[cell, 0] != 0:
        cell = (cell + 1) & (len(edges) - 1)
    return cell


@kernel((_BYTES, INTEGERS))
def build_trie(flat: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """A hash table with the rows (key, piece that ends here or 0). A node's number is its place plus 1."""
    cells = 2
    while cells <= len(flat) + 1:
        cells *= 2
    edges = np.zeros((cells, 2), np.int32)
    for piece in range(len(offsets) - 1):
        node = 0
        for byte in flat[offsets[piece] : offsets[piece + 1]]:
            cell = _edge(edges, node * 256 + byte)
            edges[cell, 0], node = node * 256 + byte, cell + 1
        if node:
            edges[node - 1, 1] = piece
    return edges


@kernel((_BYTES, INTEGERS, numba.int32[:, ::1], numba.int64, numba.int64, numba.int64))
def cut_pieces(
    flat: np.ndarray, offsets: np.ndarray, edges: np.ndarray, unknown: int, longest_word: int, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """WordPiece: each word's longest pieces from the left. In the trie, a word's first piece starts with its space."""
    out, lengths = np.empty(len(flat), np.int32), np.empty(len(offsets) - 1, np.int64)
    size = 0
    for text in range(len(lengths)):
        at, end, first = offsets[text], offsets[text + 1], size
        while at < end and size - first < most:
            stop, characters, before = at + 1, 0, size
            while stop < end and flat[stop] != SPACE:
                characters += flat[stop] & 0xC0 != 0x80
                stop += 1
            while at < stop:
                node = piece = after = 0
                for place in range(at, stop if characters <= longest_word else at):
                    cell = _edge(edges, node * 256 + flat[place])
                    if edges[cell, 0] == 0:
                        break
                    node = cell + 1
                    if edges[cell, 1]:
                        piece, after = edges[cell, 1], place + 1
                if piece == 0:
                    size, piece, after = before, unknown, stop
                out[size] = piece
                size, at = size + 1, after
        size = min(size, first + most)
        lengths[text] = size - first
    return out[:size].copy(), lengths


@kernel((numba.int64[:, ::1], numba.int16[:, ::1], numba.int64, numba.int64, numba.int64))
def piece_ngrams(tokens: np.ndarray, spellings: np.ndarray, mixer: int, first_pair: int, pairs: int) -> np.ndarray:
    """Each text's distinct keys, padded with 0. See `distill.models.ngrams.Ngrams._keys`."""
    room, cells = tokens.shape[1] * (spellings.shape[1] + 1), 2
    while cells < 2 * room:
        cells *= 2
    keys, places = np.empty(len(tokens) * room, np.int32), np.full(cells, -1, np.int64)
    starts = np.zeros(len(tokens) + 1, np.int64)
    for text in range(len(tokens)):
        size = first = starts[text]
        for at in range(tokens.shape[1]):
            piece = tokens[text, at]
            if not 0 <= piece < len(spellings):
                raise IndexError("A piece's number is outside the vocabulary.")
            for place in range(spellings.shape[1]):
                if spellings[piece, place] == 0:
                    break
                size = _add_once(np.int64(spellings[piece, place]), keys, first, size, places)
            if at and piece:
                pair = np.int64(np.uint64(tokens[text, at - 1] * mixer + piece) % np.uint64(pairs))
                size = _add_once(first_pair + pair, keys, first, size, places)
        starts[text + 1] = size
    out = np.zeros((len(tokens), np.diff(starts).max() if len(tokens) else 0), np.int64)
    for text in range(len(tokens)):
        for place in range(starts[text + 1] - starts[text]):
            out[text, place] = keys[starts[text] + place]
    return out
