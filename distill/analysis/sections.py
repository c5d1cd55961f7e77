"""A section is the groups of one experiment, which a report shows in one table."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import inf

from distill.analysis.groups import Group, slugify
from distill.errors import UserError
from distill.results.records import Condition
from distill.results.runs import RunSet
from distill.results.settings import differing_keys, follows, is_number, setting, swept_keys
from distill.tasks.metrics import Metric


@dataclass(eq=False)
class Section:
    groups: list[Group]
    x: str | None = None  # The swept setting that goes on the x axis.
    slug: str = ""  # It starts the names of the section's files.

    @property
    def metric(self) -> Metric:
        return self.groups[0].metric

    @property
    def conditions(self) -> list[Condition]:
        return [condition for group in self.groups for condition in group.conditions]

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(group.dataset for group in self.groups))

    @property
    def title(self) -> str:
        if len(self.groups) == 1:
            return self.groups[0].title
        subset = " (subset)" if any(group.subset for group in self.groups) else ""
        return f"{self.groups[0].experiment} on {', '.join(self.datasets)}{subset}"

    def place(self, condition: Condition) -> dict[str, str]:
        """The cells that come before a condition's label in a table."""
        dataset = {"Data set": condition.dataset} if len(self.datasets) > 1 else {}
        return dataset | ({self.x: setting(condition, self.x)} if self.x else {})

    def label(self, condition: Condition) -> str:
        """A condition's name, less what `place` says."""
        return self._labels[condition.folder]

    def x_values(self) -> dict[str, object]:
        """The setting's values by their text, with the numbers first and in order."""
        x = self.x or ""
        values = {setting(one, x): one.settings[x] for one in self.conditions if x in one.settings}
        return dict(sorted(values.items(), key=lambda item: item[1] if is_number(item[1]) else inf))

    def lines(self, dataset: str) -> dict[str, dict[str, RunSet]]:
        """The run sets by label, then by value. The value is empty where a condition ignores the setting."""
        found: dict[str, dict[str, RunSet]] = {}
        for runs in (runs for group in self.groups if group.dataset == dataset for runs in group.judged):
            found.setdefault(self.label(runs.condition), {})[setting(runs.condition, self.x or "")] = runs
        return found

    @cached_property
    def _labels(self) -> dict[str, str]:
        conditions = self.conditions
        shown = [key for key in differing_keys(conditions) if self.x and follows(key, self.x, conditions)]
        labels = {}
        for one in conditions:
            first, *words = one.name.split(" ")
            labels[one.folder] = " ".join([first, *(word for word in words if word.partition("=")[0] not in shown)])
        rows = Counter((labels[one.folder], *self.place(one).values()) for one in conditions)
        unique = {one.folder for one in conditions if rows[labels[one.folder], *self.place(one).values()] == 1}
        return {one.folder: labels[one.folder] if one.folder in unique else one.name for one in conditions}


def find_sections(groups: list[Group], x: str | None = None) -> list[Section]:
    alike: dict[tuple[str, str], list[Group]] = {}
    for group in groups:
        alike.setdefault((group.experiment, group.metric.title), []).append(group)
    sections = [Section(own) for own in alike.values()]
    slugs: Counter[str] = Counter()
    for section in sections:
        section.x = x if x in differing_keys(section.conditions) else _default_x(section.conditions)
        slug = "-".join(map(slugify, [section.groups[0].experiment, *section.datasets * (len(section.datasets) == 1)]))
        slugs[slug] += 1
        section.slug = slug if slugs[slug] == 1 else f"{slug}-{slugs[slug]}"
    if x and all(section.x != x for section in sections):
        keys = dict.fromkeys(key for section in sections for key in differing_keys(section.conditions))
        raise UserError(f"No experiment's conditions differ in {x}. They differ in: {', '.join(keys) or 'nothing'}.")
    return sections


def _default_x(conditions: list[Condition]) -> str | None:
    """Of the swept numbers, one of the data if there is any, and then the one with the most values."""
    values = {key: [one.settings[key] for one in conditions if key in one.settings] for key in swept_keys(conditions)}
    numeric = [key for key, own in values.items() if all(is_number(value) or value is None for value in own)]
    # One odd condition among many makes no sweep.
    numeric = [key for key in numeric if max(Counter(values[key]).values()) <= 0.7 * len(values[key])]
    return max(numeric, key=lambda key: (key.startswith("dataset."), len(set(values[key]))), default=None)
