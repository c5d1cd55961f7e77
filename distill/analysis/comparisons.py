"""Which conditions are compared with which, and the verdicts."""

from dataclasses import dataclass

import pandas as pd

from distill.analysis.contrasts import Contrast, correct, measure
from distill.analysis.groups import Group
from distill.errors import UserError
from distill.results.cells import Cell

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
    """Compare with the `baseline` condition in the groups that have it, and by default in the others."""
    names = list(dict.fromkeys(cell.condition.name for group in groups for cell in group.cells))
    if baseline is not None and baseline not in names:
        raise UserError(f"The study has no condition {baseline!r}. It has: {', '.join(map(repr, names)) or 'none'}.")
    comparisons = [
        Comparison(group, cell.condition.name, other.condition.name, measure([(1, cell), (-1, other)]))
        for group in groups
        for cell, other in _pairs(group.main_cells, baseline)
    ]
    correct(((one.group.experiment, one.group.dataset), one.contrast) for one in comparisons)
    return comparisons


def _pairs(cells: list[Cell], baseline: str | None) -> list[tuple[Cell, Cell]]:
    for chosen in cells:
        if chosen.condition.name == baseline:
            return [(cell, chosen) for cell in cells if cell is not chosen and cell.role == chosen.role]
    students = [cell for cell in cells if cell.role == "student"]
    preferred = sorted(students, key=lambda cell: cell.condition.name not in PLAIN_NAMES)
    baselines = {cell: _nearest_baselines(cell, preferred) for cell in students}
    # Conditions left without one, such as further `direct` ones, are compared with the first of them.
    first = [cell for cell in preferred if not baselines[cell]][:1]
    return [(cell, other) for cell in students for other in baselines[cell] or first if other is not cell]


def _nearest_baselines(cell: Cell, candidates: list[Cell]) -> list[Cell]:
    """Of each baseline strategy, the condition whose settings differ least from the cell's."""
    ours = cell.condition.settings

    def distance(other: Cell) -> int:
        return sum(ours[key] != value for key, value in other.condition.settings.items() if key in ours)

    by_strategy = (
        [other for other in candidates if other.condition.strategy == strategy]
        for strategy in BASELINES.get(cell.condition.strategy, CONTROLS)
    )
    return [min(others, key=distance) for others in by_strategy if others]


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
