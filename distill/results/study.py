"""A study's folder. Each seed has files of its own, so jobs can write side by side."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import chain, count
from pathlib import Path

import numpy as np
from filelock import FileLock

from distill.errors import UserError
from distill.files import atomic, read_json, read_versioned, write_json, write_text
from distill.results.records import Condition, Predictions, Result

FORMAT_VERSION = 1
RERUN = " #"  # and a number follow the name of a condition whose settings are an earlier one's, but not its code


class Study:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        if not (self.folder / "study.json").is_file():
            raise UserError(f"{self.folder} is not a study: it has no study.json.")
        read_versioned(self.folder / "study.json", FORMAT_VERSION)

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
        found = [Condition(**read_json(path)) for path in self.folder.glob("conditions/*/condition.json")]
        return sorted(found, key=lambda condition: condition.order)

    def results(self, condition: Condition) -> list[Result]:
        """The results of the seeds that have ended, in order of seed."""
        paths = (self._path(condition, f"seed-{seed}.json") for seed in condition.seeds)
        return [Result(**result) for path in paths if path.exists() for result in read_json(path)]

    def predictions(self, condition: Condition, seed: int) -> Predictions:
        with np.load(self._path(condition, f"seed-{seed}.npz")) as file:
            arrays = dict(file)
        return Predictions(arrays.pop("rows"), arrays.pop("labels"), arrays)

    def register(self, condition: Condition, config: str, named: bool = False) -> Condition:
        """Add a condition, or more seeds to the one with its identity. It never takes another's name.

        Equal conditions are one, unless the user `named` them differently.
        """
        with self.lock():
            everything = self.conditions()
            place = condition.experiment, condition.dataset
            others = {other.name: other for other in everything if (other.experiment, other.dataset) == place}
            twins = [other for other in others.values() if other.identity == condition.identity]
            twins = [twin for twin in twins if not named or twin.name.split(" ")[0] == condition.name.split(" ")[0]]
            if twins:
                seeds = sorted({*twins[0].seeds, *condition.seeds})
                condition = replace(twins[0], seeds=seeds, baseline=condition.baseline or twins[0].baseline)
            else:
                name = _free_name(condition, others)
                slugs = _folder_names(*place, name)
                taken = {other.folder.lower() for other in everything}
                folder = next(slug for slug in slugs if slug.lower() not in taken)
                condition = replace(
                    condition, name=name, folder=folder, order=len(everything), seeds=sorted(condition.seeds)
                )
                write_text(self._path(condition, "config.yaml"), config)
            write_json(self._path(condition, "condition.json"), asdict(condition))
        return condition

    def record(self, condition: Condition, seed: int, results: list[Result], predictions: Predictions) -> None:
        with atomic(self._path(condition, f"seed-{seed}.npz")) as scratch:
            arrays = {"rows": predictions.rows, "labels": predictions.labels, **predictions.predicted}
            np.savez_compressed(scratch, allow_pickle=False, **arrays)
        write_json(self._path(condition, f"seed-{seed}.json"), [vars(result) for result in results])

    def _path(self, condition: Condition, name: str) -> Path:
        return self.folder / "conditions" / condition.folder / name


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
