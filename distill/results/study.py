"""A study's folder. Each seed has files of its own, so jobs can write side by side.

A damaged file counts as a missing one: `damaged` names it, and a rerun writes it again.
"""

import hashlib
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import chain, count
from pathlib import Path

import numpy as np
from filelock import FileLock

from distill.errors import UserError
from distill.files import atomic, read_json, read_versioned, write_json, write_text
from distill.results import migrations
from distill.results.packing import pack, unpack
from distill.results.records import FORMAT_VERSION, Condition, Outputs, Result
from distill.tasks.metrics import Metric, default_metrics, find_metric, is_built_in

RERUN = " #"  # This and a number end the name of a condition that has an earlier one's settings, but not its code.
UNREADABLE = (FileNotFoundError, UserError, KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)


class Study:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        marker = self.folder / "study.json"
        if not marker.is_file():
            raise UserError(f"{self.folder} is not a study: it has no study.json.")
        try:
            read_json(marker)
        except UserError:
            if not self._read_conditions():
                raise
            write_json(marker, {"format_version": FORMAT_VERSION})
        read_versioned(marker, FORMAT_VERSION)

    @classmethod
    def create(cls, folder: Path | str) -> "Study":
        """Open the study in `folder`, starting one if there is none."""
        marker = Path(folder) / "study.json"
        if not marker.exists():
            write_json(marker, {"format_version": FORMAT_VERSION})
        return cls(folder)

    def lock(self) -> FileLock:
        """Held while writing a file that jobs share. The system releases it if its holder dies."""
        return FileLock(self.folder / ".lock")

    def conditions(self) -> list[Condition]:
        return migrations.with_later_hashes(self._read_conditions(), self.outputs)

    def results(self, condition: Condition) -> list[Result]:
        """The results of the seeds that have ended, in order of seed."""
        return [result for seed in condition.seeds for result in self._read_seed(condition, seed)]

    def finished(self, condition: Condition) -> set[int]:
        """The seeds whose files are whole and that did not fail."""
        results = self.results(condition)
        return {result.seed for result in results} - {result.seed for result in results if result.error is not None}

    def outputs(self, condition: Condition, seed: int, split: str = "test") -> Outputs | None:
        """One seed's outputs on "test" or "validation" data, if the study has them."""
        with suppress(*UNREADABLE), self._path(condition, f"seed-{seed}.npz").open("rb") as file:
            arrays = np.load(file)
            if "rows" in arrays and split == "test":
                return migrations.outputs_1(arrays, condition)
            return unpack(split, arrays, condition)
        return None

    def damaged(self, condition: Condition, seed: int) -> bool:
        return self._path(condition, f"seed-{seed}.json").exists() and not self._read_seed(condition, seed)

    def damaged_conditions(self) -> list[Path]:
        whole = {condition.folder for condition in self._read_conditions()}
        return sorted(path for path in self.folder.glob("conditions/*/condition.json") if path.parent.name not in whole)

    def register(
        self, condition: Condition, config: str, named: bool = False, test_set: Callable[[int], Outputs] | None = None
    ) -> Condition:
        """Add a condition, or more seeds to the one with its identity. It never takes another's name.

        Equal conditions are one, unless the user `named` them differently. `test_set` gives a seed's test rows
        and labels, by which a condition of format 1 is recognised.
        """
        metrics = _metrics(condition)
        condition = replace(condition, lower_is_better=[one.name for one in metrics if not one.higher_is_better])
        with self.lock():
            everything = self._read_conditions()
            place = condition.experiment, condition.dataset
            others = {other.name: other for other in everything if (other.experiment, other.dataset) == place}
            last = max((other.order for other in everything), default=-1)
            if twin := self._twin(condition, others.values(), named, test_set):
                gains = not set(condition.seeds) <= set(twin.seeds)
                condition = replace(
                    condition,
                    **{key: getattr(twin, key) for key in ("name", "folder", "order", "environment")},
                    settings=twin.settings if twin.identity == condition.identity else condition.settings,
                    seeds=sorted({*twin.seeds, *condition.seeds}),
                    baseline=condition.baseline or twin.baseline,
                    baselines=condition.baselines or twin.baselines,
                    extensions=twin.extensions + ([[len(self.finished(twin)), last]] if gains else []),
                )
            else:
                name = _free_name(condition, others)
                taken = {other.folder.lower() for other in everything}
                slugs = (slug for slug in _folder_names(*place, name) if slug.lower() not in taken)
                folder = next(slug for slug in slugs if self._is_free(slug, condition.identity))
                condition = replace(condition, name=name, folder=folder, order=last + 1, seeds=sorted(condition.seeds))
                write_text(self._path(condition, "config.yaml"), config)
            write_json(self.folder / "study.json", {"format_version": FORMAT_VERSION})
            write_json(self._path(condition, "condition.json"), asdict(condition))
            # Only a job may run a user's own metric, so it scores the earlier seeds now.
            if own := [metric for metric in metrics if not is_built_in(metric.name)]:
                for seed in self.finished(condition):
                    self._write_seed(condition, seed, self._read_seed(condition, seed), own)
        return condition

    def record(
        self, condition: Condition, seed: int, results: list[Result], test: Outputs, validation: Outputs | None = None
    ) -> None:
        """Store one seed's outputs, and its results with their test scores by the condition's metrics."""
        with atomic(self._path(condition, f"seed-{seed}.npz")) as scratch:
            arrays = pack("test", test) | (pack("validation", validation) if validation else {})
            np.savez_compressed(scratch, allow_pickle=False, **arrays)
        self._write_seed(condition, seed, results, _metrics(condition), test)

    def _write_seed(
        self, condition: Condition, seed: int, results: list[Result], metrics: list[Metric], test: Outputs | None = None
    ) -> None:
        test = test or self.outputs(condition, seed)
        if test and not test.classes_only:
            scored = [vars(_scored(result, test, metrics)) for result in results]
            content = {"format_version": FORMAT_VERSION, "identity": condition.identity, "results": scored}
            write_json(self._path(condition, f"seed-{seed}.json"), content)

    def _read_seed(self, condition: Condition, seed: int) -> list[Result]:
        with suppress(*UNREADABLE), zipfile.ZipFile(self._path(condition, f"seed-{seed}.npz")) as outputs:
            content = read_json(self._path(condition, f"seed-{seed}.json"))
            if outputs.testzip() is None:
                if isinstance(content, list):
                    return migrations.results_1(content)
                return [Result(**result) for result in content["results"]]
        return []

    def _read_conditions(self) -> list[Condition]:
        found = []
        for path in self.folder.glob("conditions/*/condition.json"):
            with suppress(*UNREADABLE):
                content = read_json(path) | {"folder": path.parent.name}
                found.append(Condition(**content) if "format_version" in content else migrations.condition_1(content))
        return sorted(found, key=lambda condition: condition.order)

    def _twin(
        self, new: Condition, others: Iterable[Condition], named: bool, test_set: Callable[[int], Outputs] | None
    ) -> Condition | None:
        def known(condition: Condition, seed: int) -> Outputs | None:
            return self.outputs(condition, seed) if condition is not new else test_set(seed) if test_set else None

        alike = [other for other in others if not named or other.name.split(" ")[0] == new.name.split(" ")[0]]
        equal = (other for other in alike if other.identity == new.identity)
        return next(chain(equal, (other for other in alike if migrations.continues(other, new, known))), None)

    def _is_free(self, folder: str, identity: str) -> bool:
        """A folder whose condition.json was lost goes only to the condition that wrote its seeds."""
        for path in (self.folder / "conditions" / folder).glob("seed-*.json"):
            with suppress(UserError):
                content = read_json(path)
                return isinstance(content, dict) and content.get("identity") == identity
        return True

    def _path(self, condition: Condition, name: str) -> Path:
        return self.folder / "conditions" / condition.folder / name


