import csv
import gzip
import json
import math

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distill.data.tables import cells as table_cells
from distill.data.tables import read_chunks, read_table
from distill.data.tables.write import write_csv
from distill.data.text.sources import read_lines
from distill.errors import UserError

ROWS = [["good, really", "1"], ["NA", "0"], ["café", "1"]]
CLEAN = 'text,label\n"good, really",1\nNA,0\ncafé,1\n'
SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "semicolons": "text;label\ngood, really;1\nNA;0\ncafé;1\n",
    "tabs": "text\tlabel\ngood, really\t1\nNA\t0\ncafé\t1\n",
    "bars": "text|label\ngood, really|1\nNA|0\ncafé|1\n",
    "sep line": "sep=;\ntext;label\ngood, really;1\nNA;0\ncafé;1\n",
    "blank rows": "\n" + CLEAN.replace("NA", "\n,\n  \nNA") + ",\n\n",
    "title": "Reviews\nof May\n" + CLEAN,
    "padded title": "Reviews,\n,\n" + CLEAN,
    "title with commas over semicolons": "Reviews, May, 2020\n\ntext;label\ngood, really;1\nNA;0\ncafé;1\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "empty first column": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
    "rows end in a delimiter": 'text,label\n"good, really",1,\nNA,0,\ncafé,1\n',
    "spaces": 'text , label\n "good, really", 1\nNA , 0\ncafé, 1 \n',
    "code fence": f"```csv\n{CLEAN}```\n",
    "joined files": CLEAN.replace("NA", "text,label\nNA"),
}


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def contents(table):
    return [list(table.frame.columns), *table.frame.to_numpy().tolist()]


@pytest.mark.parametrize("options", [{}, {"expect": ["text", "label"]}, {"expect": ["text"]}, {"header": None}])
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, form, options):
    assert contents(read_table(saved(tmp_path, SAVED[form]), **options)) == [["text", "label"], *ROWS]


def test_every_format_gives_the_cells_as_the_user_sees_them(tmp_path):
    frame = pd.DataFrame({"text": [row[0] for row in ROWS], "label": [1.0, 0.0, 1.0]}, index=[5, 2, 9])
    frame.to_parquet(tmp_path / "t.parquet")
    lines = "\n\n".join(json.dumps(record) for record in frame.to_dict("records"))
    paths = [
        tmp_path / "t.parquet",
        saved(tmp_path, lines, "t.jsonl"),
        saved(tmp_path, frame.to_json(orient="records", indent=2), "t.json"),
        saved(tmp_path, gzip.compress(lines.encode()), "t.jsonl.gz"),
        saved(tmp_path, gzip.compress(CLEAN.encode()), "T.CSV.GZ"),
        saved(tmp_path, CLEAN, "t.responses"),
        workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=[["Title"], [], list(frame), *frame.values.tolist()]),
    ]
    for path in paths:
        assert contents(read_table(path)) == [["text", "label"], *ROWS], path


