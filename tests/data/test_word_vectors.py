import gzip

import pytest

from distill.data.text.word_vectors import read_vectors
from distill.errors import UserError

GLOVE = "The 9 9\nthe 1 2\n. . . 8 8\nother 0 0\nCafé 3 -4e0 \nTHE 7 7\n".encode()
WORDS = ["<pad>", "café", ".", "the"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("glove.txt", GLOVE), ("word2vec.vec", b"7 2\r\n\xc3 5 5\n" + GLOVE), ("glove.txt.gz", gzip.compress(GLOVE))],
    ids=range(3),
)
def test_the_vocabulary_gets_its_vectors(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    found, matrix = read_vectors(tmp_path / name, WORDS)
    assert (found, matrix.tolist()) == ([1, 3], [[3, -4], [1, 2]])


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a 1 2\nthe 1\n", "line 2 is not a word and 2 numbers"), (b"1 2\nthe \x80?\0", "binary"), (b"a 1\n", "none")],
)
def test_a_file_that_is_not_vectors_gets_a_message(tmp_path, content, message):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_vectors(tmp_path / "v.txt", WORDS)
