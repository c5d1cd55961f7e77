"""Reads a study of format 1 as format 2, without changing its files.

Format 1's hashes included distill's own source, so they never equal a later one. Its conditions are matched
with later ones by what they record: settings, test rows and labels.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from distill.results.records import Condition, Outputs, Result

TestSet = Callable[[Condition, int], Outputs | None]  # A condition's test examples on a seed, if they are known.
STUDENT = ("student", "optimizer", "trainer", "student_examples", "view")


def condition_1(content: dict[str, Any]) -> Condition:
    return Condition(**content, format_version=1)


def results_1(content: list[dict[str, Any]]) -> list[Result]:
    results = [Result(**fields, version="0.1.0", validation_score=fields["validation_accuracy"]) for fields in content]
    for result in results:
        result.scores = {} if result.test_accuracy is None else {"accuracy": result.test_accuracy}
        for lesson, points in groupby(result.curve, key=lambda point: int(point["lesson"])):
            scores = [(one["validation_accuracy"], -one["validation_loss"]) for one in points if "test_loss" not in one]
            result.discarded += [lesson] if lesson and scores and max(scores) == scores[0] else []
    return results


def outputs_1(arrays: Mapping[str, np.ndarray], condition: Condition) -> Outputs:
    classes = np.arange(len(condition.classes))
    marks = {name: (arrays[name][:, None] == classes).astype(np.int8) for name in set(arrays) - {"rows", "labels"}}
    return Outputs(arrays["rows"], arrays["labels"], marks, classes_only=True)


def with_later_hashes(conditions: list[Condition], test_set: TestSet) -> list[Condition]:
    """Give each condition of format 1 the data and student hashes of later conditions that agree with it."""
    old = [one for one in conditions if one.format_version == 1]
    later = [one for one in conditions if one.format_version > 1]
    data: dict[str, str] = {}
    students: dict[str, str] = {}
    for one in old:
        for other in later:
            if one.data_digest not in data and _same_data(one, other, test_set):
                data[one.data_digest] = other.data_digest
            if data.get(one.data_digest) == other.data_digest and _agree(one, other, STUDENT):
                students.setdefault(one.student, other.student)
    return [
        replace(one, data_digest=data[one.data_digest], student=students.get(one.student, one.student))
        if one.data_digest in data
        else one
        for one in conditions
    ]


def continues(old: Condition, new: Condition, test_set: TestSet) -> bool:
    """Whether `new` is a rerun of the format 1 condition `old`. A user's own code may have changed, so it never is."""
    targets = [value for key, value in old.settings.items() if key.endswith("._target_")]
    return (
        old.format_version == 1
        and (old.name.split(" ")[0], old.strategy, old.metric) == (new.name.split(" ")[0], new.strategy, new.metric)
        and {str(target).split(".")[0] for target in targets} in ({"distill"}, {"distill", "torch"})
        and _agree(old, new, ("view", *{key.split(".")[0] for key in old.settings}))
        and _same_data(old, new, test_set)
    )


def _same_data(old: Condition, new: Condition, test_set: TestSet) -> bool:
    if (old.dataset, old.classes, old.task) != (new.dataset, new.classes, new.task):
        return False
    if not _agree(old, new, ("dataset",)):
        return False
    for seed in old.seeds:
        if (ours := test_set(old, seed)) and (theirs := test_set(new, seed)):
            return np.array_equal(ours.rows, theirs.rows) and np.array_equal(ours.labels, theirs.labels)
    return False


def _agree(old: Condition, new: Condition, groups: tuple[str, ...]) -> bool:
    """Whether the settings of these groups that both have are equal. Format 1 had no views, and modules have moved."""
    return all(
        new.settings.get(key, value) == value or (key.endswith("._target_") and str(value).startswith("distill."))
        for key, value in {"view": "none", **old.settings}.items()
        if key.split(".")[0] in groups
    )
