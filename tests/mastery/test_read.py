import numpy as np
import pandas as pd
import pytest

from distill.data.tables import cells as table_cells
from distill.errors import UserError
from distill.mastery import columns as mastery_columns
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
        "a,b,c\n+1,-1,\n−1,1,1\n,,\n1,1,-1\n",
        "a;b;c\nTRUE;false;\nno;Yes;1,0\n;;\n1;1;0\n",
        "Quiz 3,,\n,,\na,b,c\n1,0,\n0,1,1\n,,\n1,1,0\n",
        "1,0,-1\n0,1,1\n-1,-1,-1\n1,1,0\n",
        "101,102,103\n1,0,\n0,1,1\n,,\n1,1,0\n",
        "0,1,2\n1,0,\n0,1,1\n,,\n1,1,0\n",
        ",a,b,c\n0,1,0,\n1,0,1,1\n2,,,\n3,1,1,0\n",
        "a,b,Student ID,c,Name\n1,0,1,,Al\n0,1,2,1,Bo\n,,3,,Cy\n1,1,4,0,Di\n",
        "who,a,b,c\nAl,1,0,\nBo,0,1,1\n,,,\nCy,,,\nDi,1,1,0\n",
        "id,a,Remarks,b,c\n,-,,-,-\nAl,1,was ill,0,\nBo,0,,1,1\nCy,,,,\nDi,1,left in week 3,1,0\n",
        "Al,1,0,\nBo,0,1,1\nCy,,,\nDi,1,1,0\n",
    ],
)
def test_a_table_reads_the_same_however_it_is_spelt(file, text):
    assert read_outcomes(file(text)).cells.tolist() == CELLS


@pytest.mark.parametrize(
    ("right", "wrong", "skipped", "given"),
    [
        ("1", "-1", "", None),
        ("1", "0", "-1", None),
        ("1", "-1", "0", "-1"),
        ("1", "2", "", "2"),
        ("yes", "", "-1", "blank"),
    ],
)
def test_a_log_reads_the_same_in_every_coding(file, right, wrong, skipped, given):
    text = f"student,skill,correct,order\nAl,a,{right},3\nAl,b,{wrong},1\nBo,a,{skipped},\nBo,b,{wrong},2\n"
    log = read_log(file(text), Columns(wrong=given))
    assert (log.learner.tolist(), log.correct.tolist()) == ([0, 1, 0], [False, False, True])


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz"])
def test_too_many_rows_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(mastery_columns, "MAX_ROWS", 10)
    log = pd.DataFrame({"student": range(11), "skill": "a", "correct": 0})
    log[:10].to_csv(tmp_path / name, index=False)
    assert len(read_log(tmp_path / name).correct) == 10
    log.to_csv(tmp_path / name, index=False)
    with pytest.raises(UserError, match="over 10 rows"):
        read_outcomes(tmp_path / name)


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
        ("a,b,c\n1,,1\n,1,1\n", "no wrong answers.*--wrong blank"),
        ("student,skill,correct\nAl,a,yes\nAl,b,-\n", "no wrong answers.*row 3"),
        ("student,skill,correct\nAl,a,1\nAl,b,-1\nAl,c,0\nBo,a,-1\n", "row 3.*--wrong -1.*--wrong 0"),
        ("a,b,c\n-1,0,0\n0,-1,0\n", "no right answers"),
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
    with pytest.raises(UserError, match="row 5, column 'timestamp': 'soon'"):
        read_log(file(text + "Al,3,1,soon\n"))


def test_chunks_do_not_change_the_result(file, monkeypatch):
    drawn = post_net().simulate(200, missing=0.3)
    drawn.cells[:100][drawn.cells[:100] == WELL] = POOR  # the early chunks have only 1s
    wide = pd.concat(drawn.frames()).set_index("learner") + 1
    monkeypatch.setattr(table_cells, "BLOCK_CHARACTERS", 200)
    np.testing.assert_array_equal(read_outcomes(file(wide.to_csv())).cells, drawn.cells)
    log = wide.melt(ignore_index=False, var_name="exercise", value_name="correct")
    np.testing.assert_array_equal(read_outcomes(file(log.to_csv())).cells.toarray(), drawn.cells)


STAMPS = pd.to_datetime(["2024-04-02 13:00", "2024-03-22 09:05", "2024-04-02 09:00"])


