"""A metric is a function of stored outputs and labels. The built-in ones equal scikit-learn's, without its overhead."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distill.errors import UserError

CALIBRATION_BINS = 15
JACKKNIFE_GROUPS = 64
JACKKNIFE_SEED = 2**40 + 64  # A common seed may have drawn the data or the split, and the groups would follow it.
Arrays = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Metric:
    """`per_example` turns outputs and labels into arrays with a row per example, and `total` makes those a score."""

    name: str
    title: str
    per_example: Callable[[np.ndarray, np.ndarray], Arrays]
    total: Callable[..., Any] = np.mean
    higher_is_better: bool = True
    scale: int = 100  # It is shown in percent, or with 1 in its own unit.
    needs_logits: bool = False  # The predicted class is not enough.
    selects: bool = True  # Those that cannot choose an epoch take another model's predictions as labels.

    def __call__(self, outputs: Any, labels: Any) -> float:
        return float(self.total(*self.per_example(np.asarray(outputs), np.asarray(labels))))

    def influence(self, outputs: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Keys for the parts of a test set, and how far each part moves the score.

        For a mean, the parts are the examples. Any other metric is recomputed without each of a few random
        groups of them (a jackknife). An example is in the same group for every model.
        """
        arrays = self.per_example(outputs, labels)
        if self.total is np.mean:
            return rows, (arrays[0] - arrays[0].mean()) / len(rows)
        groups = (np.random.default_rng(JACKKNIFE_SEED).random(rows.max() + 1)[rows] * JACKKNIFE_GROUPS).astype(int)
        shares = np.bincount(groups, minlength=JACKKNIFE_GROUPS) / len(rows)
        score, moves = self.total(*arrays), np.zeros(JACKKNIFE_GROUPS)
        for group in np.flatnonzero((shares > 0) & (shares < 1)):
            kept = groups != group
            moves[group] = (score - self.total(*(array[kept] for array in arrays))) * (1 - shares[group])
        return np.arange(JACKKNIFE_GROUPS), moves - shares * moves.sum()


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(float) - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def _right(logits: np.ndarray, labels: np.ndarray) -> Arrays:
    return (logits.argmax(1) == labels,)


def _wrong(logits: np.ndarray, labels: np.ndarray) -> Arrays:
    return (logits.argmax(1) != labels,)


def _classes(logits: np.ndarray, labels: np.ndarray) -> Arrays:
    return logits.argmax(1), labels


def _macro_f1(predicted: np.ndarray, labels: np.ndarray) -> np.floating:
    """The mean is over the classes that occur or are predicted."""
    counts = np.bincount(np.concatenate([predicted, labels]))
    hits = np.bincount(labels, predicted == labels, len(counts))
    return np.mean(2 * hits[counts > 0] / counts[counts > 0])


def _mean_recall(predicted: np.ndarray, labels: np.ndarray) -> np.floating:
    counts, hits = np.bincount(labels), np.bincount(labels, predicted == labels)
    return np.mean(hits[counts > 0] / counts[counts > 0])


def _log_loss(logits: np.ndarray, labels: np.ndarray) -> Arrays:
    return (-log_probabilities(logits)[np.arange(len(labels)), labels],)


def _overconfidence(logits: np.ndarray, labels: np.ndarray) -> Arrays:
    confidence = np.nan_to_num(np.exp(log_probabilities(logits).max(1)))
    bins = np.maximum(np.ceil(confidence * CALIBRATION_BINS).astype(int), 1)
    return bins, confidence - (logits.argmax(1) == labels)


def _calibration_error(bins: np.ndarray, gaps: np.ndarray) -> float:
    return np.abs(np.bincount(bins, gaps)).sum() / len(bins)


def _tag_counts(logits: np.ndarray, labels: np.ndarray) -> Arrays:
    """For each example and class, the numerator and the denominator of F1."""
    predicted, present = logits > 0, labels > 0.5
    return (predicted & present) * np.int8(2), predicted.astype(np.int8) + present


def _micro_f1(hits: np.ndarray, counts: np.ndarray) -> float:
    return hits.sum() / max(counts.sum(), 1)


