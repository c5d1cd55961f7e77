"""Which conditions are compared with which, and the verdicts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from distill.analysis.contrasts import Contrast, correct, measure
from distill.analysis.groups import Group
from distill.errors import UserError
from distill.results.records import Condition
from distill.results.runs import RunSet
from distill.results.study import RERUN

# These are the strategies that a strategy is compared with. Any other gets the two controls, and peers also get
# self-training, which uses the same unlabelled examples.
CONTROLS = ["direct", "direct_longer"]
BASELINES = {
    "direct": [],
    "direct_longer": ["direct"],
    "self_training": CONTROLS,
    "active": [*CONTROLS, "self_training", "passive"],
}
PLAIN_NAMES = ("direct", "labels")

COLUMNS = ["experiment", "dataset", "condition", "baseline", "difference", "ci_low", "ci_high", "p_holm", "verdict"]


@dataclass
class Comparison:
    group: Group
    runs: RunSet
    other: RunSet  # The baseline.
    contrast: Contrast

    @property
    def condition(self) -> str:
        return self.runs.condition.name

    @property
    def baseline(self) -> str:
        return self.other.condition.name

    @property
    def gain(self) -> float:
        """The difference, with the sign that makes an improvement positive."""
        return self.contrast.mean if self.group.metric.higher_is_better else -self.contrast.mean

    @property
    def verdict(self) -> str:
        """Empty where nothing could be tested; the contrast's note says why."""
        words = ("better", "worse") if self.group.metric.higher_is_better else ("worse", "better")
        return self.contrast.verdict(*words, "no difference detected") if self.contrast.tested else ""


def compare(groups: list[Group], baseline: str | None = None) -> list[Comparison]:
    """Compare with the `baseline` condition in the groups that have it, and as the config says in the others."""
    if baseline is not None and not any(_called(baseline, group) for group in groups):
        raise UserError(_no_such(baseline, groups))
    return _tested(
        (group, *pair)
        for group in groups
        for pair in _pairs(group, _called(baseline, group) or _called(group.baseline, group))
    )


def compare_with_references(groups: list[Group]) -> list[Comparison]:
    return _tested(
        (group, runs, other)
        for group in groups
        for runs in group.students
        for other in group.run_sets
        if other.role == "reference"
    )


def _tested(pairs: Iterable[tuple[Group, RunSet, RunSet]]) -> list[Comparison]:
    comparisons = []
    for group, runs, other in pairs:
        # Agreement is measured with the same teacher on both sides.
        baseline = replace(other, teacher=runs.teacher) if group.metric.name == "agreement" else other
        comparisons.append(Comparison(group, runs, other, measure([(1, runs), (-1, baseline)], group.metric)))
    correct(((one.group.experiment, one.group.dataset), one.contrast) for one in comparisons)
    return comparisons


def unmatched(groups: list[Group], comparisons: list[Comparison]) -> list[str]:
    """Sentences on the baselines and controls that are not there."""
    sentences = [
        f"{_no_such(name, [group])} The default baselines are used."
        for group in groups
        for name in [group.baseline, *_added(group)]
        if name and not _called(name, group)
    ]
    for group in groups:
        students = [runs.condition for runs in group.students]
        controls = [condition for condition in students if condition.strategy in CONTROLS]
        judged = {one.condition for one in comparisons if one.group is group}
        for condition in students if controls else ():
            if condition.name not in judged and all(control.student != condition.student for control in controls):
                keys = _differing(condition, controls[0])
                sentences.append(
                    f"{condition.name} has no control with the same student: {controls[0].name} differs in "
                    f"{', '.join(keys) or 'its code'}. Train one, or choose a baseline."
                )
    return sentences


def _added(group: Group) -> list[str]:
    return list(dict.fromkeys(name for condition in group.conditions for name in condition.baselines))


def _no_such(baseline: str | None, groups: list[Group]) -> str:
    names = dict.fromkeys(runs.condition.name for group in groups for runs in group.run_sets)
    return f"The study has no condition {baseline!r}. It has: {', '.join(map(repr, names)) or 'none'}."


