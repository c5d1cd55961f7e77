import numpy as np
import pandas as pd
import pytest

from distill.data import table_delimited
from distill.errors import UserError
from distill.mastery.claims import post_net
from distill.mastery.columns import Columns
from distill.mastery.outcomes import MISSING, POOR, WELL
from distill.mastery.read import read_log, read_outcomes

CELLS = [[WELL, POOR, MISSING], [POOR, WELL, WELL], [MISSING, MISSING, MISSING], [WELL, WELL, POOR]]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "in.csv").write_text(text, encoding="utf-8")
        return tmp_path / "in.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1,0,\n0,1,1\n,,\n1,1,0\n",
        "a,b,c\n1,0,-1\n\n0,1,1\n−1,NA,n/a\n1.0,1.0,0.0\n\n",
        "a,b,c\n2,1,\n1,2,2\nNA,NA,NA\n2,2,1\n",
        "a;b;c\nTRUE;false;\nno;Yes;1,0\n;;\n1;1;0\n",
        "Quiz 3,,\n,,\na,b,c\n1,0,\n0,1,1\n,,\n1,1,0\n",
        "1,0,-1\n0,1,1\n-1,-1,-1\n1,1,0\n",
        "101,102,103\n1,0,\n0,1,1\n,,\n1,1,0\n",
        "0,1,2\n1,0,\n0,1,1\n,,\n1,1,0\n",
        ",a,b,c\n0,1,0,\n1,0,1,1\n2,,,\n3,1,1,0\n",
        "a,b,Student ID,c,Name\n1,0,1,,Al\n0,1,2,1,Bo\n,,3,,Cy\n1,1,4,0,Di\n",
        "who,a,b,c\nAl,1,0,\nBo,0,1,1\n,,,\nCy,,,\nDi,1,1,0\n",
        "Al,1,0,\nBo,0,1,1\nCy,,,\nDi,1,1,0\n",
    ],
)
def test_a_table_reads_the_same_however_it_is_spelt(file, text):
    assert read_outcomes(file(text)).cells.tolist() == CELLS


def test_blank_first_and_last_learners_keep_their_places(file):
    assert read_outcomes(file("a,b,c\n,,\n1,0,1\n,,\n")).answers(axis=1).tolist() == [0, 3, 0]


def test_a_workbook_reads_like_its_csv(tmp_path):
    table = pd.DataFrame([[1, 0, None], [0, 1, 1], [None] * 3, [1, 1, 0]], columns=list("abc"))
    table.to_excel(tmp_path / "in.xlsx", index=False)
    assert read_outcomes(tmp_path / "in.xlsx").cells.tolist() == CELLS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,0,1\n0,7,1\n", "row 3, column 'b': '7'"),
        ("a,b,c\n1,0,1\nI,0,1\n0,0,1\n", "row 3, column 'a': 'I'"),
        ("a,b,c\n1,0,1\n0,0.5,1\n", "row 3, column 'b': '0.5'"),
        ("a,b,c\n1,0,1\n0,0,2\n", "row 3, column 'c': '2'"),
        ("a,b,c\n1,2,2\n2,0,2\n", "row 3, column 'b': '0'"),
        ("a,b,GPA\n1,0,3\n0,0,4\n1,1,5\n", "column 'GPA'.*--ignore"),
        ("Al,add,5,True\nAl,sub,7,False\nBo,add,9,True\n", "--exercise"),
        ("student,skill,correct\nAl,add,1\n,add,0\n", "row 3.*'student' is blank"),
        ("a,b,c\n", "no rows"),
    ],
)
def test_a_bad_value_is_named(file, text, message):
    with pytest.raises(UserError, match=message):
        read_outcomes(file(text))


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", Columns("1", "2", "4")),
        ("who,what,seconds,ok\n", Columns("1", "2", "4")),
        ("who,what,seconds,ok\n", Columns("WHO", "what", "ok")),
        ("User ID,skill_name,seconds,Correct\n", Columns()),
    ],
)
def test_a_log_with_or_without_a_header(file, header, columns):
    rows = "NA,add,5,True\nBo,add,9,False\nNA,sub,3,True\nNA,sub,4,False\nCy,mul,2,\n"
    outcomes = read_outcomes(file(header + rows), columns)
    assert (list(outcomes.learners.learner), outcomes.exercises) == (["NA", "Bo", "Cy"], ["add", "sub", "mul"])
    assert outcomes.cells.toarray().tolist() == [[WELL, POOR, MISSING], [POOR, MISSING, MISSING], [MISSING] * 3]


@pytest.mark.parametrize("times", [["10", "9", "11"], ["2024-03-02 09:00", "2024-03-01", "2024-03-02T10:00:00Z"]])
def test_a_log_is_put_in_order_of_time(file, times):
    text = "student,skill,correct,timestamp\n" + "".join(f"Al,{n},1,{time}\n" for n, time in enumerate(times))
    assert read_log(file(text)).exercise.tolist() == [1, 0, 2]
    with pytest.raises(UserError, match="row 5, column 'timestamp': '01/02/2024'"):
        read_log(file(text + "Al,3,1,01/02/2024\n"))


def test_chunks_do_not_change_the_result(file, monkeypatch):
    drawn = post_net().simulate(200, missing=0.3)
    drawn.cells[:100][drawn.cells[:100] == WELL] = POOR  # the early chunks have only 1s
    wide = pd.concat(drawn.frames()).set_index("learner") + 1
    monkeypatch.setattr(table_delimited, "BLOCK_CHARACTERS", 200)
    np.testing.assert_array_equal(read_outcomes(file(wide.to_csv())).cells, drawn.cells)
    log = wide.melt(ignore_index=False, var_name="exercise", value_name="correct")
    np.testing.assert_array_equal(read_outcomes(file(log.to_csv())).cells.toarray(), drawn.cells)
