import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from distill.analysis.statistics import p_value, shared_example_variance, widen
from distill.results.runs import mean_and_margin


@given(st.integers(2, 30), st.integers(0, 1000), st.floats(-0.05, 0.05))
def test_interval_and_p_value_equal_scipys(count, seed, null):
    values = np.random.default_rng(seed).normal(0.01, 0.02, count)
    expected = stats.ttest_1samp(values, null)
    mean, margin = mean_and_margin(values)
    assert (mean - margin, mean + margin) == pytest.approx(tuple(expected.confidence_interval()))
    assert p_value(values, null) == pytest.approx(expected.pvalue)


def test_equal_differences_get_the_sign_test():
    assert p_value(np.zeros(10)) == 1
    assert p_value(np.array([0.901 - 0.9, 0.801 - 0.8])) == 0.5  # equal but for rounding
    assert p_value(np.full(10, -0.001)) == pytest.approx(stats.binomtest(10, 10).pvalue)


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
    for _ in range(1500):
        # Each example favours one of two equally good conditions, on every seed.
        favour = generator.choice([-systematic, systematic], pool)
        rows = np.array([generator.permutation(pool)[:300] for _ in range(8)])
        chance = 0.5 + favour[rows] + generator.normal(0, 0.01, (8, 1))
        differences = (generator.random(rows.shape) < chance) * 1.0 - (generator.random(rows.shape) < 1 - chance)
        mean, margin = mean_and_margin(differences.mean(axis=1))
        wide = widen(margin, shared_example_variance(contributions(rows, differences)))
        covered.append([abs(mean) <= margin, abs(mean) <= wide])
    first, second = np.mean(covered, axis=0)
    assert 0.935 < second < 0.975
    assert (first > 0.935) == seeds_alone_cover
