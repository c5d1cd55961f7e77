import json

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distill.data.labels.answers import Answers
from distill.data.text.files import load
from distill.errors import UserError
from distill.teachers.column import Column

CLASSES = ["card_arrival", "age_limit", "Sci/Tech"]
TWO = {"card_arrival": 0.7, "age_limit": 0.2}


@pytest.mark.parametrize(
    ("cell", "shares"),
    [
        *((cell, {"card_arrival": 1}) for cell in ["Card Arrival.", '"card-arrival"', '{"label": "CARD_ARRIVAL"}']),
        ('{"card arrival": 0.7, "age_limit": 0.2, "Sci/Tech": 0}', TWO),
        ("{'card_arrival': 70, 'age_limit': 20}", TWO),
        ('```json\n{"card_arrival": -0.35667494, "age_limit": -1.60943791}\n```', TWO),
        ('[{"label": "card_arrival", "score": 0.7}, {"label": "age_limit", "score": 0.2}]', TWO),
        ('[[{"label": "card_arrival", "score": 0.7}, {"label": "age_limit", "score": 0.2}]]', TWO),
        ('{"sequence": "Hi", "labels": ["card_arrival", "age_limit"], "scores": [0.7, 0.2]}', TWO),
        ('{"label": "card_arrival", "probabilities": {"card_arrival": 0.7, "age_limit": 0.2}}', TWO),
        ("[('card_arrival', 0.7), ('age_limit', 0.2)]", TWO),
        ("card_arrival: 0.7, age_limit: 0.2", TWO),
        ("card_arrival (70%); age limit (20%)", TWO),
        ('{"label": "sci/tech", "confidence": 0.9, "reason": "chips"}', {"Sci/Tech": 0.9}),
        *(
            (cell, {"card_arrival": 0.8, "age_limit": 0.2})
            for cell in ['["card_arrival", "age_limit"]', "card_arrival; age_limit", "card arrival, age limit"]
        ),
        ("[0.25, 0.75]", {"0": 0.25, "1": 0.75}),
        *((cell, {}) for cell in ["", "N/A", "{}", "[]", '{"card_arrival": 0.', '{"label": null}', "[" * 5000]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_answers_as_models_give_them(cell, shares):
    assert Answers(CLASSES).shares(cell) == pytest.approx(shares)


def test_punctuation_counts_where_it_tells_classes_apart():
    answers = Answers(["A", "A-", "-1", "1"])
    assert [answers.top(cell) for cell in ("a", "a-", "-1.0", "1")] == ["A", "A-", "-1", "1"]


LEAVES = st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["age_limit", "label", ""])
KEYS = st.sampled_from(["label", "score", "age_limit"])


@given(st.text() | st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)).map(json.dumps))
def test_any_cell_gives_probabilities_or_nothing(cell):
    shares = Answers(CLASSES).shares(cell).values()
    assert all(share >= 0 for share in shares) and sum(shares) <= 1 + 1e-9


def messages(count=90, start=0):
    rows = range(start, start + count)
    names = [["spam", "ham", "eggs"][row % 3] for row in rows]
    texts = [f"{name} please number{row}" for name, row in zip(names, rows, strict=True)]
    return pd.DataFrame({"text": texts, "label": names, "llm": [name.upper() for name in names]})


def taught(tmp_path, **tables):
    for role, table in tables.items():
        table.to_csv(tmp_path / f"{role}.csv", index=False)
    data, teacher = load(**{role: tmp_path / f"{role}.csv" for role in tables}, answer_column="llm"), Column("llm")
    logits = teacher.own_inputs(data).values
    return data, [data.classes[row.argmax()] if row.isfinite().all() else None for row in logits], teacher.notes


def test_answers_follow_their_rows_through_gaps_and_rows_that_are_left_out(tmp_path):
    train, test = messages(), messages(6, 100)
    train.loc[[0, 1], "llm"] = "", "I cannot say"
    unlabeled = pd.concat([test[:1], messages(3, 200)]).drop(columns="label")
    data, tops, notes = taught(tmp_path, train=train, test=test, unlabeled=unlabeled)
    assert (data.classes, data.agreement, len(tops)) == (["eggs", "ham", "spam"], False, 99)
    assert tops == [None, None, *(text.split()[0] for text in data.texts()[2:])]
    assert "'I cannot say'" in notes[1]


