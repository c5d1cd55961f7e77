"""Writing files so that a crash or a full disk never leaves half of one, and hashing them."""

import fcntl
import hashlib
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from distill.errors import UserError

PARTIAL = ".partial-"
PARTIAL_LOCK = re.compile(rf"{re.escape(PARTIAL)}[0-9a-f]{{8}}(?=-|$)")

# Called with the finished scratch path and its destination. `distill.outputs` sets it to guard the user's files.
before_replace: ContextVar[Callable[[Path, Path], None] | None] = ContextVar("before_replace", default=None)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that replaces `path` if the block succeeds."""
    try:
        with scratch_beside(path) as scratch:
            yield scratch
            if guard := before_replace.get():
                guard(scratch, path)
            if scratch.is_dir():
                remove(path)
            scratch.replace(path)
    except OSError as error:
        if error.filename is None or PARTIAL in str(error.filename):
            error.filename, error.filename2 = str(path), None
        raise


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A path to use within the block. Its user holds a lock meanwhile, which the system frees after a kill."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_partials(path.parent)
    while True:
        lock = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}")
        with lock.open("x") as file:
            with suppress(OSError):  # Where nothing can be locked, `remove_partials` removes nothing.
                fcntl.flock(file, fcntl.LOCK_EX)
            if not lock.exists():  # Another job removed it in the moment before it was locked.
                continue
            scratch = path.with_name(f"{lock.name}-{path.name}")
            try:
                yield scratch
            finally:
                remove(scratch)
                remove(lock)
            return


def remove_partials(folder: Path) -> None:
    """Remove what killed writers left in a folder. A live writer's files stay, also on another machine."""
    for path in folder.glob(f"{PARTIAL}*"):
        if name := PARTIAL_LOCK.match(path.name):
            with suppress(OSError), (folder / name[0]).open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(path)
                remove(folder / name[0])


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def link(source: Path | str, target: Path | str) -> None:
    """Copy a file. Where the file system allows, the copy is a hard link, which takes no space."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}") from error


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read a JSON file that carries a `format_version`, refusing one from a later release."""
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path} was not written by distill: it has no format_version.")
    if version > newest:
        raise UserError(
            f"{path} has format version {version}, from a newer distill; this one reads up to {newest}. "
            "Upgrade distill."
        )
    return content


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_dir() -> Path:
    """Where derived files go, such as tokenised texts. Always writable, unlike `data_dir`."""
    return Path(os.environ.get("DISTILL_CACHE") or user_cache_path("distill"))


def default_data_dir() -> Path:
    return Path(os.environ.get("DISTILL_DATA") or cache_dir() / "data")


def new_folder() -> Path:
    """A name under outputs/ that no other study takes, even one started in the same second."""
    return Path("outputs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(4)}")
