"""A published study, as conf/claims declares it, matched with the cells of ours."""

from importlib.resources import files
from typing import Any

import yaml

from distill.analysis.groups import Group
from distill.errors import UserError
from distill.results.cells import Cell

PAPERS = ("digits", "text")


class Paper:
    """A condition stands for the cell that the first word of its name gives; of several, the latest counts."""

    def __init__(self, name: str, groups: list[Group]) -> None:
        if name not in PAPERS:
            raise UserError(f"There is no paper {name!r}. Choose from: {', '.join(PAPERS)}.")
        self.name = name
        self.declared = yaml.safe_load((files("distill.conf") / "claims" / f"{name}.yaml").read_bytes())
        self.experiments: dict[str, dict[str, Any]] = self.declared["experiments"]
        self.datasets: list[str] = self.declared["datasets"]
        self.groups = [one for one in groups if one.experiment in self.experiments and one.dataset in self.datasets]

        matches: dict[tuple[str, str, str], list[Cell]] = {}
        for cell in sorted((cell for one in self.groups for cell in one.main_cells), key=lambda c: c.condition.order):
            condition = cell.condition
            key = condition.experiment, condition.dataset, condition.name.split(" ")[0]
            matches.setdefault(key, []).append(cell)
        self._cells = {key: cells[-1] for key, cells in matches.items()}
        self.notes = [
            f"{len(cells)} conditions of {experiment} on {dataset} match the paper's {word}; "
            f"the latest, {cells[-1].condition.name!r}, counts."
            for (experiment, dataset, word), cells in matches.items()
            if len(cells) > 1
        ]

    def cell(self, experiment: str, dataset: str, name: str) -> Cell | None:
        if name != "teacher":
            return self._cells.get((experiment, dataset, name))
        taught = [self._cells.get((experiment, dataset, one)) for one in ("passive", "passive_no_labels")]
        teachers = (
            cell
            for student in filter(None, taught)
            for group in self.groups
            for cell in group.cells
            if cell.role == "teacher" and cell.condition is student.condition
        )
        return next(teachers, None)

    def published(self) -> dict[Cell, str]:
        """The paper's figure for each of our cells that has one."""
        found = {}
        for experiment, declared in self.experiments.items():
            for dataset, figures in declared.get("published", {}).items():
                for ours, theirs in self.declared.get("rows", {name: name for name in figures}).items():
                    if theirs and (cell := self.cell(experiment, dataset, ours)):
                        found[cell] = figures[theirs]
        return found