@pytest.mark.parametrize("without", [lambda table: table.drop(columns="label"), lambda table: table.assign(label="")])
def test_with_no_true_labels_the_answers_stand_in(tmp_path, without):
    train = without(messages())
    train.loc[[0, 1, 2], "llm"] = "", "Sorry", '{"Eggs": 0.6, "ham": 0.3}'
    data, tops, _ = taught(tmp_path, train=train)
    assert (data.classes, data.agreement) == (["EGGS", "HAM", "SPAM"], True)
    assert [data.classes[label] if label >= 0 else None for label in data.labels] == tops
    assert tops[:4] == [None, None, "EGGS", "SPAM"] and (data.labels[data.test_rows] >= 0).all()

    data, _, _ = taught(tmp_path, train=train, test=messages(6, 100).assign(label=["ham", "rare"] * 3))
    assert not data.agreement
    assert [data.classes[label] for label in data.labels[data.test_rows]] == ["ham", "rare"] * 3
    test = without(messages(6, 100))
    data, _, _ = taught(tmp_path, train=train, test=test.assign(llm=["", *test.llm[1:]]))
    assert data.agreement and data.test_rows.tolist() == [91, 92, 93, 94, 95]


def test_a_class_that_few_labels_missed_is_added_and_one_that_many_rule_out_is_not(tmp_path):
    train = messages()
    few = train.assign(label=train.label.where((train.index < 9) & (train.label != "eggs"), ""))
    assert taught(tmp_path, train=few)[0].classes == ["EGGS", "ham", "spam"]
    train.loc[::10, "llm"] = "unsure"
    data, tops, _ = taught(tmp_path, train=train)
    assert (data.classes, tops.count(None)) == (["eggs", "ham", "spam"], 9)


def test_answers_in_other_terms_than_the_labels_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"90 of the 90 answers.*'LABEL_0'.*eggs, ham, spam"):
        taught(tmp_path, train=messages().assign(llm=[f"LABEL_{row % 3}" for row in range(90)]))
    with pytest.raises(UserError, match=r"no column 'llm'.*teacher\.column"):
        taught(tmp_path, train=messages().drop(columns="llm"))


def test_a_top_few_leave_the_rest_to_the_other_classes(tmp_path):
    messages().assign(llm='{"spam": 0.7, "ham": 0.2}').to_csv(tmp_path / "train.csv", index=False)
    logits = Column("llm").own_inputs(load(tmp_path / "train.csv", answer_column="llm")).values
    torch.testing.assert_close(logits[0].softmax(0), torch.tensor([0.1, 0.2, 0.7]))


def test_a_column_teaches_what_the_labels_cannot(cli, tmp_path):
    # Each word decides its class, and only a few of the words occur in labelled training rows.
    rows = [(f"word{row % 40} filler{row}", "ab"[row % 2]) for row in range(440)]
    table = pd.DataFrame(rows, columns=["text", "llm"]).assign(label=lambda table: table.llm)
    table[400:].to_csv(tmp_path / "test.csv", index=False)
    table.loc[4:, "label"] = table.loc[::7, "llm"] = ""
    table[:400].to_csv(tmp_path / "train.csv", index=False)
    data = f"dataset=text_files dataset.train={tmp_path}/train.csv dataset.test={tmp_path}/test.csv".split()
    teacher = ["teacher=column", "teacher.column=llm", "strategy=direct,passive", "student=bag"]
    done = cli("train", "-m", *data, *teacher, "seeds=1", "trainer.max_steps=150", f"out={tmp_path}/out")
    assert done.returncode == 0, done.stderr
    scores = pd.read_csv(tmp_path / "out/results.csv").query("role == 'student'").set_index("strategy").test_accuracy
    assert scores["passive"] > 0.9 > 0.75 > scores["direct"]
    assert "has an answer for 382 of 440 rows" in (tmp_path / "out/report.html").read_text().replace("\n", " ")
