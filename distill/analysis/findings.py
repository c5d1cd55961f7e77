"""All that a study shows, computed from one reading of its files."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import inf

import pandas as pd

from distill.analysis import sentences
from distill.analysis.baselines import find_pairs, reference_pairs, unmatched
from distill.analysis.claims import claims_frame, judge
from distill.analysis.comparisons import MARGIN, Comparison, compare, comparisons_frame
from distill.analysis.groups import Group, read_groups
from distill.analysis.headline import across_datasets, compare_leaders, headline
from distill.analysis.papers import Paper
from distill.analysis.sections import find_sections
from distill.errors import UserError
from distill.results import pending
from distill.results.runs import RunSet
from distill.results.settings import swept_keys
from distill.results.study import Study

COSTS = ["parameters", "labels", "steps", "train_seconds"]
SUMMARY = [
    *("experiment", "dataset", "condition", "role", "metric", "score", "ci_low", "ci_high", "seeds", "failed"),
    *("missing", "test_accuracy", "test_loss", "validation_accuracy", "learners", *COSTS, "subset"),
]


class Report:
    def __init__(
        self,
        study: Study,
        baseline: str | Sequence[str] | None = None,
        papers: Iterable[str] = (),
        *,
        metric: str | None = None,
        margin: float = MARGIN,
        x: str | None = None,
    ) -> None:
        if not 0 <= margin < inf:
            raise UserError(f"The margin must be a number of points from 0 up, not {margin}.")
        self.path, self.margin = study.folder / "report.html", margin
        self.groups = read_groups(study, metric)
        if metric and not any(runs.scores(group.metric) for group in self.groups for runs in group.run_sets):
            raise UserError(" ".join(self._of_groups(sentences.unscored)) or "The study has no results yet.")
        self.sections = find_sections(self.groups, x)
        self.papers = [Paper(name, self.groups) for name in papers]
        self.tested_claims = [claim for paper in self.papers for claim in judge(paper)]
        baselines = [baseline] if isinstance(baseline, str) else baseline or []
        self.compared = compare(find_pairs(self.groups, baselines), margin)
        self._absent = pending.sentences(study.folder) + [
            f"{path} is damaged, so its condition is left out. Rerun its training command, or delete that folder."
            for path in study.damaged_conditions()
        ]

    @property
    def summary(self) -> pd.DataFrame:
        """A row per condition and role, with means over seeds."""
        rows = [_summarise(runs, group) for group in self.groups for runs in group.run_sets]
        return pd.DataFrame(rows, columns=SUMMARY)

    @property
    def comparisons(self) -> pd.DataFrame:
        conditions = [condition for group in self.groups for condition in group.conditions]
        return comparisons_frame(self.compared, swept_keys(conditions))

    @property
    def claims(self) -> pd.DataFrame:
        return claims_frame(self.tested_claims)

    @property
    def across_datasets(self) -> pd.DataFrame:
        return across_datasets(self.compared)

    @cached_property
    def with_references(self) -> list[Comparison]:
        return compare(reference_pairs(self.groups), self.margin)

    @cached_property
    def leaders(self) -> dict[Group, list[Comparison]]:
        return {group: compare_leaders(group, self.compared, self.margin) for group in self.groups}

    @property
    def headlines(self) -> list[str]:
        """For each group, what won and how it stands against the references."""

        def say(group: Group) -> list[str]:
            won = headline(group, self.compared, self.leaders[group])
            references = [one for one in self.with_references if one.group is group]
            # Among many groups, only bad news about the references is repeated.
            if len(self.groups) == 1 or any(one.gain <= 0 for one in references):
                won += f" {sentences.against_references(group, references)}"
            return [won.strip()] if won.strip() else []

        return self._of_groups(say)

    @property
    def failed(self) -> int:
        """Failed seeds, counted once for each condition."""
        return sum(len(runs.errors) for group in self.groups for runs in group.judged)

    @property
    def missing(self) -> list[str]:
        """Sentences on the seeds and jobs that failed or have not ended."""
        empty = [] if self.groups else ["The study has no conditions yet."]
        return [*empty, *self._of_groups(sentences.incomplete), *self._absent]

    @property
    def data_notes(self) -> list[str]:
        conditions = (condition for group in self.groups for condition in group.conditions)
        return list(dict.fromkeys(f"{one.dataset}: {note}" for one in conditions for note in one.data_notes))

    @property
    def notes(self) -> list[str]:
        """Sentences on teaching that did not go as meant, and on how conditions were matched."""
        return [
            *self._of_groups(sentences.teaching),
            *self._of_groups(sentences.unscored),
            *sentences.versions(self.groups),
            *sentences.data_versions(self.groups),
            *unmatched(self.groups, {runs for one in self.compared for runs in (one.runs, one.other)}),
            *(note for paper in self.papers for note in paper.notes),
        ]

    @property
    def published(self) -> dict[RunSet, str]:
        return {runs: figure for paper in self.papers for runs, figure in paper.published().items()}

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
