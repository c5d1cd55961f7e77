"""A published study, as conf/claims declares it, matched with our conditions."""

from importlib.resources import files
from typing import Any

import yaml

from distill.analysis.groups import Group
from distill.errors import UserError
from distill.results.runs import RunSet

PAPERS = ("digits", "text")


class Paper:
    """The first word of a condition's name says which of the paper's it is. Of several, the latest counts."""

    def __init__(self, name: str, groups: list[Group]) -> None:
        if name not in PAPERS:
            raise UserError(f"There is no paper {name!r}. Choose from: {', '.join(PAPERS)}.")
        self.name = name
        self.declared = yaml.safe_load((files("distill.conf") / "claims" / f"{name}.yaml").read_bytes())
        self.experiments: dict[str, dict[str, Any]] = self.declared["experiments"]
        self.datasets: list[str] = self.declared["datasets"]
        self.groups = [one for one in groups if one.experiment in self.experiments and one.dataset in self.datasets]

        matches: dict[tuple[str, str, str], list[RunSet]] = {}
        for runs in sorted((runs for one in self.groups for runs in one.judged), key=lambda c: c.condition.order):
            condition = runs.condition
            key = condition.experiment, condition.dataset, condition.name.split(" ")[0]
            matches.setdefault(key, []).append(runs)
        self._found = {key: run_sets[-1] for key, run_sets in matches.items()}
        self.notes = [
            f"{len(run_sets)} conditions of {experiment} on {dataset} match the paper's {word}; "
            f"the latest, {run_sets[-1].condition.name!r}, counts."
            for (experiment, dataset, word), run_sets in matches.items()
            if len(run_sets) > 1
        ]

    def find(self, experiment: str, dataset: str, name: str) -> RunSet | None:
        if name != "teacher":
            return self._found.get((experiment, dataset, name))
        taught = [self._found.get((experiment, dataset, one)) for one in ("passive", "passive_no_labels")]
        teachers = (
            runs
            for student in filter(None, taught)
            for group in self.groups
            for runs in group.run_sets
            if runs.role == "teacher" and runs.condition is student.condition
        )
        return next(teachers, None)

    def published(self) -> dict[RunSet, str]:
        """The paper's figure for each of our run sets that has one."""
        found = {}
        for experiment, declared in self.experiments.items():
            for dataset, figures in declared.get("published", {}).items():
                for ours, theirs in self.declared.get("rows", {name: name for name in figures}).items():
                    if theirs and (runs := self.find(experiment, dataset, ours)):
                        found[runs] = figures[theirs]
        return found
