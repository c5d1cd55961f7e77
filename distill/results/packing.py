"""Outputs as the arrays of an .npz file.

With many classes, an example keeps the log-probabilities of its likeliest classes and of its label. The other
classes share the rest equally. That leaves every built-in metric as it was.
"""

from collections.abc import Mapping

import numpy as np

from distill.results.records import Condition, Outputs
from distill.tasks.metrics import log_probabilities

MOST_CLASSES = 32  # Up to this many, every logit is kept.
KEPT_CLASSES = 10


def pack(split: str, outputs: Outputs) -> dict[str, np.ndarray]:
    labels = np.asarray(outputs.labels)
    arrays = {"rows": np.asarray(outputs.rows), "labels": labels}
    for learner, given in outputs.logits.items():
        logits = np.asarray(given, np.float32)
        if labels.ndim == 1 and logits.shape[1] > MOST_CLASSES:
            likeliest = np.argpartition(-logits, KEPT_CLASSES - 1, axis=1)[:, :KEPT_CLASSES]
            # The first column is the prediction itself, which settles ties as `argmax` did.
            kept = np.column_stack([logits.argmax(1), likeliest, labels])
            arrays[f"classes/{learner}"] = kept.astype(np.min_scalar_type(logits.shape[1]))
            logits = np.take_along_axis(log_probabilities(logits), kept, 1).astype(np.float32)
        arrays[f"logits/{learner}"] = logits
    return {f"{split}/{name}": array for name, array in arrays.items()}


def unpack(split: str, arrays: Mapping[str, np.ndarray], condition: Condition) -> Outputs:
    logits = {}
    for name in arrays:
        if name.startswith(f"{split}/logits/"):
            kept = arrays.get(name.replace("/logits/", "/classes/"))
            whole = arrays[name] if kept is None else _spread(arrays[name], kept, len(condition.classes))
            logits[name.rpartition("/")[2]] = whole
    return Outputs(arrays[f"{split}/rows"], arrays[f"{split}/labels"], logits)


def _spread(values: np.ndarray, kept: np.ndarray, classes: int) -> np.ndarray:
    logits = np.full((len(kept), classes), -np.inf, np.float32)
    np.put_along_axis(logits, kept, values, 1)
    others = np.ones(logits.shape, bool)
    np.put_along_axis(others, kept, False, 1)
    rest = np.maximum(1 - np.exp(logits, dtype=float).sum(1), 1e-30) / others.sum(1)
    np.copyto(logits, np.minimum(np.log(rest), values[:, :-1].min(1))[:, None], where=others)
    # Rounding must not let another class draw level with the prediction.
    np.put_along_axis(logits, kept[:, :1], np.nextafter(values[:, :1], np.float32(1)), 1)
    return logits