def test_the_index_is_the_row_that_a_spreadsheet_shows(tmp_path):
    assert list(read_table(saved(tmp_path, 'Title\n\na,b\n"x\ny",1\n\nz,2\n')).frame.index) == [4, 6]
    path = workbook(tmp_path / "t.xlsx", data=[[], [], [None, "a", "b"], [None, 1, 2], [], [None, 3, True]])
    table = read_table(path)
    assert list(table.frame.index) == [4, 6]
    assert contents(table) == [["a", "b"], ["1", "2"], ["3", "TRUE"]]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\tlabel\n"opens\t1\nplain\t0\ncloses"\t1\n', ['"opens', "plain", 'closes"']),
        ('text\tlabel\n"Up" is good\t1\n"a ""b"""\t0\n', ['"Up" is good', 'a "b"']),
        ('label\ttext\n1\t"two\nlines"\n0\t"a\ttab"\n', ["two\nlines", "a\ttab"]),
        ('text,label\na 5" disk,1\n', ['a 5" disk']),
        ("text\nwell, yes\nwell, no\n", ["well, yes", "well, no"]),
        ('text\n"well, yes"\n\n""\n"two\nlines"\n', ["well, yes", "", "two\nlines"]),
        ('text\n"Up" is good, yes\n"opens\nplain\n', ['"Up" is good, yes', '"opens', "plain"]),
        ("text,label\n" + "x" * 2**20 + ",1\n", ["x" * 2**20]),
        ("# Exported today\ntext\nyes\n  \nno\n", ["yes", "no"]),
        ("text,label\npadded\0,1\n", ["padded\0"]),
    ],
    ids=range(10),
)
def test_quotes_commas_and_long_cells(tmp_path, content, texts):
    assert list(read_table(saved(tmp_path, content), expect=["text"]).column("text")) == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "text,label\na,1\nb, c,0\n", "row 3 has 3 cells"),
        ("t.csv", "text,label\na, b,1\nb, c,0\nd, e,1\n", "row 2 has 3 cells"),
        ("t.csv", "text,label\na,1\nb\n", "row 3 has 1 cell,"),
        ("t.csv", 'label,text\n1,"opens\n0,b\n1,"c"\n', "row 2: a cell opens with a quote"),
        ("t.csv", 'label,text\n1,a\n0,"cut off', "row 3: a cell opens with a quote"),
        ("t.csv", "text,label,Text\na,1,b\n", "two columns named 'Text'"),
        ("t.csv", b"a,b\n\x81\x8d,\x90\n", "not UTF-8"),
        ("t.csv", (CLEAN + "x,1\n" * 50_000).encode() + "é,1".encode("cp1252"), "not UTF-8"),
        ("t.csv", "a,b\n1,2\n".encode("utf-16-le"), "not UTF-8"),
        ("t.csv", "text,label\nочень хороший фильм,1\nплохо,0\n".encode("cp1251") * 3, "not UTF-8"),
        ("t.csv", " \n\n", "is empty"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], "not a whole gzip file"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "row 2 is not a JSON object"),
        ("t.jsonl", '{"a": "\\ud83d"}\n', "half of an escaped character"),
        ("t.json", '[{"a": 1},\n', "not valid JSON"),
        ("t.xlsx", CLEAN, "cannot be read as a spreadsheet"),
        ("t.parquet", CLEAN, "cannot be read as Parquet"),
    ],
    ids=range(17),
)
def test_unclear_files_get_a_message(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_table(saved(tmp_path, content, name))


@pytest.mark.parametrize(
    ("name", "before", "piece", "after", "row"),
    [
        ("t.csv", "id,text\n1,", "x", "\n", 2),
        ("t.csv", 'id,text\n1,"', "x" * 2**20 + "\n", '"\n', 2),
        ("t.csv", "id,text\n" + "1,x\n" * 20_000 + "2,", "x", "\n", 20_002),
        ("t.jsonl", '{"text": "x"}\n{"text": "', "x", '"}', 2),
        ("t.txt", "x\ny\n", "x", "\nz", 3),
    ],
    ids=range(5),
)
def test_a_text_past_the_limit_is_refused(tmp_path, name, before, piece, after, row):
    path = saved(tmp_path, before + piece * (table_cells.LONGEST_CELL // len(piece) + 1) + after, name)
    with pytest.raises(UserError, match=f"row {row}: a cell runs past"):
        list(read_lines(path) if name == "t.txt" else read_chunks(path, expect=["text"]))


def test_the_expected_names_choose_among_sheets(tmp_path):
    path = workbook(tmp_path / "t.xlsx", sums=[["a", "b"], [1, 2]], data=[["text", "label"], ["x", 2]])
    assert list(read_table(path, expect=["text"]).column("text")) == ["x"]
    with pytest.raises(UserError, match=r"several sheets \(sums, data\)"):
        read_table(path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("ann,add,5,True\nbo,sub,7,False\n", [["1", "2", "3", "4"], ["ann", "add", "5", "True"]]),
        ("1,,\n0,1,1\n1,0,1\n", [["1", "2", "3"], ["1", "", ""]]),
        ("1,5;2,5\n3,5;4,5\n", [["1", "2"], ["1,5", "2,5"]]),
        ("0,1,2,3\n5,5,5,5\n", [["0", "1", "2", "3"], ["5", "5", "5", "5"]]),
        ("0,1\n0.5,2.0\n", [["0", "1"], ["0.5", "2.0"]]),
        ("0,1\n1,1\n", [["1", "2"], ["0", "1"]]),
        (",a\n0,5\n1,6\n", [["column 1", "a"], ["0", "5"]]),
        ("q1,q2\nyes,no\nno,no\n", [["q1", "q2"], ["yes", "no"]]),
        ("yes,no\nno,no\n", [["1", "2"], ["yes", "no"]]),
    ],
)
def test_the_reader_decides_whether_there_is_a_header(tmp_path, content, expected):
    assert contents(read_table(saved(tmp_path, content), header=None))[:2] == expected


def test_columns_are_found_in_any_case(tmp_path):
    table = read_table(saved(tmp_path, " Text ,LABEL\na,1\n"))
    assert (table.find("body", "label"), table.find("body")) == ("LABEL", None)
    with pytest.raises(UserError, match=r"no column 'body'\. Its columns are 'Text', 'LABEL'"):
        table.column("body")


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ["1.5", "", "NA", "+２", "−3e1", "1.234"], [1.5, math.nan, math.nan, 2, -30, 1.234]),
        (",", ["1,5", "1,234", "1.234,5"], [1.5, 1.234, 1234.5]),
        (",", ["1.5", "1,234", "1,234,567.5"], [1.5, 1234, 1234567.5]),
        (";", ["1\xa0243,5", "12 000", "1'000"], [1243.5, 12000, 1000]),
        (";", ["1,234", "2"], [1.234, 2]),
        (",", ["2", "1,234"], "row 3, column 'x': '1,234' could have decimals or thousands"),
        (",", ["2", "two"], "row 3, column 'x': 'two' is not a number"),
        (",", ["2", "inf"], "row 3, column 'x': 'inf' is not a finite"),
    ],
)
def test_numbers(tmp_path, delimiter, cells, expected):
    table = read_table(saved(tmp_path, "".join(f'id{n}{delimiter}"{x}"\n' for n, x in enumerate(["x", *cells]))))
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            table.numbers("x")
    else:
        assert list(table.numbers("x")) == pytest.approx(expected, nan_ok=True)


