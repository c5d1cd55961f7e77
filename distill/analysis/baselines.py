"""Which conditions are compared with which."""

from collections.abc import Sequence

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

Pair = tuple[Group, RunSet, RunSet]  # A condition and its baseline.


def find_pairs(groups: list[Group], baselines: Sequence[str] = ()) -> list[Pair]:
    """The `baselines` replace the config's and the defaults, in the groups that have one. `+NAME` joins them."""
    for name in baselines:
        if not any(_called(name.removeprefix("+"), group) for group in groups):
            raise UserError(_no_such(name.removeprefix("+"), groups))
    pairs = []
    for group in groups:
        chosen = [name for name in baselines if _called(name, group)] or [group.baseline or ""]
        added = [*_added(group), *(name[1:] for name in baselines if name.startswith("+"))]
        own = [] if _called(chosen[0], group) else _default_pairs(group.students)
        for name in [*chosen, *added]:
            own += [pair for pair in _against(_called(name, group), group) if not {pair, pair[::-1]} & set(own)]
        pairs += [(group, *pair) for pair in sorted(own, key=lambda pair: pair[0].condition.order)]
    return pairs


def reference_pairs(groups: list[Group]) -> list[Pair]:
    references = [(group, runs) for group in groups for runs in group.run_sets if runs.role == "reference"]
    return [(group, runs, reference) for group, reference in references for runs in group.students]


def unmatched(groups: list[Group], compared: set[RunSet]) -> list[str]:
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
        judged = {runs.condition.name for runs in group.students if runs in compared}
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
    # In a sweep, `direct` also finds `direct dataset.labels=100`.
    by_word = [runs for runs, first in names.items() if first.split(" ")[0] == name]
    return exact or by_word or (by_value if len({names[runs] for runs in by_value}) == 1 else [])


def _against(baselines: list[RunSet], group: Group) -> list[tuple[RunSet, RunSet]]:
    role = "teacher" if baselines and baselines[0].role == "teacher" else "student"
    others = [runs for runs in group.judged if baselines and runs.role == role and runs not in baselines]
    return [(runs, _nearest(runs, baselines)) for runs in others]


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
