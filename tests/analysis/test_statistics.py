import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from distill.analysis.statistics import PRIOR_PRECISION, Estimate, shared_example_variance
from distill.plan.settings import AUTO_SEEDS
from distill.tasks.metrics import find_metric
from tests.analysis import simulations
from tests.analysis.simulations import estimate


@given(st.integers(2, 30), st.integers(0, 1000), st.floats(-0.05, 0.05))
def test_interval_and_p_value_equal_scipys(count, seed, null):
    values = np.random.default_rng(seed).normal(0.01, 0.02, count)
    expected, ours = stats.ttest_1samp(values, null), estimate(values)
    assert (ours.mean - ours.margin(), ours.mean + ours.margin()) == pytest.approx(
        tuple(expected.confidence_interval())
    )
    assert ours.p_value(null) == pytest.approx(expected.pvalue)


@given(st.integers(2, 30), st.integers(0, 1000))
def test_the_sequential_p_value_is_one_over_the_martingale(count, seed):
    values = np.random.default_rng(seed).normal(1, 1, count)
    total = (count + PRIOR_PRECISION) * (values**2).sum()
    martingale = np.sqrt(PRIOR_PRECISION / (count + PRIOR_PRECISION)) * (total / (total - values.sum() ** 2)) ** (
        count / 2
    )
    assert estimate(values, sequential=True).p_value() == pytest.approx(min(1, 1 / martingale))


def test_equal_differences_get_the_sign_test():
    assert Estimate(10, 0.0, 0.0).p_value() == 1
    assert Estimate(10, -0.001, 0.0).p_value() == pytest.approx(stats.binomtest(10, 10).pvalue)


def test_stopping_at_the_first_verdict_is_safe_only_with_the_sequential_test():
    looks = range(3, 11)
    assert simulations.false_when_stopping(looks, len(looks), 400) > 0.12
    assert simulations.false_when_stopping(looks, 1, 1000) < 0.07
    for example_error in 0, 2:
        assert simulations.false_when_stopping(AUTO_SEEDS, 0, 1000, example_error) < 0.04
    assert simulations.false_when_stopping(AUTO_SEEDS, 0, 200, gain=1) > 0.95


def test_equivalence_is_rarely_false_and_the_seeds_needed_suffice():
    assert 0.015 < simulations.false_equivalence(3000) < 0.035
    assert 0.7 < simulations.decided_with_seeds_needed(1, 500) < 0.9


@pytest.mark.parametrize(("task", "name"), [("classification", "log_loss"), ("classification", "macro_f1")])
def test_only_the_interval_over_examples_keeps_false_verdicts_rare(task, name):
    seeds_alone, both = simulations.false_by_metric(task, find_metric(name, task), 50, seeds=3)
    assert both < 0.09 < 0.15 < seeds_alone


def contributions(rows, differences):
    return [(own, (values - values.mean()) / len(values)) for own, values in zip(rows, differences, strict=True)]


def test_the_closed_form_is_what_resampling_examples_gives():
    generator = np.random.default_rng(0)
    rows = [generator.permutation(600)[:400] for _ in range(3)]
    effect = generator.normal(size=600)
    differences = [effect[own] + generator.normal(size=400) for own in rows]
    counts = generator.multinomial(600, np.full(600, 1 / 600), size=8000)
    means = [counts[:, own] @ x / counts[:, own].sum(axis=1) for own, x in zip(rows, differences, strict=True)]
    between_seeds = np.cov(means)[np.triu_indices(3, 1)].mean()
    shifted = [own + 1_400_000 for own in rows]
    assert shared_example_variance(contributions(shifted, differences)) == pytest.approx(between_seeds, rel=0.06)


def test_seeds_with_test_sets_of_their_own_add_nothing():
    differences = np.random.default_rng(0).normal(size=(4, 50))
    assert shared_example_variance(contributions(np.arange(200).reshape(4, 50), differences)) == 0


@pytest.mark.parametrize(
    ("pool", "systematic", "seeds_alone_cover"),
    [(300, 0.3, False), (900, 0.3, False), (300, 0.0, True)],
    ids=["one test set", "overlapping test sets", "no example favours a condition"],
)
def test_the_second_interval_covers_95_percent(pool, systematic, seeds_alone_cover):
    generator, covered = np.random.default_rng(1), []
    for _ in range(600):
        # Each example favours one of two equally good conditions, on every seed.
        favour = generator.choice([-systematic, systematic], pool)
        rows = np.array([generator.permutation(pool)[:300] for _ in range(8)])
        chance = 0.5 + favour[rows] + generator.normal(0, 0.01, (8, 1))
        differences = (generator.random(rows.shape) < chance) * 1.0 - (generator.random(rows.shape) < 1 - chance)
        error = np.sqrt(shared_example_variance(contributions(rows, differences)))
        one = estimate(differences.mean(axis=1), error)
        covered.append([abs(one.mean) <= one.seed_margin(), abs(one.mean) <= one.margin()])
    first, second = np.mean(covered, axis=0)
    assert 0.93 < second < 0.985
    assert (first > 0.92) == seeds_alone_cover
