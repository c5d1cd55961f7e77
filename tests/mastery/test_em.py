import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from distill.errors import UserError
from distill.mastery import em, outcomes
from distill.mastery.claims import post_net
from distill.mastery.fit import fit
from distill.mastery.intervals import intervals
from distill.mastery.net import Net
from distill.mastery.outcomes import MISSING, POOR, WELL, Log, Outcomes

tables = arrays(np.int8, st.tuples(st.integers(1, 40), st.integers(3, 7)), elements=st.integers(0, 2))


def joint(parameters, cells):
    """P(class and a learner's outcomes), straight from the definition."""
    share, well = parameters[:, 0], parameters[:, 1:]
    factors = np.where(cells[:, None] == WELL, well, np.where(cells[:, None] == POOR, 1 - well, 1))
    return share * factors.prod(axis=2)


def log_likelihood(parameters, cells):
    return np.log(joint(parameters, cells).sum(axis=1)).sum()


@given(tables, st.integers(2, 4), st.integers(0, 99))
def test_the_log_likelihood_never_falls_and_ends_at_that_of_the_result(cells, classes, seed):
    for run in em.EM(cells).run(em.random_starts(3, classes, cells.shape[1], seed), max_iterations=90):
        assert np.diff(run.trace).min() > -1e-7
        assert run.trace[-1] == pytest.approx(log_likelihood(run.parameters, cells), abs=1e-7)


@pytest.mark.parametrize(
    ("exercises", "missing"), [(5, 0.3), (50, 0.3), (50, 0.95)], ids=["collapsed", "dense", "thin"]
)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_every_storage_takes_the_textbook_step(exercises, missing, store):
    cells = Net.from_pairs(0.6, [[0.3, 0.8]] * exercises).simulate(2500, missing).cells
    starts = em.random_starts(2, 3, exercises, seed=1)
    for start, score, updated in zip(starts, *em.EM(store(cells)).step(starts), strict=True):
        belief = joint(start, cells) / joint(start, cells).sum(axis=1, keepdims=True)
        assert score == pytest.approx(log_likelihood(start, cells))
        np.testing.assert_allclose(updated[:, 0], belief.mean(axis=0))
        np.testing.assert_allclose(updated[:, 1:], belief.T @ (cells == WELL) / (belief.T @ (cells != MISSING)))


def test_acceleration_reaches_the_maximum_of_plain_em_sooner():
    solver, start = em.EM(post_net().simulate(2000).cells), em.random_starts(1, 2, 5, seed=0)
    (run,), plain = solver.run(start), []
    for _ in range(2000):
        score, start = solver.step(start)
        plain.append(score[0])
    assert run.trace[-1] == pytest.approx(plain[-1], abs=1e-4)
    assert run.trace[-1] > plain[len(run.trace)]


