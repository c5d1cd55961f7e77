import csv

import numpy as np
import pandas as pd
import pytest

from distill.data.tables.write import write_csv


def written(path, frames):
    write_csv(path, frames)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_become_text_and_numbers_stay(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    plain = ["-1", "+1", "-1.5e3", "-", "a=b", 'say "hi", é\nagain', "a;=1", ""]
    rows = written(tmp_path / "out.csv", pd.DataFrame({"=name": risky + plain}))
    assert rows == [["'=name"], *[["'" + text] for text in risky], *[[text] for text in plain]]
    assert '"a;=1"' in (tmp_path / "out.csv").read_text()


def test_frames_stream_under_one_header_and_keep_their_values(tmp_path):
    frame = pd.DataFrame(
        {"x": [-1 / 3, np.nan], "n": [-2, 3], "ok": [True, False], "any": [None, 2], "c": pd.Categorical(["=a", "b"])}
    )
    body = [["-0.3333333333333333", "-2", "True", "", "'=a"], ["", "3", "False", "2", "b"]]
    assert written(tmp_path / "out.csv", iter([frame[:0], frame, frame])) == [list(frame), *body, *body]


def test_a_failure_keeps_the_old_file(tmp_path):
    def frames():
        yield pd.DataFrame({"a": [1]})
        raise RuntimeError

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(RuntimeError):
        write_csv(tmp_path / "out.csv", frames())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