def conditions_in(folder: Path) -> list[Condition]:
    """There are none in a folder that is not yet a study."""
    return Study(folder).conditions() if (folder / "study.json").exists() else []


def _metrics(condition: Condition) -> list[Metric]:
    names = dict.fromkeys([condition.metric, *(condition.metrics or default_metrics(condition.task))])
    return [find_metric(name, condition.task) for name in names]


def _scored(result: Result, test: Outputs, metrics: list[Metric]) -> Result:
    if result.error is not None or result.learner not in test.logits:
        return result
    logits, labels, rows = map(np.asarray, (test.logits[result.learner], test.labels, test.rows))
    scores = result.scores | {metric.name: metric(logits, labels) for metric in metrics if metric.selects}
    own = {one.name: one.influence(logits, labels, rows)[1].tolist() for one in metrics if not is_built_in(one.name)}
    accuracy = scores.get("accuracy", result.test_accuracy)
    return replace(result, test_accuracy=accuracy, scores=scores, influence=result.influence | own)


def _free_name(condition: Condition, others: dict[str, Condition]) -> str:
    """The condition's name; if that is taken, with the settings that set it apart, or else a number."""
    if condition.name not in others:
        return condition.name
    theirs = others[condition.name].settings
    changed = [key for key, value in condition.settings.items() if theirs.get(key) != value]
    # A changed group, such as `loss`, explains the changes of all its keys.
    changed = [key for key in changed if "." not in key or key.split(".")[0] not in changed]
    name = " ".join([condition.name, *(f"{key}={condition.settings[key]}".replace(" ", "") for key in changed)])
    return next(name for name in chain([name], (f"{name}{RERUN}{n}" for n in count(2))) if name not in others)


def _folder_names(*parts: str) -> Iterable[str]:
    slug = "-".join(re.sub(r"[^\w.=]+", "_", part).strip("_.") for part in parts)
    if len(slug.encode()) > 120:
        slug = f"{slug[:50]}-{hashlib.sha256(slug.encode()).hexdigest()[:8]}"
    return chain([slug], (f"{slug}-{n}" for n in count(2)))
