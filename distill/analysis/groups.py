"""A group is the conditions of one experiment on the same data. Nothing is pooled across groups."""

import re
from collections import Counter
from dataclasses import dataclass

from distill.results.cells import Cell, read_cells
from distill.results.study import Study


@dataclass(eq=False)
class Group:
    experiment: str
    dataset: str
    title: str
    slug: str  # starts its files' names
    cells: list[Cell]

    @property
    def subset(self) -> bool:
        return any(cell.condition.subset for cell in self.cells)

    @property
    def baseline(self) -> str | None:
        """The last that a condition's config named."""
        return next(filter(None, (cell.condition.baseline for cell in reversed(self.cells))), None)

    @property
    def main_cells(self) -> list[Cell]:
        """A cell per condition: its students, or its teachers if it has none."""
        first: dict[str, Cell] = {}
        for cell in self.cells:
            first.setdefault(cell.condition.name, cell)
        return list(first.values())

    @property
    def best_student(self) -> str | None:
        """A model's path."""
        results = (result for cell in self.cells if cell.role == "student" for result in cell.results)
        scores = {result.model_path: result.validation_accuracy for result in results if result.validation_accuracy}
        return max(scores, key=scores.__getitem__, default=None)

    @property
    def data_notes(self) -> list[str]:
        return list(dict.fromkeys(note for cell in self.cells for note in cell.condition.data_notes))


def read_groups(study: Study) -> list[Group]:
    found: dict[tuple[str, str, str], list[Cell]] = {}
    for condition in study.conditions():
        key = condition.experiment, condition.dataset, condition.data_digest
        found.setdefault(key, []).extend(read_cells(study, condition))
    versions = Counter(key[:2] for key in found)
    seen: Counter[object] = Counter()
    groups = []
    for (experiment, dataset, _), cells in found.items():
        seen[experiment, dataset] += 1
        marks = ["subset"] if any(cell.condition.subset for cell in cells) else []
        marks += [f"data {seen[experiment, dataset]}"] if versions[experiment, dataset] > 1 else []
        title = f"{experiment} on {dataset}" + (f" ({', '.join(marks)})" if marks else "")
        slug = "-".join(slugify(part) for part in (experiment, dataset))
        seen[slug] += 1
        groups.append(Group(experiment, dataset, title, slug if seen[slug] == 1 else f"{slug}-{seen[slug]}", cells))
    return groups


def slugify(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower())[:40].strip("_") or "unnamed"


def what_is_missing(groups: list[Group]) -> list[str]:
    """A sentence for each condition's failures, and for its seeds that have no result."""
    sentences = []
    for group in groups:
        for cell in group.main_cells:
            name = f"{cell.condition.name} ({group.title})" if len(groups) > 1 else cell.condition.name
            for error in dict.fromkeys(cell.errors.values()):
                seeds = [seed for seed, other in cell.errors.items() if other == error]
                sentences.append(f"{name}: {_seeds(seeds)} failed: {error}")
            if cell.missing:
                sentences.append(
                    f"{name}: {len(cell.missing)} of {len(cell.condition.seeds)} seeds missing "
                    f"({_seeds(cell.missing)}): still running, or stopped early."
                )
    return sentences


def _seeds(seeds: list[int]) -> str:
    listed = ", ".join(map(str, sorted(seeds)[:10])) + (", ..." if len(seeds) > 10 else "")
    return f"seed {listed}" if len(seeds) == 1 else f"seeds {listed}"
