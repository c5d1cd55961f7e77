import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from distill.analysis.ancova import ancova
from distill.analysis.ancova.clusters import ClusterRobust
from distill.errors import UserError


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"arm": random.choice(list("abc"), 60), "school": random.choice(list("xyz"), 60)})
    table["age"] = random.normal(20, 3, 60) + 2 * (table.arm == "a")
    table["score"] = 0.5 * table.age + 2 * (table.arm == "b") + (table.school == "x") + random.normal(size=60)
    return table


def test_matches_type_two_sums_of_squares_and_predicted_means(people):
    result = ancova(people, ["score"], "arm", ["age", "school"])
    model = ols("score ~ arm + age + school", people).fit()
    table, test = anova_lm(model, typ=2), result.tests.iloc[0]
    assert (test.F, test.p, test.df_effect, test.df_error) == pytest.approx((table.F.arm, table["PR(>F)"].arm, 2, 54))
    assert test.partial_eta_squared == pytest.approx(table.sum_sq.arm / (table.sum_sq.arm + model.ssr))
    slopes = ols("score ~ arm * (age + school)", people).fit().compare_f_test(model)
    assert (test.slopes_F, test.slopes_p, test.slopes_df_effect) == pytest.approx(slopes)
    for row in result.means.itertuples():
        contrast = ols("score ~ arm + age + school", people).exog.mean(axis=0)
        contrast[1:3] = [row.group == "b", row.group == "c"]
        expected = model.t_test(contrast)
        assert (row.adjusted_mean, row.se) == pytest.approx((expected.effect.item(), expected.sd.item()))
    (pair,) = result.differences.query("group != 'c' and baseline != 'c'").itertuples()
    assert (abs(pair.difference), pair.p) == pytest.approx((model.params["arm[T.b]"], model.pvalues["arm[T.b]"]))


def test_each_outcome_keeps_the_rows_that_it_has(people):
    people["retest"] = people.score.mask(people.index < 5)
    people.loc[10, "age"], people.loc[11, "arm"] = np.nan, None
    tests = ancova(people, ["score", "retest"], "arm", ["age"]).tests
    assert (list(tests.left_out), list(tests.n)) == ([2, 7], [58, 53])


def test_unequal_slopes_are_flagged(people):
    people["score"] += 2 * people.age * (people.arm == "a")
    assert "slopes differ" in ancova(people, ["score"], "arm", ["age"]).warnings[0]


def test_units_of_a_covariate_do_not_matter(people):
    plain = ancova(people, ["score"], "arm", ["age"]).tests
    pd.testing.assert_frame_equal(
        ancova(people.assign(age=1e9 * people.age + 1e12), ["score"], "arm", ["age"]).tests, plain
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(age=table.arm), "'age' follows from the group"),
        (lambda table: table.assign(arm="a"), "needs two groups"),
        (lambda table: table.assign(score=3.3), "does not vary"),
        (lambda table: table.assign(score=np.inf), "Row 0, column 'score'"),
        (lambda table: table.groupby("arm").head(1), "too few"),
    ],
)
def test_what_cannot_be_analysed_is_refused(people, change, message):
    with pytest.raises(UserError, match=message):
        ancova(change(people), ["score"], "arm", ["age"])


def test_equal_clusters_give_the_t_test_on_their_means():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"team": np.arange(48) // 4, "arm": np.arange(48) // 24, "score": random.normal(size=48)})
    test = ancova(table, ["score"], "arm", cluster="team").tests.iloc[0]
    expected = stats.ttest_ind(*table.groupby("team").score.mean().to_numpy().reshape(2, 6))
    assert (test.F, test.df_error, test.p) == pytest.approx((expected.statistic**2, 10, expected.pvalue))


def test_a_blank_cluster_is_a_group_of_one(people):
    team = pd.Series(np.arange(60) // 3).astype(float)
    blank = ancova(people.assign(team=team.mask(team < 8)), ["score"], "arm", ["age"], "team").tests
    alone = ancova(people.assign(team=team.mask(team < 8, 100 + team.index)), ["score"], "arm", ["age"], "team").tests
    pd.testing.assert_frame_equal(blank, alone)
    assert (blank.clusters[0], blank.left_out[0]) == (24 + 12, 0)
    with pytest.raises(UserError, match="one cluster"):
        ancova(people.assign(team=people.arm), ["score"], "arm", cluster="team")


def test_the_sandwich_and_its_degrees_of_freedom_match_their_definitions():
    random = np.random.default_rng(0)
    design, residuals, clusters = random.normal(size=(30, 4)), random.normal(size=30), np.arange(30) % 7
    contrasts = random.normal(size=(2, 4))
    bread = np.linalg.inv(design.T @ design)
    maker = np.eye(30) - design @ bread @ design.T
    weights = np.zeros((7, 2, 30))
    for cluster in range(7):
        rows = clusters == cluster
        root = linalg.fractional_matrix_power(maker[np.ix_(rows, rows)], -0.5)
        weights[cluster][:, rows] = contrasts @ bread @ design[rows].T @ root
    standard = linalg.fractional_matrix_power(contrasts @ bread @ contrasts.T, -0.5) @ weights @ maker
    forms = np.einsum("csi,ctj->stij", standard, standard)  # the sandwich's entries, as quadratic forms in the errors
    variance = np.einsum("stij,stij", forms, forms) + np.einsum("stij,stji", forms, forms)
    covariance, df = ClusterRobust(design, residuals, clusters).spread(contrasts)
    np.testing.assert_allclose(covariance, (weights @ residuals).T @ (weights @ residuals))
    assert df == pytest.approx(2 * 3 / variance)


def test_clustering_stops_discussion_groups_from_passing_for_an_effect():
    random = np.random.default_rng(0)
    team = np.r_[np.arange(29) % 8, 8 + np.arange(25)]
    scores = pd.DataFrame(
        random.normal(size=(54, 120)) + (team < 8)[:, None] * 1.5 * random.normal(size=(33, 120))[team]
    )
    table = scores.rename(columns=str).assign(arm=team < 8, team=team)
    outcomes = list(table)[:120]
    naive, robust = ((ancova(table, outcomes, "arm", cluster=name).tests.p < 0.05).mean() for name in (None, "team"))
    assert robust < 0.1 and naive > 0.15
