"""Models of the next answer: a baseline's features, with or without those from the net and from tracing."""

from collections.abc import Iterator, Sequence

import numpy as np

from distill.mastery.features import History
from distill.mastery.fit import fit
from distill.mastery.logistic import fit_logistic
from distill.mastery.outcomes import row_slices
from distill.mastery.tracing import fit_tracer

BASELINES = EXERCISE_RECORD, OVERALL_RECORD, RECENT_RECORD, NO_RECORD = (
    "exercise record",
    "overall record",
    "recent record",
    "no record",
)
# What may be added to a baseline: `mastery` is the net's feature, and `both` is that with tracing's.
ADDITIONS = {"mastery": ["net"], "tracing": ["tracing"], "both": ["net", "tracing"]}
TREE_ROWS = 400_000  # Boosted trees learn from a sample of this many answers, at most.
TREE_BINS = 127


def predict_held_out(
    history: History,
    held_out: np.ndarray,
    baselines: Sequence[str],
    threshold: float | None,
    classes: int,
    seed: int,
) -> Iterator[tuple[tuple[str, str | None], np.ndarray]]:
    """Each baseline and addition, with its log odds for the `held_out` answers when it is fitted on the others."""
    log, training = history.log, history.log.take(~held_out)
    net = fit(training.outcomes(threshold), classes, seed=seed).net.cautious()
    added = {"net": history.fading(history.mastery(net)), "tracing": history.tracing(fit_tracer(training, seed=seed))}
    for baseline in baselines:
        known = [history.ones[:, None]]
        if baseline != NO_RECORD:
            known.append(history.record(history.on_exercise))
        if baseline == OVERALL_RECORD:
            known.append(history.fading(history.record(history.overall)))
        if baseline == RECENT_RECORD:
            known += [history.record(history.overall), *(column[:, None] for column in history.recent(~held_out))]
        for addition in (None, *ADDITIONS):
            parts = known + [added[source] for source in ADDITIONS[addition]] if addition else known
            if baseline == RECENT_RECORD:
                yield (baseline, addition), _boosted_trees(history, parts, held_out, seed)
            else:
                model = fit_logistic(training.exercise, _rows(parts, ~held_out), training.correct, len(log.exercises))
                yield (baseline, addition), model.logits(log.exercise[held_out], _rows(parts, held_out))


def _rows(parts: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.hstack([part[rows] for part in parts], dtype=np.float32)


def _boosted_trees(history: History, parts: list[np.ndarray], held_out: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingClassifier

    log, wanted = history.log, np.flatnonzero(held_out)
    rows = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(~held_out))[:TREE_ROWS])
    if len(np.unique(log.correct[rows])) < 2:
        return np.full(len(wanted), np.log(len(rows) + 1) * (1 if log.correct[rows[0]] else -1))
    # The commonest exercises are a category each, and the others share the last.
    rank = np.argsort(np.argsort(-np.bincount(log.exercise[rows], minlength=len(log.exercises)), kind="stable"))
    parts = [np.minimum(rank, TREE_BINS - 1)[log.exercise, None], *parts]
    model = HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_iter=50,
        max_leaf_nodes=int(np.clip(len(rows) // 2000, 4, 63)),  # A small log would be overfitted by large trees.
        min_samples_leaf=100,
        max_features=0.3,
        max_bins=TREE_BINS,
        categorical_features=[0],
        early_stopping=False,
        random_state=seed,
    ).fit(_rows(parts, rows), log.correct[rows])
    return np.concatenate([model.decision_function(_rows(parts, wanted[part])) for part in row_slices(len(wanted), 8)])
