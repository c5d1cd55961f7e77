from pathlib import Path

import pandas as pd
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from distill.analysis.ancova.read import ancova_of_file
from distill.errors import UserError
from scripts.draw_discussion_example import draw

EXAMPLE = Path(__file__).parents[2] / "examples/discussion_simulated.csv"


def analyse(table, path, sep=",", **options):
    table.to_csv(path / "in.csv", index=False, sep=sep)
    return ancova_of_file(path / "in.csv", ["total"], "condition", ["gender", "age"], **options).tests


def test_the_example_is_what_its_script_draws():
    pd.testing.assert_frame_equal(pd.read_csv(EXAMPLE, keep_default_na=False), draw(), check_dtype=False)


def test_the_command(cli, tmp_path):
    table = draw().assign(age=lambda people: people.age.mask(people.index < 2))
    table.rename(columns={"total": "<i>total</i> $score$", "age": "Age (years)"}).to_csv(tmp_path / "in.csv")
    roles = [
        "--outcome",
        "<i>total</i> $score$",
        "transfer",
        "--group",
        "Condition",
        "--covariates",
        "gender",
        "age (years)",
    ]
    done = cli("ancova", tmp_path / "in.csv", *roles, "--out", tmp_path)
    assert "2 of 54 rows left out" in done.stdout
    tests = pd.read_csv(tmp_path / "ancova.csv")
    assert list(tests)[:6] == ["outcome", "F", "df_effect", "df_error", "p", "partial_eta_squared"]
    expected = anova_lm(ols("total ~ condition + gender + age", table).fit(), typ=2)
    assert (tests.F[0], tests.df_error[0]) == pytest.approx((expected.F.condition, 48))
    page = (tmp_path / "report.html").read_text()
    assert "<img" in page and "<i>" not in page
    assert cli("ancova", tmp_path / "in.csv", *roles, "--out", tmp_path).returncode == 0
    (tmp_path / "means.csv").write_text("my class roster")
    assert "did not write it" in cli("ancova", tmp_path / "in.csv", *roles, "--out", tmp_path).stderr
    (tmp_path / "in.csv").replace(tmp_path / "means.csv")
    assert "overwrite the input" in cli("ancova", tmp_path / "means.csv", *roles, "--out", tmp_path).stderr


def test_spelling_does_not_change_the_result(tmp_path):
    messy = draw().astype(str)
    messy.loc[::3, "condition"] = messy.condition.str.title() + " "
    messy.loc[::2, "gender"] = messy.gender.str.upper()
    messy.loc[5, "gender"] += "."
    messy.loc[7, "condition"] = "ｌｅｃｔｕｒｅ"
    messy["age"] += ",0"
    messy["discussion group"] = messy["discussion group"].replace("", "NA")
    clean = analyse(draw(), tmp_path, cluster="discussion group")
    pd.testing.assert_frame_equal(analyse(messy, tmp_path, ";", cluster="discussion group"), clean)
    assert clean.clusters[0] == 25 + 8


def test_a_dash_or_a_dot_is_a_missing_number(tmp_path):
    table = draw().astype(str)
    table.loc[0, "total"], table.loc[1, "age"] = "-", "."
    pd.testing.assert_frame_equal(analyse(table, tmp_path), analyse(draw()[2:], tmp_path).assign(left_out=2))


def test_a_misspelt_category_is_named(tmp_path):
    table = draw()
    table.loc[0, "gender"] = "femal"
    table.to_csv(tmp_path / "in.csv")
    assert "'femal'" in ancova_of_file(tmp_path / "in.csv", ["total"], "condition", ["gender"]).warnings[0]


def test_a_group_may_be_called_none_or_be_a_number(tmp_path):
    for names in (["None", "some"], [0, 1]):
        renamed = draw().replace({"condition": dict(zip(["lecture", "discussion"], names, strict=True))})
        pd.testing.assert_frame_equal(analyse(renamed, tmp_path), analyse(draw(), tmp_path))