@pytest.mark.parametrize("name", ["carcinoma", "values", "cheating"])
def test_published_log_likelihoods(shared, name):
    folder = shared / "data/latent_class"
    expected = json.loads((folder / "expected.json").read_text())[name]
    table = pd.read_csv(folder / expected["file"])[expected["items"]] - 1
    assert fit(Outcomes.from_frame(table)).log_likelihood == pytest.approx(expected["log_likelihood"], abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_recovers_the_truth_with_mastered_last(seed):
    truth = post_net()
    result = fit(truth.simulate(50_000, missing=0.2, seed=seed), restarts=1, seed=seed)
    np.testing.assert_allclose(result.net.parameters, truth.parameters, atol=0.03)


def test_many_thinly_answered_exercises_do_not_stall_the_fit():
    data = Net.from_pairs(0.5, [[0.4, 0.85]] * 3000).simulate(1500, missing=0.99)
    (from_truth,) = em.EM(data.cells).run(Net.from_pairs(0.5, [[0.4, 0.85]] * 3000).parameters[None])
    result = fit(data, restarts=2)
    assert result.log_likelihood > from_truth.trace[-1] - 30
    assert np.diff(result.net.well, axis=0).mean() > 0.4


def test_a_fit_too_large_to_hold_is_refused():
    with pytest.raises(UserError, match="1000 × 20 × 300"):
        fit(Net.from_pairs(0.5, [[0.4, 0.85]] * 300).simulate(5), classes=20, restarts=1000)


def test_bic_finds_three_classes_and_orders_them():
    truth = Net(list("abcdefghij"), [0.3, 0.5, 0.2], np.repeat([[0.1], [0.5], [0.9]], 10, axis=1))
    result = fit(truth.simulate(3000), classes=range(1, 5), restarts=3)
    assert list(result.candidates.classes) == [1, 2, 3, 4]
    assert result.candidates.bic[2] == pytest.approx(32 * np.log(3000) - 2 * result.log_likelihood)
    np.testing.assert_allclose(result.net.parameters, truth.parameters, atol=0.06)


def test_too_few_exercises_are_refused_with_the_reason():
    data = post_net().simulate(100)
    with pytest.raises(UserError, match=r"under-determined.*5 parameters.*only 3.*at least 3"):
        fit(data.select(data.exercises[:2]))
    with pytest.raises(UserError, match="at least 4 exercises"):
        fit(data.select(data.exercises[:3]), classes=3)
    assert "3, 4 classes under-determined" in fit(data.select(data.exercises[:3]), classes=[2, 3, 4]).warnings[0]
    data.cells[:, 2:] = MISSING
    with pytest.raises(UserError, match=r"under-determined.*exercise_3"):
        fit(data)


def test_silent_learners_get_the_prior_and_unanswered_exercises_are_named():
    data = post_net().simulate(500)
    data.cells[0], data.cells[:, 4] = MISSING, MISSING
    result = fit(data)
    assert result.net.mastery(data).p_mastered[0] == pytest.approx(result.net.prior)
    assert "exercise_5" in result.warnings[0] and "exercise_5" not in result.net.exercises


def test_doubtful_fits_say_so():
    assert not fit(post_net().simulate(2000)).warnings
    assert "did not converge" in fit(post_net().simulate(2000), max_iterations=3).warnings[0]
    assert "One class" in fit(Net.from_pairs(0.5, [[0.6, 0.6]] * 4).simulate(500), max_iterations=99).warnings[-1]


@pytest.mark.parametrize(
    "pairs",
    [[[0.3, 0.8]] * 2000, [[1, 1]] * 4, [[1, 1], [0, 0], [0, 1], [0.2, 0.9]]],
    ids=["2000", "all right", "sure"],
)
def test_extremes_stay_finite(pairs):
    data = Net.from_pairs(0.6, pairs).simulate(60, missing=0.1)
    result = fit(data)
    low, high = intervals(result.net, data)
    assert (
        np.isfinite(result.log_likelihood)
        and np.isfinite(result.net.predict(data).drop(columns="status").to_numpy()).all()
    )
    assert ((low >= 0) & (low < high) & (high <= 1)).all()


def test_intervals_match_the_curvature_of_the_log_likelihood():
    data = post_net().simulate(200_000, missing=0.3)
    net, (cells, weights) = fit(data).net, outcomes.collapse(data.cells)

    def score(free):
        return np.log(joint(np.r_[1 - free[5], free].reshape(2, 6), cells).sum(axis=1)) @ weights

    free, steps = net.parameters.ravel()[1:], 1e-4 * np.eye(11)
    signs = list(itertools.product([1, -1], repeat=2))
    hessian = [[sum(s * t * score(free + s * a + t * b) for s, t in signs) / 4e-8 for a in steps] for b in steps]
    low, high = intervals(net, data)
    np.testing.assert_allclose((high - low).ravel()[1:] / 3.92, np.diag(np.linalg.inv(-np.array(hessian))) ** 0.5, 0.01)


def test_thin_data_gets_the_same_intervals(monkeypatch):
    data = post_net().simulate(500, missing=0.3)
    net = fit(data).net
    dense = intervals(net, data)
    monkeypatch.setattr(outcomes, "SPARSE_BELOW", 2)
    np.testing.assert_allclose(intervals(net, data), dense)


def test_prediction_is_bayes_rule_with_exercises_matched_by_name():
    net = Net(["a", "b", "c"], [0.25, 0.75], [[0.5, 0.2, 0.1], [0.9, 0.6, 0.7]])
    new = Outcomes.from_frame(pd.DataFrame({"other": [1], "b": [0], "a": [1]}))
    mastered = 0.75 * 0.9 * 0.4 / (0.75 * 0.9 * 0.4 + 0.25 * 0.5 * 0.8)
    (row,) = net.predict(new).itertuples()
    assert (row.p_mastered, row.p_well_c) == pytest.approx((mastered, 0.7 * mastered + 0.1 * (1 - mastered)))
    assert net.unknown(new) == ["other"]


def test_well_means_over_the_threshold():
    correct = np.r_[np.arange(20) < 17, np.arange(20) < 18, False]
    log = Log(
        pd.DataFrame({"learner": ["x"]}), list("abcd"), np.zeros(41, int), np.arange(41) // 20, correct, np.arange(41)
    )
    assert log.outcomes().cells.toarray().tolist() == [[POOR, WELL, POOR, MISSING]]
    with pytest.raises(UserError, match="threshold"):
        log.outcomes(85)


def counted(right, tried):
    """Outcomes from learners × exercises of right answers, out of `tried` each."""
    learner, exercise, number = np.nonzero(np.broadcast_to(tried, right.shape)[..., None] > np.arange(np.max(tried)))
    who, names = pd.DataFrame({"learner": range(len(right))}), list("abcde")[: right.shape[1]]
    return Log(who, names, learner, exercise, number < right[learner, exercise], np.arange(len(learner))).outcomes()


@pytest.mark.parametrize("correlation", [0.1, 0.3])
def test_a_log_gives_back_its_rates_and_its_correlation(correlation):
    random, size = np.random.default_rng(0), 1 / correlation - 1
    rate = np.where(random.random((3000, 1)) < 0.6, 0.85, 0.35) * np.ones(5)
    tried = random.integers(0, 12, rate.shape)
    net = fit(counted(random.binomial(tried, random.beta(rate * size, (1 - rate) * size)), tried), restarts=2).net
    assert (net.correlation, net.prior) == pytest.approx((correlation, 0.6), abs=0.03)
    np.testing.assert_allclose(net.well.T, [[0.35, 0.85]] * 5, atol=0.03)


def test_evidence_grows_with_the_answers_and_levels_off():
    net = Net(["a"], [0.5, 0.5], [[0.4], [0.8]], correlation=0.2)
    tried = np.array([[1], [2], [6], [1000]])
    mastered = net.mastery(counted(tried, tried)).p_mastered
    np.testing.assert_allclose(np.log2(mastered / (1 - mastered)), [1, 2 / 1.2, 3, 1000 / 200.8])


def test_a_log_of_single_answers_fits_like_its_table():
    table = post_net().simulate(500, missing=0.3)
    log = counted(table.cells == WELL, 1 * (table.cells != MISSING))
    assert fit(log).log_likelihood == pytest.approx(fit(table).log_likelihood)
    np.testing.assert_allclose(fit(log).limits, fit(table).limits, atol=1e-3)


def test_a_new_learners_slip_on_a_rare_exercise_does_not_rule_out_mastery():
    data = Net.from_pairs(0.5, [[0.2, 0.9]] * 8 + [[0.3, 1]]).simulate(400)
    data.cells[12:, 8] = MISSING
    net = fit(data).net
    assert net.well[1, 8] > 1 - 1e-6
    new = Outcomes.from_frame(pd.DataFrame([[1] * 8 + [0]], columns=[f"Exercise {n}" for n in range(1, 10)]))
    (row,) = net.predict(new).itertuples()
    assert row.p_mastered > 0.99 and (row.tried, row.did_well) == (9, 8) and not net.unknown(new)