def log_with_times(times):
    return pd.DataFrame({"student": "Al", "skill": range(len(times)), "correct": 1, "Date": times}).to_csv(index=False)


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y, %H:%M", "%d %b %Y %H:%M", "%Y/%m/%d %H:%M"]
)
def test_dates_as_spreadsheets_write_them(file, form):
    assert read_log(file(log_with_times(STAMPS.strftime(form)))).exercise.tolist() == [1, 2, 0]


def test_an_unclear_date_is_refused_only_if_the_order_depends_on_it(file):
    assert read_log(file(log_with_times(["3/5/2024 9:00", "3/4/2024 9:00"]))).exercise.tolist() == [1, 0]
    with pytest.raises(UserError, match=r"row 2.*the day or the month"):
        read_log(file(log_with_times(["3/5/2024", "4/4/2024"])))
    with pytest.raises(UserError, match="gives no order"):
        read_log(file(log_with_times(["13/5/2024 9:00 PM", "5/13/2024 9:00 PM"])))


@pytest.mark.parametrize(
    ("column", "values"), [("order_id", [7, 9, 7, 7]), ("answer_id", "xyxx"), ("Date", STAMPS[[1, 0, 1, 1]])]
)
def test_a_learners_rows_with_one_id_or_time_share_a_moment(file, column, values):
    rows = {"student": ["Al", "Al", "Bo", "Al"], "skill": list("abcd"), "correct": 1, column: list(values)}
    log = read_log(file(pd.DataFrame(rows).to_csv(index=False)))
    log = log.take(log.learner == 0)
    assert log.exercise.tolist() == [0, 3, 1] and log.moment[0] == log.moment[1] < log.moment[2]


@pytest.mark.parametrize(("twins", "named"), [({}, None), ({0: 9}, "0 then 9."), ({1: 1}, "1 then 1.")])
def test_repeats_that_show_only_in_the_outcomes_are_named(file, twins, named):
    random = np.random.default_rng(0)
    student = random.integers(60, size=2000)
    correct = random.random(2000) < np.where(student % 2, 0.9, 0.2)
    answers = pd.DataFrame({"student": student, "skill": random.integers(5, size=2000), "correct": correct})
    copies = answers[answers.skill.isin(twins)].replace({"skill": twins})
    log = read_log(file(pd.concat([answers, copies]).sort_index(kind="stable").to_csv(index=False)))
    assert len(set(zip(log.learner, log.moment, strict=True))) == 2000
    assert [named in note for note in log.notes if "seem to repeat" in note] == [True] * len(twins)


def test_the_repeats_of_assistments_are_found(shared):
    log = read_log(shared / "data/assistments_2009/responses_repeated.csv.gz")
    assert 46_000 < len(log.moment) - len(np.unique(log.moment)) < 49_000


def test_spellings_of_a_learner_or_an_exercise_are_one(file):
    rows = "Zoë O'Neil,area_1,1\nZOE\u0308\xa0O’NEIL,Area 1,0\nal,sums,1\nAl,Sums,1\nal_,sums,0\n"
    outcomes = read_outcomes(file("student,skill,correct\n" + rows))
    assert (list(outcomes.learners.learner), outcomes.exercises) == (["Zoë O'Neil", "al", "al_"], ["area_1", "sums"])
    assert outcomes.cells.toarray().tolist() == [[POOR, MISSING], [MISSING, WELL], [MISSING, POOR]]
    assert "'Al' as 'al'" in " ".join(outcomes.notes)


def test_case_tells_codes_apart(file):
    assert len(read_outcomes(file("student,skill,correct\nxK3,a,1\nxk3,a,0\nXk3,a,0\n")).learners) == 3


@pytest.mark.parametrize(
    "columns",
    [Columns(only=["*FRACTION*"]), Columns(ignore=["area [cm]"]), Columns(ignore=["area*"], only=["*"])],
)
@pytest.mark.parametrize(
    "text",
    [
        "student,Area [cm],add_fractions,fractions_2\nAl,1,0,1\nBo,1,,\n",
        "student,skill,correct\nAl,Area [cm],1\nAl,add_fractions,0\nBo,Area [cm],1\nAl,fractions_2,1\n",
    ],
)
def test_a_topic_is_some_of_the_exercises(file, text, columns):
    outcomes = read_outcomes(file(text), columns)
    assert outcomes.exercises == ["add_fractions", "fractions_2"]
    assert (outcomes.answers(axis=1).tolist(), outcomes.done_well().tolist()) == ([2, 0], [1, 0])
    with pytest.raises(UserError, match=r"no exercise like 'fractoins'.*add_fractions"):
        read_outcomes(file(text), Columns(only=["fractoins"]))