def test_a_header_alone_is_one_empty_chunk(tmp_path):
    assert [contents(chunk) for chunk in read_chunks(saved(tmp_path, "a,b\n"))] == [[["a", "b"]]]


@pytest.mark.parametrize("delimiter", ",;\t|")
@given(st.lists(st.text('ab ",;|\t\né'), max_size=12), st.integers(1, 60))
def test_written_cells_come_back_whatever_the_block_size(tmp_path_factory, delimiter, texts, block):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("label", "text"), *enumerate(texts)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_cells, "BLOCK_CHARACTERS", block)
        chunks = [chunk.frame for chunk in read_chunks(path, expect=["text"], rows=3)]
    assert max(map(len, chunks)) <= 3
    assert list(pd.concat(chunks).text.items()) == [(row, text.strip()) for row, text in enumerate(texts, 2)]


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late(tmp_path, name, encoding):
    content = ("text,label\n" + "plain,0\n" * 30_000 + "déjà vu,1\n").encode(encoding)
    path = saved(tmp_path, gzip.compress(content) if name.endswith(".gz") else content, name)
    assert read_table(path).column("text").iloc[-1] == "déjà vu"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("shift", range(4))
def test_the_sample_for_the_encoding_may_end_inside_a_character(tmp_path, encoding, shift):
    texts = ["x" * (shift + 1), *["😊😊😊😊😊😊😊😊é"] * 3000]
    path = saved(tmp_path, ("\ufeff" + "\n".join(texts)).encode(encoding), "t.txt")
    assert [text for piece in read_lines(path) for text in piece] == texts


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n", "\r\r\n"])
@pytest.mark.parametrize("block", range(1, 8))
def test_line_ends_add_no_rows_wherever_a_block_ends(tmp_path, monkeypatch, end, block):
    monkeypatch.setattr(table_cells, "BLOCK_CHARACTERS", block)
    pieces = read_lines(saved(tmp_path, "one\ntwo\n\nfour\n".replace("\n", end), "t.txt"))
    assert [text for piece in pieces for text in piece] == ["one", "two", "", "four"]
    table = read_table(saved(tmp_path, 'a,b\n"x\ny",1\nz,2\n'.replace("\n", end)))
    assert table.column("a").to_dict() == {2: "x\ny", 3: "z"}


@given(st.lists(st.text("'=-+@1a ,", max_size=5), min_size=1, max_size=6))
def test_our_formula_guard_reads_back_as_the_text(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_csv(path, pd.DataFrame({"id": range(len(texts)), "-ing endings": texts}))
    assert list(read_table(path).column("-ing endings")) == [text.strip() for text in texts]
