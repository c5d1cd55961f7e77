"""A saved model on a data set's held-out rows, run as its user would run it, and timed."""

import statistics
import time
from dataclasses import dataclass

from torch import Tensor

from distill.data.dataset import Dataset
from distill.models.saved import SavedModel
from distill.predict.evaluate import Evaluation

ROWS_AT_ONCE = 4096
SINGLE_ROWS = 31


@dataclass(frozen=True)
class Trial:
    evaluation: Evaluation
    seconds_for_one: float
    rows_per_second: float


def try_out(model: SavedModel, data: Dataset, rows: Tensor) -> Trial:
    texts = data.texts() if data.texts else None

    def timed(part: Tensor) -> tuple[Tensor, float]:
        began = time.perf_counter()
        if texts is None:
            return model.outputs(data.inputs, part), time.perf_counter() - began
        return model.outputs(model.encode([texts[row] for row in part.tolist()])), time.perf_counter() - began

    # These come first, so that loading the kernels is not counted in the bulk.
    one = statistics.median(timed(rows[[at % len(rows)]])[1] for at in range(SINGLE_ROWS))
    evaluation, total = Evaluation(model), 0.0
    for part in rows.split(ROWS_AT_ONCE):
        outputs, seconds = timed(part)
        evaluation.add(outputs, data.in_units(data.labels[part]), part.tolist(), [""] * len(part))
        total += seconds
    return Trial(evaluation, one, len(rows) / total)