def test_numbers_are_categories_only_on_request(tmp_path):
    assert analyse(draw(), tmp_path).df_error[0] == 50
    assert analyse(draw(), tmp_path, categorical=["age"]).df_error[0] == 54 - 3 - (draw().age.nunique() - 1)
    typo = draw().astype(str)
    typo.loc[3, "age"] = "2l"
    with pytest.raises(UserError, match="row 5, column 'age': '2l'"):
        analyse(typo, tmp_path)
    with pytest.raises(UserError, match="row 2, column 'age'"):
        analyse(draw().assign(age=draw().age.astype(str) + " years"), tmp_path)


def groups_of(tmp_path, names, **options):
    table = draw().assign(condition=[names[row % len(names)] for row in range(54)])
    table.to_csv(tmp_path / "in.csv", index=False)
    return ancova_of_file(tmp_path / "in.csv", ["total"], "condition", **options).means.set_index("group").n.to_dict()


@pytest.mark.parametrize(("one", "other"), [("Aa", "aa"), ("AaBb", "aabb"), ("type Aa", "type aa")])
def test_codes_that_differ_in_case_are_not_merged_unasked(tmp_path, one, other):
    with pytest.raises(UserError, match=f"'{one}' and '{other}' differ only in letter case"):
        groups_of(tmp_path, ["WT", one, other])
    assert groups_of(tmp_path, ["WT", one, other], case="keep") == {"WT": 18, one: 18, other: 18}
    assert groups_of(tmp_path, ["WT", one, other], case="ignore") == {"WT": 18, one: 36}


def test_a_whole_group_is_not_dropped_for_its_name(tmp_path):
    assert groups_of(tmp_path, ["-", "+", "++"]) == {"-": 18, "+": 18, "++": 18}
    for name in "NA", "-":
        with pytest.raises(UserError, match=f"18 people have '{name}'"):
            groups_of(tmp_path, ["EU", name, "Asia"])
        assert groups_of(tmp_path, ["EU", name, "Asia"], keep=[name]) == {"EU": 18, name: 18, "Asia": 18}
        assert groups_of(tmp_path, ["EU", name, "Asia"], missing=[name]) == {"EU": 18, "Asia": 18}
    assert groups_of(tmp_path, ["EU", "Asia"] * 13 + ["NA"]) == {"EU": 26, "Asia": 26}


@pytest.mark.parametrize(
    ("column", "values"),
    [("total", [999]), ("total", [999] * 9), ("total", [999, -99]), ("total", [-9]), ("total", [2500]), ("age", [99])],
)
def test_a_code_or_a_slip_among_numbers_must_be_settled(tmp_path, column, values):
    table, words = draw(), list(map(str, values))
    table.loc[: len(values) - 1, column] = values
    with pytest.raises(UserError, match=f"row 2, column '{column}': {values[0]} is far.*--missing={values[0]}"):
        analyse(table, tmp_path)
    rest = analyse(draw()[len(values) :], tmp_path).assign(left_out=len(values))
    pd.testing.assert_frame_equal(analyse(table, tmp_path, missing=words), rest)
    assert analyse(table, tmp_path, keep=words).n[0] == 54


def test_a_person_does_not_count_twice(tmp_path):
    table = draw().iloc[:, 1:].assign(participant=[f"P{row}" for row in range(54)])
    for twice in table.iloc[[3]].assign(total=1, participant="p3"), table.iloc[[3]]:
        with pytest.raises(UserError, match="rows 5 and 56 have the same participant"):
            analyse(pd.concat([table, twice]), tmp_path)
    with pytest.raises(UserError, match="rows 5 and 56 have the same"):
        analyse(pd.concat([table, twice]).rename(columns={"participant": "Teilnehmer"}), tmp_path)
    table["participant"] = table.groupby("condition").cumcount()
    with pytest.raises(UserError, match="--id"):
        analyse(table, tmp_path)
    for ids in ["participant", "condition"], ["none"]:
        assert analyse(table, tmp_path, ids=ids).n[0] == 54
