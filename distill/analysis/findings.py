"""All that a study shows, computed from one reading of its files."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from distill.analysis.claims import Claim, claims_frame, judge
from distill.analysis.comparisons import Comparison, compare, comparisons_frame, unmatched
from distill.analysis.groups import Group, read_groups, what_is_missing
from distill.analysis.papers import Paper
from distill.results import pending
from distill.results.cells import Cell
from distill.results.study import Study

COSTS = ["parameters", "labels", "steps", "train_seconds"]
SUMMARY = [
    *("experiment", "dataset", "condition", "role", "test_accuracy", "ci_low", "ci_high", "seeds", "failed", "missing"),
    *("test_loss", "validation_accuracy", "learners", *COSTS, "subset"),
]


@dataclass
class Report:
    path: Path  # of report.html
    groups: list[Group]
    papers: list[Paper]
    compared: list[Comparison]
    judged: list[Claim]
    pending: list[str]

    @classmethod
    def of(cls, study: Study, baseline: str | None, paper_names: list[str]) -> "Report":
        groups = read_groups(study)
        papers = [Paper(name, groups) for name in paper_names]
        claims = [claim for paper in papers for claim in judge(paper)]
        compared = compare(groups, baseline)
        return cls(study.folder / "report.html", groups, papers, compared, claims, pending.sentences(study.folder))

    @property
    def summary(self) -> pd.DataFrame:
        """A row per condition and role, with means over seeds."""
        return pd.DataFrame([_summarise(cell) for group in self.groups for cell in group.cells], columns=SUMMARY)

    @property
    def comparisons(self) -> pd.DataFrame:
        return comparisons_frame(self.compared)

    @property
    def claims(self) -> pd.DataFrame:
        return claims_frame(self.judged)

    @property
    def failed(self) -> int:
        """Failed seeds, counted once for each condition."""
        return sum(len(cell.errors) for group in self.groups for cell in group.main_cells)

    @property
    def missing(self) -> list[str]:
        """Sentences on the seeds and jobs that failed or have not ended."""
        return (what_is_missing(self.groups) if self.groups else ["The study has no conditions yet."]) + self.pending

    @property
    def data_notes(self) -> list[str]:
        return list(dict.fromkeys(f"{group.dataset}: {note}" for group in self.groups for note in group.data_notes))

    @property
    def notes(self) -> list[str]:
        """Sentences on how conditions were matched."""
        versions = Counter((group.experiment, group.dataset) for group in self.groups)
        return [
            *(
                f"{experiment} on {dataset} ran on {count} versions of the data; each is analysed alone."
                for (experiment, dataset), count in versions.items()
                if count > 1
            ),
            *unmatched(self.groups, self.compared),
            *(note for paper in self.papers for note in paper.notes),
        ]

    @property
    def published(self) -> dict[Cell, str]:
        return {cell: figure for paper in self.papers for cell, figure in paper.published().items()}

    def comparisons_in(self, group: Group) -> list[Comparison]:
        return [one for one in self.compared if one.group is group]


def _summarise(cell: Cell) -> list[object]:
    condition, (mean, margin) = cell.condition, cell.score("test_accuracy")
    return [
        *(condition.experiment, condition.dataset, condition.name, cell.role, mean, mean - margin, mean + margin),
        *(len(cell.by_seed), len(cell.errors), len(cell.missing)),
        *(cell.score("test_loss")[0], cell.score("validation_accuracy")[0], cell.learners),
        *map(cell.cost, COSTS),
        condition.subset,
    ]
