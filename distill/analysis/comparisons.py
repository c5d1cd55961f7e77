"""Which conditions are compared with which, and the verdicts."""

from dataclasses import dataclass

import pandas as pd

from distill.analysis.contrasts import Contrast, correct, measure
from distill.analysis.groups import Group
from distill.errors import UserError
from distill.results.cells import Cell
from distill.results.records import Condition
from distill.results.study import RERUN

# The strategies that a strategy is compared with; any that is not listed gets the two controls.
CONTROLS = ["direct", "direct_longer"]
BASELINES = {"direct": [], "direct_longer": ["direct"], "active": [*CONTROLS, "passive"]}
PLAIN_NAMES = ("direct", "labels")

COLUMNS = ["experiment", "dataset", "condition", "baseline", "difference", "ci_low", "ci_high", "p_holm", "verdict"]


@dataclass
class Comparison:
    group: Group
    condition: str
    baseline: str
    contrast: Contrast

    @property
    def verdict(self) -> str:
        """Empty where nothing could be tested; the contrast's note says why."""
        return self.contrast.verdict("better", "worse", "no difference detected") if self.contrast.tested else ""


def compare(groups: list[Group], baseline: str | None = None) -> list[Comparison]:
    """Compare with the `baseline` condition in the groups that have it, and as the config says in the others."""
    if baseline is not None and not any(_called(baseline, group) for group in groups):
        raise UserError(_no_such(baseline, groups))
    comparisons = [
        Comparison(group, cell.condition.name, other.condition.name, measure([(1, cell), (-1, other)]))
        for group in groups
        for cell, other in _pairs(group, _called(baseline, group) or _called(group.baseline, group))
    ]
    correct(((one.group.experiment, one.group.dataset), one.contrast) for one in comparisons)
    return comparisons


def unmatched(groups: list[Group], comparisons: list[Comparison]) -> list[str]:
    """Sentences on the baselines and controls that are not there."""
    absent = [group for group in groups if group.baseline and not _called(group.baseline, group)]
    sentences = [f"{_no_such(group.baseline, [group])} The default baselines are used." for group in absent]
    for group in groups:
        students = [cell.condition for cell in group.main_cells if cell.role == "student"]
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


def _no_such(baseline: str | None, groups: list[Group]) -> str:
    names = dict.fromkeys(cell.condition.name for group in groups for cell in group.cells)
    return f"The study has no condition {baseline!r}. It has: {', '.join(map(repr, names)) or 'none'}."


def _called(name: str | None, group: Group) -> list[Cell]:
    """The condition of this name and its reruns with edited code. `kd` also finds a single `passive loss=kd`."""
    names = {cell: cell.condition.name.partition(RERUN)[0] for cell in group.main_cells}
    exact = [cell for cell, first in names.items() if name in (first, cell.condition.name)]
    by_value = [cell for cell, first in names.items() if any(word.endswith(f"={name}") for word in first.split())]
    return exact or (by_value if len({names[cell] for cell in by_value}) == 1 else [])


def _pairs(group: Group, chosen: list[Cell]) -> list[tuple[Cell, Cell]]:
    if chosen:
        others = [cell for cell in group.main_cells if cell not in chosen and cell.role == chosen[0].role]
        return [(cell, _nearest(cell, chosen)) for cell in others]
    students = [cell for cell in group.main_cells if cell.role == "student"]
    preferred = sorted(students, key=lambda cell: cell.condition.name.partition(RERUN)[0] not in PLAIN_NAMES)
    baselines = {cell: _default_baselines(cell, preferred) for cell in students}
    # Conditions left without one, such as further `direct` ones, are compared with the first that is like them.
    left = [cell for cell in preferred if not baselines[cell]]
    for place, cell in enumerate(left):
        same_student = [other for other in left[:place] if other.condition.student == cell.condition.student]
        same_strategy = [other for other in left[:place] if other.condition.strategy == cell.condition.strategy]
        baselines[cell] = (same_student or same_strategy)[:1]
    return [(cell, other) for cell in students for other in baselines[cell]]


def _default_baselines(cell: Cell, candidates: list[Cell]) -> list[Cell]:
    alike = [other for other in candidates if other.condition.student == cell.condition.student]
    by_strategy = (
        [other for other in alike if other.condition.strategy == strategy]
        for strategy in BASELINES.get(cell.condition.strategy, CONTROLS)
    )
    return [_nearest(cell, others) for others in by_strategy if others]


def _nearest(cell: Cell, candidates: list[Cell]) -> Cell:
    """By student, then by the number of settings that differ, then by which rerun it is."""
    ours = cell.condition

    def distance(other: Cell) -> tuple[bool, int, bool]:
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
        ]
        for one in comparisons
    ]
    return pd.DataFrame(rows, columns=[*COLUMNS, "subset", *Contrast().columns()])
