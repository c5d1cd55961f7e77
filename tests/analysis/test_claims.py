import numpy as np
import pytest
from statsmodels.stats.weightstats import ttost_paired

from distill.analysis.findings import Report
from distill.analysis.report.tables import published_table
from distill.results.study import Study
from tests.analysis.synthetic import FAILED, add, add_digits, noisy

ON_A_PAR = "Passive is on a par with direct"


@pytest.fixture
def study(tmp_path):
    return Study.create(tmp_path)


def add_text(study, name, scores, **fields):
    add(study, name, scores, **{"experiment": "textcnn", "dataset": "imdb", **fields})


def text_claim(study, claim):
    claims = Report(study, None, ["text"]).claims
    return claims.set_index(["experiment", "dataset", "claim"]).loc[("textcnn", "imdb", claim)]


def test_the_digits_claims_follow_the_scores(study):
    add_digits(study, seeds=6)
    report = Report(study, None, ["digits"])
    claims = report.claims.set_index(["source", "claim"])
    assert list(report.claims.source.unique()) == [f"Figure {number}" for number in range(1, 10)]
    assert claims.verdict[claims.verdict != "supported"].to_dict() == {
        ("Figure 1", "4,000 add 10 to 15 points (mean over λ)"): "contradicted",
        ("Figure 4", "Larger λ is worse: λ=0 beats λ=5"): "contradicted",
        ("Figure 7", "λ=0 does as in Figure 2"): "contradicted",
        ("Figure 7", "λ=5 does as in Figure 2"): "contradicted",
    }
    means = report.summary.query("role == 'student'").set_index(["experiment", "condition"]).test_accuracy
    helps = {x: means[x][["l2_0", "l2_5", "l2_10"]].mean() - means[x]["labels"] for x in ("big_ideas", "low_ability")}
    effect = claims.effect["Figure 5", "Teachers help less than in Figure 2"]
    assert effect == pytest.approx(helps["big_ideas"] - helps["low_ability"])
    assert claims.contrast["Figure 7", "λ=5 does as in Figure 2"] == "l2_5 - big_ideas/l2_5"


@pytest.mark.parametrize(
    ("gain", "spread", "verdict"),
    [
        (0.001, 0.001, "supported"),
        (0.0, 0.02, "inconclusive"),
        (0.02, 0.001, "contradicted"),
        (-0.02, 0.001, "contradicted"),
    ],
)
def test_no_difference_needs_evidence_of_equivalence(study, gain, spread, verdict):
    direct, passive = noisy(0.8, 0, spread=spread), noisy(0.8 + gain, 1, spread=spread)
    add_text(study, "direct", direct, luck=1)
    add_text(study, "passive", passive, luck=1)
    claim = text_claim(study, ON_A_PAR)
    assert claim.verdict == verdict
    if verdict == "supported":
        assert 2 * ttost_paired(np.array(passive), np.array(direct), -0.005, 0.005)[0] <= claim.p < 0.05


def test_claims_that_cannot_be_tested_stay_and_say_why(study):
    add_text(study, "direct", noisy(0.8, 0))
    add_text(study, "passive", noisy(0.8, 1), data_digest="other")
    add_text(study, "active", [0.9, 0.9, FAILED])
    claims = Report(study, None, ["text"]).claims
    assert len(claims) == 2 * 5 * 6
    assert set(claims.verdict) == {"inconclusive"}
    assert claims.effect.isna().all()
    assert claims.note.value_counts().to_dict() == {"not run": 57, "different data": 2, "a seed failed": 1}


def test_of_two_matching_conditions_the_later_counts(study):
    add_text(study, "direct", [0.8, 0.81])
    add_text(study, "passive trainer.epochs=2", [0.5, 0.51])
    add_text(study, "passive", [0.82, 0.85])
    assert text_claim(study, ON_A_PAR).effect == pytest.approx(0.03)
    assert "the latest, 'passive', counts" in Report(study, None, ["text"]).notes[0]


def test_table_1_puts_ours_beside_the_published_and_marks_subsets(study):
    add_text(study, "passive", [0.8], teachers=[0.7])
    add_text(study, "active_3", [(0.8, 0.9, 1.0)], strategy="active", dataset="yelp", subset=True)
    report = Report(study, None, ["text"])
    table = published_table(report.papers[0]).set_index(["Model", "Strategy", "Source"])
    assert table.imdb["TextCNN", "teacher", "ours"] == "70.00"
    assert table.imdb["TextCNN", "teacher", "published"] == "76.61 ± 0.73"
    assert table.yelp["TextCNN", "active_3", "ours"] == "90.00 (subset)"
    assert table.yahoo["LSTM", "active", "ours"] == "not run"
    assert {runs.role: x for runs, x in report.published.items()} == {
        "teacher": "76.61 ± 0.73",
        "student": "78.89 ± 0.37",
    }
