"""A sweep's jobs that have no condition in the study yet: they wait in a queue, or failed before training."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from distill.files import read_json, remove, write_json

FOLDER = "pending"
ANY_KEY = "[0-9a-f]" * 16  # so that a user's own files in a folder of this name are never read or removed


def announce(study: Path, name: str, job: Sequence[str]) -> None:
    """`job` is all of its overrides. It replaces any earlier job of that name."""
    withdraw(study, name)
    write_json(study / FOLDER / f"{_key([name])}-{_key(job)}.json", {"name": name, "error": None})


def withdraw(study: Path, name: str) -> bool:
    """Returns whether there was a job of this name."""
    found = list((study / FOLDER).glob(f"{_key([name])}-*"))
    for path in found:
        remove(path)
    return bool(found)


def settle(study: Path, job: Sequence[str], error: str | None = None) -> None:
    for path in (study / FOLDER).glob(f"{ANY_KEY}-{_key(job)}.json"):
        if error:
            write_json(path, read_json(path) | {"error": error})
        else:
            remove(path)


def sentences(study: Path) -> list[str]:
    found = []
    for path in (study / FOLDER).glob(f"{ANY_KEY}-{ANY_KEY}.json"):
        try:
            job = read_json(path)
        except FileNotFoundError:  # The job has just started, and removed its file.
            continue
        state = f"failed before training: {job['error']}" if job["error"] else "has not started."
        found.append(f"The job {job['name']} {state}")
    return sorted(found)


def _key(words: Sequence[str]) -> str:
    return hashlib.sha256(repr(sorted(words)).encode()).hexdigest()[:16]
