"""The error rates in docs/statistics.md. `python -m tests.analysis.simulations` prints them."""

from itertools import combinations
from math import sqrt

import numpy as np

from distill.analysis.statistics import ALPHA, Estimate, shared_example_variance
from distill.plan.settings import AUTO_SEEDS
from distill.tasks.metrics import METRICS

EXAMPLES = 500
MARGIN = 0.005


def estimate(values, error=0.0, sequential=False):
    return Estimate(len(values), values.mean(), values.std(ddof=1), error, sequential)


def differs(one, alpha=ALPHA):
    return abs(one.mean) > one.margin(alpha)


def equal_methods(generator, task, seeds):
    """Labels, and the outputs of two equally good methods. Each has its own errors, which most seeds repeat."""
    if task == "regression":
        labels = signal = generator.normal(size=(EXAMPLES, 1))
    elif task == "multilabel":
        labels = (generator.random((EXAMPLES, 4)) < [0.5, 0.3, 0.1, 0.1]) * 1.0
        signal = 3 * labels - 1.5
    else:
        labels = generator.choice(4, EXAMPLES, p=[0.5, 0.3, 0.1, 0.1])
        signal = 2 * np.eye(4)[labels]
    noise = generator.normal(size=(2, 1, *signal.shape)) + 0.4 * generator.normal(size=(2, seeds, *signal.shape))
    return labels, signal + noise


def contrast(metric, labels, outputs):
    """Each seed's difference, and each part of the test set's influence on it."""
    rows = np.arange(len(labels))
    values, examples = [], []
    for ours, theirs in zip(*outputs, strict=True):
        (keys, plus), (_, minus) = (metric.influence(one, labels, rows) for one in (ours, theirs))
        values.append(metric(ours, labels) - metric(theirs, labels))
        examples.append((keys, plus - minus))
    return np.array(values), examples


def false_by_metric(task, metric, studies, seeds=5):
    """The shares of false verdicts: by the seeds' interval, and by the one that also covers the examples."""
    generator, false = np.random.default_rng(0), []
    for _ in range(studies):
        values, examples = contrast(metric, *equal_methods(generator, task, seeds))
        false.append([differs(estimate(values, error)) for error in (0, sqrt(shared_example_variance(examples)))])
    return np.mean(false, axis=0)


def false_when_stopping(looks, sequential_from, studies, example_error=0.0, gain=0.0):
    """The share of studies with a verdict at any look, in units of the seeds' standard deviation."""
    generator, verdicts = np.random.default_rng(0), 0
    for _ in range(studies):
        values = generator.normal(gain + generator.normal(0, example_error), 1, looks[-1])
        tests = (estimate(values[:n], example_error, look >= sequential_from) for look, n in enumerate(looks))
        verdicts += any(map(differs, tests))
    return verdicts / studies


def false_among_many(studies, seeds=5):
    """The share of studies of four equal conditions in which any of the six comparisons gets a verdict."""
    draws = np.random.default_rng(0).normal(size=(studies, 4, seeds))
    # Holm's correction gives a first verdict only at alpha over the number of comparisons.
    return np.mean([any(differs(estimate(a - b), ALPHA / 6) for a, b in combinations(own, 2)) for own in draws])


def false_equivalence(studies, seeds=10):
    """The true difference is the margin itself."""
    draws = np.random.default_rng(0).normal(MARGIN, MARGIN / 3, (studies, seeds))
    return np.mean([abs(one.mean) + one.margin() < MARGIN for one in map(estimate, draws)])


def decided_with_seeds_needed(gain, studies):
    """The share of studies that get a verdict with as many seeds as the report asks for."""
    seeds = Estimate(3, gain, 1.0).seeds_needed(gain, ALPHA)
    draws = np.random.default_rng(0).normal(gain, 1, (studies, seeds))
    return np.mean([differs(estimate(values, sequential=True)) for values in draws])


if __name__ == "__main__":
    for looks in range(3, 11), range(3, 31), (10, 20):
        rates = [false_when_stopping(looks, start, 20000) for start in (len(looks), 1)]
        print(looks, "t test; t test, then sequential:", rates)
    print("auto:", [false_when_stopping(AUTO_SEEDS, 0, 20000, error) for error in (0, 0.3, 1, 3)])
    print("any of six:", false_among_many(10000))
    print("false equivalence:", false_equivalence(20000))
    print("decided with the seeds needed:", [decided_with_seeds_needed(gain, 5000) for gain in (0.5, 1, 2)])
    for task, metrics in METRICS.items():
        for metric in (one for one in metrics if one.selects):
            print(task, metric.name, false_by_metric(task, metric, 1000), flush=True)
