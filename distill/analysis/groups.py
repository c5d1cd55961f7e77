"""A group is the conditions of one experiment on the same data. Only they are paired with each other."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from distill.errors import UserError
from distill.results.records import Condition
from distill.results.runs import RunSet, read_run_sets, stored_metric
from distill.results.settings import differing_keys, setting, swept_keys
from distill.results.study import Study
from distill.tasks.metrics import Metric, default_metrics, find_metric, is_built_in


@dataclass(eq=False)
class Group:
    experiment: str
    dataset: str
    title: str
    slug: str  # It starts the names of the group's files.
    run_sets: list[RunSet]
    metric: Metric  # The one that gets the verdicts.

    @property
    def conditions(self) -> list[Condition]:
        return [runs.condition for runs in self.judged]

    @property
    def judged(self) -> list[RunSet]:
        """A run set per condition: its students, or its teachers if it has none."""
        first: dict[str, RunSet] = {}
        for runs in self.run_sets:
            first.setdefault(runs.condition.name, runs)
        return list(first.values())

    @property
    def students(self) -> list[RunSet]:
        return [runs for runs in self.run_sets if runs.role == "student"]

    def name(self, runs: RunSet) -> str:
        """A condition's name in a sentence, less the settings of the data that the group's title gives."""
        first, *words = runs.condition.name.split(" ")
        name = " ".join([first, *(word for word in words if word not in re.split(r"[ (),]", self.title))])
        return runs.condition.name if any(other.name == name for other in self.conditions) else name

    @property
    def subset(self) -> bool:
        return any(condition.subset for condition in self.conditions)

    @property
    def baseline(self) -> str | None:
        """The last that a condition's config named."""
        return next(filter(None, (condition.baseline for condition in reversed(self.conditions))), None)

    @property
    def metrics(self) -> list[Metric]:
        """All that are reported, the main one first."""
        found = {self.metric.name: self.metric}
        for condition in self.conditions:
            for name in [condition.metric, *(condition.metrics or default_metrics(condition.task))]:
                found.setdefault(name, stored_metric(name, condition))
        return list(found.values())

    @property
    def best_student(self) -> str | None:
        """The path of the model that did best on validation data."""
        last = _latest(self.run_sets)
        alike = [runs for runs in self.students if runs.condition.metric == last.metric]
        saved = [one for runs in alike for one in runs.results if one.model_path and one.validation_score is not None]
        scores = {result.model_path: result.validation_score or 0 for result in saved}
        return (min if last.metric in last.lower_is_better else max)(scores, key=scores.__getitem__, default=None)


def read_groups(study: Study, metric: str | None = None) -> list[Group]:
    """A `metric` replaces the conditions' own, in the groups whose task it serves."""
    found: dict[tuple[str, str, str], list[RunSet]] = {}
    for condition in study.conditions():
        found.setdefault(condition.section, []).extend(read_run_sets(study, condition))
    seen: Counter[object] = Counter()
    groups = []
    for (experiment, dataset, _), run_sets in found.items():
        marks = ["subset"] if any(runs.condition.subset for runs in run_sets) else []
        siblings = [_latest(own) for key, own in found.items() if key[:2] == (experiment, dataset)]
        marks += _data_mark(_latest(run_sets), siblings)
        title = f"{experiment} on {dataset}" + (f" ({', '.join(marks)})" if marks else "")
        slug = "-".join(slugify(part) for part in (experiment, dataset))
        seen[slug] += 1
        slug += f"-{seen[slug]}" if seen[slug] > 1 else ""
        _assign_teachers(run_sets)
        run_sets.sort(key=lambda runs: runs.role == "reference")
        groups.append(Group(experiment, dataset, title, slug, run_sets, _main_metric(_latest(run_sets), metric)))
    if metric and groups and all(group.metric.name != metric for group in groups):
        find_metric(metric, groups[0].conditions[0].task)  # This raises the error that says why.
    return groups


def _latest(run_sets: list[RunSet]) -> Condition:
    """The condition that the user added last."""
    return max(run_sets, key=lambda runs: (runs.role != "reference", runs.condition.order)).condition


def _data_mark(condition: Condition, siblings: list[Condition]) -> list[str]:
    """What sets this condition's data apart from that of the other groups on its data set."""
    if len(siblings) < 2:
        return []
    keys = [key for key in swept_keys(siblings) or differing_keys(siblings) if key.startswith("dataset.")]
    marks = [[f"{key}={setting(one, key)}" for key in keys] for one in siblings]
    place = siblings.index(condition)
    return marks[place] + [f"data {place + 1}"] * (marks.count(marks[place]) > 1)


def _main_metric(condition: Condition, asked: str | None) -> Metric:
    if asked:
        with suppress(UserError):
            return stored_metric(asked, condition) if is_built_in(asked) else find_metric(asked, condition.task)
    return stored_metric(condition.metric, condition)


def _assign_teachers(run_sets: list[RunSet]) -> None:
    """A model with no teacher of its own is measured against the group's first."""
    teachers = {runs.condition.name: runs for runs in run_sets if runs.role == "teacher"}
    for runs in run_sets:
        if runs.role != "teacher":
            runs.teacher = teachers.get(runs.condition.name) or next(iter(teachers.values()), None)


def slugify(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower())[:40].strip("_") or "unnamed"