def _called(name: str | None, group: Group) -> list[RunSet]:
    """The condition of this name and its reruns with edited code. `kd` also finds a single `passive loss=kd`."""
    names = {runs: runs.condition.name.partition(RERUN)[0] for runs in group.judged}
    exact = [runs for runs, first in names.items() if name in (first, runs.condition.name)]
    by_value = [runs for runs, first in names.items() if any(word.endswith(f"={name}") for word in first.split())]
    return exact or (by_value if len({names[runs] for runs in by_value}) == 1 else [])


def _pairs(group: Group, chosen: list[RunSet]) -> list[tuple[RunSet, RunSet]]:
    students = group.students
    if chosen:
        others = group.judged if chosen[0].role == "teacher" else students
        others = [runs for runs in others if runs not in chosen and chosen[0].role in (runs.role, "reference")]
        pairs = [(runs, _nearest(runs, chosen)) for runs in others]
    else:
        pairs = _default_pairs(students)
    for added in filter(None, (_called(name, group) for name in _added(group))):
        more = [(runs, _nearest(runs, added)) for runs in students if runs not in added]
        pairs += [pair for pair in more if pair not in pairs and pair[::-1] not in pairs]
    return sorted(pairs, key=lambda pair: pair[0].condition.order)


def _default_pairs(students: list[RunSet]) -> list[tuple[RunSet, RunSet]]:
    preferred = sorted(students, key=lambda runs: runs.condition.name.partition(RERUN)[0] not in PLAIN_NAMES)
    baselines = {runs: _default_baselines(runs, preferred) for runs in students}
    # Conditions left without one, such as further `direct` ones, are compared with the first that is like them.
    left = [runs for runs in preferred if not baselines[runs]]
    for place, runs in enumerate(left):
        same_student = [other for other in left[:place] if other.condition.student == runs.condition.student]
        same_strategy = [other for other in left[:place] if other.condition.strategy == runs.condition.strategy]
        baselines[runs] = (same_student or same_strategy)[:1]
    return [(runs, other) for runs in students for other in baselines[runs]]


def _default_baselines(runs: RunSet, candidates: list[RunSet]) -> list[RunSet]:
    ours = runs.condition
    # The linear model has no student to match.
    alike = [other for other in candidates if other.condition.student == ours.student or ours.strategy == "linear"]
    strategies = BASELINES.get(ours.strategy, [*CONTROLS, "self_training"] if runs.learners > 1 else CONTROLS)
    by_strategy = ([other for other in alike if other.condition.strategy == strategy] for strategy in strategies)
    return [_nearest(runs, others) for others in by_strategy if others]


def _nearest(runs: RunSet, candidates: list[RunSet]) -> RunSet:
    """By student, then by the number of settings that differ, then by which rerun it is."""
    ours = runs.condition

    def distance(other: RunSet) -> tuple[bool, int, bool]:
        theirs = other.condition
        changed = len(_differing(ours, theirs))
        return ours.student != theirs.student, changed, ours.name.partition(RERUN)[2] != theirs.name.partition(RERUN)[2]

    return min(candidates, key=distance)


def _differing(one: Condition, other: Condition) -> list[str]:
    """The settings that both have, with unlike values."""
    return [key for key, value in one.settings.items() if other.settings.get(key, value) != value]


def comparisons_frame(comparisons: list[Comparison]) -> pd.DataFrame:
    rows = [
        [
            *(one.group.experiment, one.group.dataset, one.condition, one.baseline),
            *(one.contrast.mean, *one.contrast.interval, one.contrast.p_holm, one.verdict),
            *(one.group.subset, *one.contrast.columns().values()),
            one.runs.condition.calls(one.group.metric.name),
        ]
        for one in comparisons
    ]
    return pd.DataFrame(rows, columns=[*COLUMNS, "subset", *Contrast().columns(), "metric"])
