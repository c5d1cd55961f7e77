"""A distillation study as outcomes: its students are the learners, and its classes the exercises."""

import numpy as np
import pandas as pd

from distill.errors import UserError
from distill.mastery.outcomes import THRESHOLD, Outcomes, did_well
from distill.results.records import Condition
from distill.results.study import Study

WHO = ["learner", "dataset", "experiment", "condition", "seed", "peer", "test_accuracy"]


def study_outcomes(study: Study, threshold: float = THRESHOLD) -> list[Outcomes]:
    """One table for each data set, since students tested on different data are never pooled."""
    by_data: dict[tuple[str, str], dict[str, Condition]] = {}
    for condition in (one for one in study.conditions() if one.task == "classification"):
        by_data.setdefault((condition.dataset, condition.data_digest), {})[condition.folder] = condition
    tables = [_outcomes(study, list(conditions.values()), threshold) for conditions in by_data.values()]
    if finished := [table for table in tables if len(table.learners)]:
        return finished
    raise UserError(f"{study.folder} has no finished students that predict one class for each example.")


def _outcomes(study: Study, conditions: list[Condition], threshold: float) -> Outcomes:
    classes = conditions[0].classes
    who: list[tuple] = []
    rows, seen, failed, repeated = [], set(), 0, 0
    for condition in conditions:
        for student in (result for result in study.results(condition) if result.role == "student"):
            network = condition.identity, student.seed, student.peer
            if student.error or network in seen:
                failed, repeated = failed + bool(student.error), repeated + (not student.error)
                continue
            seen.add(network)
            test = study.outputs(condition, student.seed)
            assert test, "A study gives results only for seeds whose files are whole."
            right = np.bincount(test.labels, test.logits[student.learner].argmax(1) == test.labels, len(classes))
            rows.append(did_well(right, np.bincount(test.labels, minlength=len(classes)), threshold))
            place = condition.dataset, condition.experiment, condition.name
            who.append((len(who) + 1, *place, student.seed, student.peer, student.test_accuracy))
    notes = [
        f"The learners are the students trained on {conditions[0].dataset}, and the exercises its classes: "
        f"a student did well on a class with over {100 * threshold:g} % of its test examples right.",
        "Students with the same seed share a split and starting weights, so the intervals are on the narrow side.",
    ]
    if failed:
        notes.append(f"Students that failed to train are left out: {failed}.")
    if repeated:
        notes.append(f"Students that several conditions share count once, under the first: {repeated} repeats.")
    cells = np.array(rows, np.int8).reshape(len(rows), len(classes))
    return Outcomes(pd.DataFrame(who, columns=WHO), list(classes), cells, threshold, notes=notes)
