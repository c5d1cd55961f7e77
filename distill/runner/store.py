"""Finished work, kept under a hash of all that determined it."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from distill.files import atomic, file_digest

CHECKSUMS = "checksums.json"


class Store:
    """Each entry is a folder that appears whole or not at all, and is checked before it is trusted."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._checked: set[str] = set()

    def path(self, key: str) -> Path:
        return self.folder / key

    def has(self, key: str) -> bool:
        if key not in self._checked:
            try:
                checksums = json.loads((self.path(key) / CHECKSUMS).read_bytes())
                if not checksums or any(file_digest(self.path(key) / name) != checksums[name] for name in checksums):
                    return False
            except (FileNotFoundError, ValueError):
                return False
            self._checked.add(key)
        return True

    def add(self, key: str, write: Callable[[Path], object]) -> None:
        """Have `write` fill an empty folder, unless the store holds the key already. The caller holds its lock."""
        if self.has(key):
            return
        with atomic(self.path(key)) as scratch:
            scratch.mkdir()
            write(scratch)
            files = (path for path in scratch.rglob("*") if path.is_file())
            checksums = {path.relative_to(scratch).as_posix(): file_digest(path) for path in files}
            (scratch / CHECKSUMS).write_text(json.dumps(checksums))
        self._checked.add(key)

    @contextmanager
    def locked(self, keys: Iterable[str]) -> Iterator[None]:
        """Wait for any job that works on these keys. The system frees the locks of a job that dies."""
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        with ExitStack() as locks:
            for key in sorted(set(keys)):  # All jobs take them in one order, so none can wait in a circle.
                locks.enter_context(FileLock(self.folder / "locks" / key))
            yield
