import os
import subprocess
import sys

import pytest
import torch

from distill.data.dataset import UNLABELED
from distill.data.text import build as text_build
from distill.data.text import cache as text_cache
from distill.data.text import corpus as text_corpus
from distill.data.text.files import load
from distill.data.tokens import encode
from distill.errors import UserError

TRAIN = "text,label\ngood film,pos\nbad film,neg\nNA,neg\n"
TEST = "Label;Text\npos;Good  FILM\nneg;dreadful film\n"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("DISTILL_CACHE", str(tmp_path / "cache"))

    def write(**contents):
        for name, content in contents.items():
            (tmp_path / f"{name}.csv").write_text(content, encoding="utf-8")
        return {name: tmp_path / f"{name}.csv" for name in contents}

    return write


def batch(inputs):
    return inputs.take(torch.arange(len(inputs))).tolist()


def test_no_test_text_reaches_the_vocabulary_or_the_unlabelled_rows(files):
    data = load(**files(train=TRAIN, test=TEST, unlabeled="text\nDreadful film\nnew, film\n"))
    assert (data.name, data.classes, data.test_rows.tolist()) == ("train", ["neg", "pos"], [3, 4])
    assert data.labels.tolist() == [1, 0, 0, 1, 0, UNLABELED]
    assert data.inputs.form["vocabulary"] == ["<pad>", "<unk>", "film", ",", "bad", "na", "new"]
    assert data.texts() == ["good film", "bad film", "NA", "Good  FILM", "dreadful film", "new, film"]
    assert batch(data.inputs) == batch(encode(data.texts(), data.inputs.form))
    assert any(note.startswith("1 unlabelled texts were left out") for note in data.notes)


def test_the_caps(files):
    data = load(**files(train=TRAIN, test=TEST), vocabulary=3, max_length=1)
    assert batch(data.inputs) == [[1], [2], [1], [1], [1]]
    assert "80.0% of the texts (4) were cut at 1 tokens." in data.notes
    assert not any("were cut" in note for note in load(**files(train=TRAIN, test=TEST)).notes)


def test_without_a_test_file_each_class_is_split_and_its_words_stay_unknown(files):
    paths = files(train="body,stars\n" + "".join(f"w{n},{10 if n < 30 else 9}\n" for n in range(40)))
    data, other = (load(**paths, text_column="body", label_column="stars", split_seed=seed) for seed in (0, 1))
    assert data.classes == ["9", "10"]
    assert data.labels[data.test_rows].bincount().tolist() == [2, 6]
    assert data.inputs.take(data.test_rows).unique().tolist() == [1]
    assert data.test_rows.tolist() != other.test_rows.tolist()


@pytest.mark.parametrize(
    ("labels", "classes", "indices"),
    [
        (["Spam", " spam ", "Spam", "ham"], ["ham", "Spam"], [1, 1, 1, 0]),
        (["1", "1.0", "-1", "1"], ["-1", "1"], [1, 1, 0, 1]),
        (["yes", "Yes.", "ｙｅｓ", "no"], ["no", "yes"], [1, 1, 1, 0]),
        (["NA", "EU", "NA", "EU"], ["EU", "NA"], [1, 0, 1, 0]),
    ],
)
def test_labels_come_back_as_written_and_spellings_of_one_class_merge(files, labels, classes, indices):
    data = load(**files(train="text,label\n" + "".join(f"w{n},{label}\n" for n, label in enumerate(labels))))
    assert (data.classes, data.labels.tolist()) == (classes, indices)
    assert any("count as one class" in note for note in data.notes) == (len(set(labels)) > 2)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"train": TRAIN, "test": TEST + ";so so\n"}, "test.csv, row 4 has no label"),
        ({"train": "text,label\na,1\nb,0\nc,NA\n"}, "row 4 has no label: it reads 'NA'"),
        ({"train": "text,label\n-,stars\na,1\nb,0\nc,1\n"}, "row 2 has no label: it reads 'stars'"),
        ({"train": TRAIN + "so so,#REF!\n"}, "row 5 has no label"),
        ({"train": "text,label\na,1\nb,2\nc,2\nTotal,5\n"}, "row 5 is a total"),
        ({"train": TRAIN, "test": TEST + "meh;so so\n"}, "test.csv, row 4: the label 'meh' is not in"),
        ({"train": "text,label\na,x\nb,X\n"}, "at least two classes"),
        ({"train": "text,label\na,1.1\nb,1.10\n"}, "row 3: the labels '1.10' and '1.1' are the same number"),
        ({"train": "text,label\na,1\nb,2\n"}, "none can be held out"),
        ({"train": "body,label\na,1\n"}, "no column 'text'.*'body', 'label'.*dataset.text_column"),
        ({"train": "text,label\n"}, "has no texts"),
    ],
    ids=range(11),
)
def test_unclear_files_get_a_message_and_cache_nothing(files, tmp_path, contents, message):
    with pytest.raises(UserError, match=message):
        load(**files(**contents))
    assert not any(path.is_dir() for path in (tmp_path / "cache/tokens").iterdir())


@pytest.mark.parametrize("hashed", [0, 2**20])
def test_an_edit_that_keeps_size_and_date_is_noticed(files, monkeypatch, hashed):
    monkeypatch.setattr(text_cache, "MOST_HASHED_BYTES", hashed)
    paths = files(train=TRAIN, test=TEST)
    status, before = paths["train"].stat(), load(**paths)
    while paths["train"].stat().st_ctime_ns == status.st_ctime_ns:
        files(train=TRAIN.replace("good", "fine"))
    os.utime(paths["train"], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "fine" in load(**paths).inputs.form["vocabulary"]
    with pytest.raises(UserError, match="changed while in use"):
        before.texts()


@pytest.mark.parametrize("name", [text_corpus.TOKENS, text_corpus.ROWS, text_corpus.DESCRIPTION, text_corpus.SEAL])
def test_a_damaged_cache_is_rebuilt_and_a_sound_one_is_not(files, tmp_path, monkeypatch, name):
    paths = files(train=TRAIN, test=TEST)
    first = load(**paths)
    expected = first.digest, batch(first.inputs)
    (path,) = (tmp_path / "cache").rglob(name)
    path.write_bytes(bytes(path.stat().st_size))
    load(**paths)
    monkeypatch.delattr(text_build, "build")
    again = load(**paths)
    assert (again.digest, batch(again.inputs)) == expected


def test_another_process_reads_the_cache_without_pandas_or_arrow(files):
    paths = files(train=TRAIN)
    code = (
        "import sys; from distill.data.text import files, sets;"
        "print(files.load(sys.argv[1]).digest, 'pandas' in sys.modules, 'pyarrow' in sys.modules)"
    )
    digest = load(**paths).digest
    output = subprocess.check_output([sys.executable, "-c", code, paths["train"]], text=True)
    assert output.split() == [digest, "False", "False"]


def test_an_edit_that_no_token_shows_still_makes_other_data(files):
    """Word pieces, n-grams and encoders read the raw texts, so their stored results no longer hold."""
    edits = TEST, TEST.replace("dreadful", "superb"), TEST.replace(";", ",")
    first, edited, resaved = (load(**files(train=TRAIN, test=test)) for test in edits)
    assert first.inputs.digest == edited.inputs.digest and edited.digest != first.digest == resaved.digest
