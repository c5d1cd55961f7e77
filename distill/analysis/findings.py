"""All that a study shows, computed from one reading of its files."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from distill.analysis import sentences
from distill.analysis.claims import Claim, claims_frame, judge
from distill.analysis.comparisons import Comparison, compare, compare_with_references, comparisons_frame, unmatched
from distill.analysis.groups import Group, read_groups
from distill.analysis.papers import Paper
from distill.results import pending
from distill.results.runs import RunSet
from distill.results.study import Study

COSTS = ["parameters", "labels", "steps", "train_seconds"]
SUMMARY = [
    *("experiment", "dataset", "condition", "role", "metric", "score", "ci_low", "ci_high", "seeds", "failed"),
    *("missing", "test_accuracy", "test_loss", "validation_accuracy", "learners", *COSTS, "subset"),
]


@dataclass
class Report:
    path: Path  # of report.html
    groups: list[Group]
    papers: list[Paper]
    compared: list[Comparison]
    tested_claims: list[Claim]
    absent: list[str]  # Sentences on the jobs and conditions that are in no group.

    @classmethod
    def of(cls, study: Study, baseline: str | None = None, paper_names: Iterable[str] = ()) -> "Report":
        groups = read_groups(study)
        papers = [Paper(name, groups) for name in paper_names]
        claims = [claim for paper in papers for claim in judge(paper)]
        compared = compare(groups, baseline)
        absent = pending.sentences(study.folder) + [
            f"{path} is damaged, so its condition is left out. Rerun its training command, or delete that folder."
            for path in study.damaged_conditions()
        ]
        return cls(study.folder / "report.html", groups, papers, compared, claims, absent)

    @cached_property
    def with_references(self) -> list[Comparison]:
        return compare_with_references(self.groups)

    @property
    def summary(self) -> pd.DataFrame:
        """A row per condition and role, with means over seeds."""
        return pd.DataFrame(
            [_summarise(runs, group) for group in self.groups for runs in group.run_sets], columns=SUMMARY
        )

    @property
    def comparisons(self) -> pd.DataFrame:
        return comparisons_frame(self.compared)

    @property
    def claims(self) -> pd.DataFrame:
        return claims_frame(self.tested_claims)

    @property
    def failed(self) -> int:
        """Failed seeds, counted once for each condition."""
        return sum(len(runs.errors) for group in self.groups for runs in group.judged)

    @property
    def missing(self) -> list[str]:
        """Sentences on the seeds and jobs that failed or have not ended."""
        return [*self._of_groups(sentences.incomplete), *self.absent] or ["The study has no conditions yet."] * (
            not self.groups
        )

    @property
    def data_notes(self) -> list[str]:
        return list(
            dict.fromkeys(
                f"{one.dataset}: {note}" for group in self.groups for one in group.conditions for note in one.data_notes
            )
        )

    @property
    def notes(self) -> list[str]:
        """Sentences on how conditions were matched, and on teaching that did not go as meant."""
        versions = Counter((group.experiment, group.dataset) for group in self.groups)
        return [
            *(
                f"{experiment} on {dataset} ran on {count} versions of the data; each is analysed alone."
                for (experiment, dataset), count in versions.items()
                if count > 1
            ),
            *self._of_groups(sentences.teaching),
            *self._of_groups(sentences.unscored),
            *sentences.versions(self.groups),
            *unmatched(self.groups, self.compared),
            *(note for paper in self.papers for note in paper.notes),
        ]

    @property
    def published(self) -> dict[RunSet, str]:
        return {runs: figure for paper in self.papers for runs, figure in paper.published().items()}

    def comparisons_in(self, group: Group) -> list[Comparison]:
        return [one for one in self.compared if one.group is group]

    def _of_groups(self, say: Callable[[Group], Iterable[str]]) -> list[str]:
        several = len(self.groups) > 1
        return [f"{group.title}: {text}" if several else text for group in self.groups for text in say(group)]


def _summarise(runs: RunSet, group: Group) -> list[object]:
    condition, (mean, margin) = runs.condition, runs.score(group.metric)
    return [
        *(condition.experiment, condition.dataset, condition.name, runs.role, condition.calls(group.metric.name)),
        *(mean, mean - margin, mean + margin, len(runs.by_seed), len(runs.errors), len(runs.missing)),
        *(runs.score(name)[0] for name in ("test_accuracy", "test_loss", "validation_accuracy")),
        *(runs.learners, *map(runs.cost, COSTS), condition.subset),
    ]