def _tag_macro_f1(hits: np.ndarray, counts: np.ndarray) -> float:
    return np.mean(hits.sum(0) / np.maximum(counts.sum(0), 1))


def _tag_log_loss(logits: np.ndarray, labels: np.ndarray) -> Arrays:
    return (np.logaddexp(0, np.where(labels > 0.5, -logits, logits), dtype=float).mean(1),)


def _numbers(outputs: np.ndarray, labels: np.ndarray) -> Arrays:
    return outputs.astype(float).ravel(), labels.astype(float).ravel()


def _rmse(outputs: np.ndarray, labels: np.ndarray) -> float:
    return np.sqrt(np.mean((outputs - labels) ** 2))


def _pearson(outputs: np.ndarray, labels: np.ndarray) -> float:
    """A constant prediction scores 0."""
    return 0.0 if np.ptp(outputs) == 0 or np.ptp(labels) == 0 else np.corrcoef(outputs, labels)[0, 1]


def _spearman(outputs: np.ndarray, labels: np.ndarray) -> float:
    from scipy.stats import rankdata

    return _pearson(rankdata(outputs), rankdata(labels))


_ERROR: dict[str, Any] = {"higher_is_better": False, "needs_logits": True}
METRICS = {
    "classification": [
        Metric("accuracy", "accuracy", _right),
        Metric("macro_f1", "macro-F1", _classes, _macro_f1),
        Metric("balanced_accuracy", "balanced accuracy", _classes, _mean_recall),
        Metric("log_loss", "log loss", _log_loss, scale=1, **_ERROR),
        Metric("ece", "calibration error", _overconfidence, _calibration_error, **_ERROR),
        Metric("agreement", "agreement with the teacher", _right, selects=False),
        Metric("churn", "churn between seeds", _wrong, higher_is_better=False, selects=False),
    ],
    "multilabel": [
        Metric("micro_f1", "micro-F1", _tag_counts, _micro_f1),
        Metric("macro_f1", "macro-F1", _tag_counts, _tag_macro_f1),
        Metric("log_loss", "log loss", _tag_log_loss, scale=1, **_ERROR),
    ],
    "regression": [
        Metric("rmse", "RMSE", _numbers, _rmse, scale=1, **_ERROR),
        Metric("pearson", "Pearson correlation", _numbers, _pearson),
        Metric("spearman", "Spearman correlation", _numbers, _spearman),
    ],
}


def default_metrics(task: str) -> list[str]:
    """The names of those that need only labels. The first is the main one."""
    return [metric.name for metric in METRICS[task] if metric.selects]


def is_built_in(name: str) -> bool:
    return "." not in name


def metric_name(metric: str | Callable[..., float]) -> str:
    """The name under which a study records a metric. A function must be one that its name can import."""
    if isinstance(metric, str):
        return metric
    name = f"{getattr(metric, '__module__', '')}.{getattr(metric, '__qualname__', '<object>')}"
    if "<" in name:
        raise UserError(f"A metric must be a function defined at the top level of a module, unlike {metric!r}.")
    return name


def find_metric(name: str, task: str) -> Metric:
    """A built-in metric, or the function `f(outputs, labels)` that a dotted name imports.

    Higher is better, unless the function has the attribute `higher_is_better = False`.
    """
    known = {metric.name: metric for metric in METRICS[task]}
    if name in known:
        return known[name]
    if is_built_in(name):
        raise UserError(
            f"There is no metric {name!r} for {task}. Choose from {', '.join(known)}, "
            "or name a function f(outputs, labels), as in my_module.my_metric."
        )
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"The metric {name} cannot be imported: {error}") from error

    def total(outputs: np.ndarray, labels: np.ndarray) -> float:
        try:
            return float(function(outputs, labels))
        except Exception as error:
            raise UserError(f"The metric {name}(outputs, labels) gave no number: {error!r}") from error

    return own_metric(name, getattr(function, "higher_is_better", True), total)


def own_metric(name: str, higher_is_better: bool, total: Callable[..., float]) -> Metric:
    return Metric(name, name, lambda outputs, labels: (outputs, labels), total, higher_is_better, 1, needs_logits=True)
