import json

import numpy as np
import pandas as pd
import pytest
import torch

from distill.data.table import load
from distill.data.tables import read_table
from distill.data.tables.features import encode
from distill.errors import UserError
from distill.models.saved import load_model


@pytest.fixture
def customers():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"spend": random.lognormal(8, 1, 300).round(2), "age": random.integers(18, 80, 300)})
    table["plan"] = random.choice(["basic", "plus", "pro"], 300)
    table["label"] = np.where((table.age > 50) ^ (table.plan == "pro"), "leaves", "stays")
    return table


@pytest.fixture
def loaded(tmp_path):
    def load_table(train, sep=",", **options):
        train.to_csv(tmp_path / "train.csv", index=False, sep=sep)
        return load(tmp_path / "train.csv", **options)

    return load_table


def names(data):
    return [column["name"] for column in data.inputs.form["columns"]]


def test_the_form_encodes_a_new_table_by_name(customers, loaded, tmp_path):
    customers.loc[::9, ["spend", "plan"]] = None
    customers.loc[::5, "label"] = ""
    data = loaded(customers)
    assert (data.labels[::5] == -1).all() and (data.labels[data.test_rows] >= 0).all() and len(data.test_rows) == 48
    new = customers.assign(plan=customers.plan.str.upper(), note="x").iloc[:, ::-1].rename(columns=str.title)
    new.to_csv(tmp_path / "new.csv", sep=";", decimal=",", na_rep="NA")
    form = json.loads(json.dumps(data.inputs.form, allow_nan=False))
    assert torch.equal(encode(form, read_table(tmp_path / "new.csv")).values, data.inputs.values)
    (tmp_path / "new.csv").write_text("plan,age,spend\nunheard of,,\n")
    assert encode(form, read_table(tmp_path / "new.csv")).values.tolist() == [[0, 0, 0, 0, 0, 0, 1]]


def test_test_rows_have_no_say_in_scaling_or_categories(customers, loaded, tmp_path):
    customers[:40].assign(spend=1e9, plan="secret", age=None).to_csv(tmp_path / "odd.csv")
    customers[:40].to_csv(tmp_path / "usual.csv")
    odd, usual = (loaded(customers[40:], test=tmp_path / name) for name in ("odd.csv", "usual.csv"))
    assert odd.inputs.form == usual.inputs.form
    data = loaded(customers)
    assert data.inputs.form["columns"][2]["median"] == customers.spend.drop(data.test_rows.tolist()).median()


def test_copies_stay_on_one_side_unless_the_columns_allow_few_rows(customers, loaded):
    data = loaded(pd.concat([customers] * 2))
    assert set(data.test_rows.tolist()) == {row % 300 + half for row in data.test_rows.tolist() for half in (0, 300)}
    assert len(set(loaded(customers[["plan", "label"]]).hashes)) == 300


def test_ids_free_text_and_constants_are_left_out_unless_named(customers, loaded):
    rows = np.arange(300)
    table = customers.assign(customerId=rows * 37 % 1009, n=rows[::-1], mail=[f"{row}@x" for row in rows], year=2020)
    data = loaded(table.assign(paid=rows % 7))
    assert names(data) == ["age", "paid", "plan", "spend"]
    assert sum("was left out" in note for note in data.notes) == 4
    assert names(loaded(table, columns=["N", "age"])) == ["age", "n"]


def test_a_column_that_gives_the_label_away_is_not_used_silently(customers, loaded):
    leaves = customers.label == "leaves"
    for copy in leaves.astype(int), leaves.map({True: "closed", False: "open"}):
        with pytest.raises(UserError, match="'status' repeats the label"):
            loaded(customers.assign(status=copy))
    assert names(loaded(customers.assign(status=copy), ignore=["status"])) == ["age", "plan", "spend"]
    assert "'refund' alone gives away" in loaded(customers.assign(refund=leaves * customers.spend)).notes[-1]
    assert not any("gives away" in note for note in loaded(customers.sort_values("label")).notes)


def test_numbers_as_a_spreadsheet_shows_them_and_a_typo(customers, loaded):
    shown = customers.assign(spend=customers.spend.map("${:,.2f}".format), age=customers.age.map("{}%".format))
    torch.testing.assert_close(loaded(shown).inputs.values, loaded(customers).inputs.values)
    shown.loc[3, "age"] = "4o"
    with pytest.raises(UserError, match=r"row 5, column 'age': '4o'.*dataset\.categorical"):
        loaded(shown)


def test_column_order_and_rows_of_units_or_totals_change_nothing(customers, loaded):
    units, totals = pd.DataFrame({"spend": ["EUR"], "age": "years"}), pd.DataFrame({"spend": [9e6], "plan": "Total"})
    assert loaded(pd.concat([units, customers, totals]).iloc[:, ::-1]).digest == loaded(customers).digest


def test_a_number_can_be_the_label(customers, loaded):
    data = loaded(customers.drop(columns="label"), label_column="spend", task="regression")
    assert data.in_units(data.labels).ravel().tolist() == pytest.approx(customers.spend.tolist(), rel=1e-4)


def test_codes_keep_their_letter_case(customers, loaded):
    data = loaded(customers.assign(plan=customers.plan.map({"basic": "AA", "plus": "Aa", "pro": "aa"})))
    assert sorted(data.inputs.form["columns"][1]["categories"]) == ["AA", "Aa", "aa"]


def test_a_model_learns_from_a_table_and_labels_a_new_one(cli, customers, tmp_path):
    customers[:240].to_csv(tmp_path / "train.csv", index=False)
    done = cli("train", "dataset=table", f"dataset.train={tmp_path}/train.csv", "seeds=1", f"out={tmp_path}/out")
    assert done.returncode == 0, done.stderr
    model = tmp_path / "out" / pd.read_csv(tmp_path / "out/results.csv").query("role == 'student'").model_path.item()
    customers[240:][["plan", "age", "spend"]].to_csv(tmp_path / "new.csv")
    assert cli("predict", model, tmp_path / "new.csv", "--out", tmp_path / "labels.csv").returncode == 0
    assert (pd.read_csv(tmp_path / "labels.csv").prediction == customers.label[240:].to_numpy()).mean() > 0.85
    assert load_model(model).predict(customers[240:]) == pd.read_csv(tmp_path / "labels.csv").prediction.tolist()
    customers[["plan", "age"]].to_csv(tmp_path / "new.csv")
    assert "no column 'spend'" in cli("predict", model, tmp_path / "new.csv", "--out", tmp_path / "labels.csv").stderr
