import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics

from distill.errors import UserError
from distill.tasks.metrics import default_metrics, find_metric, metric_name


def scores(task, outputs, labels):
    return [find_metric(name, task)(outputs, labels) for name in default_metrics(task)]


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@given(st.integers(0, 1000))
def test_every_metric_equals_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    logits, labels = generator.normal(size=(20, 8)), generator.integers(7, size=20)
    predicted, tags = logits.argmax(1), (generator.random((20, 8)) < 0.2) * 1.0
    assert scores("classification", logits, labels)[:4] == pytest.approx(
        [
            metrics.accuracy_score(labels, predicted),
            metrics.f1_score(labels, predicted, average="macro"),
            metrics.balanced_accuracy_score(labels, predicted),
            metrics.log_loss(labels, special.softmax(logits, 1), labels=range(8)),
        ]
    )
    f1 = [metrics.f1_score(tags, logits > 0, average=kind, zero_division=0) for kind in ("micro", "macro")]
    log_loss = metrics.log_loss(tags.ravel(), special.expit(logits).ravel())
    assert scores("multilabel", logits, tags) == pytest.approx([*f1, log_loss])
    x, y = logits[:, 0], labels * 1.0
    expected = [metrics.root_mean_squared_error(y, x), stats.pearsonr(x, y)[0], stats.spearmanr(x, y)[0]]
    assert scores("regression", x[:, None], y[:, None]) == pytest.approx(expected)


def test_calibration_error_weighs_each_bins_gap():
    probabilities = np.array([[0.9, 0.1]] * 4 + [[0.45, 0.55]])
    ece = find_metric("ece", "classification")(np.log(probabilities), np.array([0, 0, 1, 1, 1]))
    assert ece == pytest.approx(0.8 * 0.4 + 0.2 * 0.45)


def test_the_jackknife_gives_the_bootstraps_variance():
    generator, metric = np.random.default_rng(0), find_metric("macro_f1", "classification")
    labels = generator.choice(4, 2000, p=[0.7, 0.2, 0.05, 0.05])
    logits = generator.normal(size=(2000, 4)) + 2 * np.eye(4)[labels]
    draws = [metric(logits[rows], labels[rows]) for rows in generator.integers(2000, size=(1000, 2000))]
    _, moves = metric.influence(logits, labels, np.arange(2000))
    assert np.linalg.norm(moves) == pytest.approx(np.std(draws), rel=0.2)


def test_mistakes_name_their_cause():
    for name, cause in {"f1": "Choose from rmse", "accuracy": "for regression", "no.such": "imported"}.items():
        with pytest.raises(UserError, match=cause):
            find_metric(name, "regression")
    with pytest.raises(UserError, match="gave no number"):
        find_metric("numpy.add", "regression")(np.zeros((2, 1)), np.zeros((2, 1)))
    with pytest.raises(UserError, match="top level"):
        metric_name(lambda outputs, labels: 0)
