"""The one rule for outputs: never replace an input, or a file that the same command did not write.

A file is known as an earlier output by its checksum, which is noted in a hidden record in the output's folder. So a
file that only looks like ours, or that the user has edited since, is left alone.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from distill.errors import UserError
from distill.files import before_replace, file_digest, remove_partials

RECORD = ".distill-outputs"
STUDY = "study"
# A name that ends in / is a folder in which the user may keep files too, so its files are judged one by one.
STUDY_REPORT = ("results.csv", "comparisons.csv", "claims.csv", "report.html", "tables/", "plots/")
STUDY_FOLDERS = ("conditions", "models", "store", "tensorboard", "tables", "plots")

Inputs = Iterable[str | Path | None]


def output_files(command: str, *paths: Path, inputs: Inputs = ()) -> AbstractContextManager[None]:
    """`output_folder` for one file, or for a few that lie side by side."""
    for path in paths:
        if path.is_dir():
            raise UserError(f"{path} is a folder: give a file's name.")
    return output_folder(command, paths[0].parent, [path.name for path in paths], inputs)


@contextmanager
def output_folder(command: str, folder: Path, names: Sequence[str], inputs: Inputs = ()) -> Iterator[None]:
    """Refuse at once if writing `names` would break the rule, and record those that the block writes with `atomic`."""
    if command != STUDY and (folder / "study.json").exists() and set(names) & set(STUDY_REPORT):
        raise UserError(f"{folder} holds a study, whose report would be overwritten: choose a new folder.")
    check_outputs(command, folder, names, inputs)
    root, outer = folder.resolve(), before_replace.get()

    def guard(scratch: Path, path: Path) -> None:
        parent = path.parent.resolve()
        if (parent == root and path.name in names) or any(parent == (root / name).resolve() for name in names):
            _check_earlier_output(command, root, path)
            _record(command, root, scratch)  # This comes before the rename, so a kill leaves no unrecorded output.
        elif outer:
            outer(scratch, path)

    token = before_replace.set(guard)
    try:
        yield
    finally:
        before_replace.reset(token)


def check_outputs(command: str, folder: Path, names: Sequence[str], inputs: Inputs = ()) -> None:
    root = folder.resolve()
    if root.exists() and not root.is_dir():
        raise UserError(f"{folder} is a file, and the results need a folder.")
    sources = [Path(path).expanduser().resolve() for path in inputs if path]
    sources = [place for source in sources if source.exists() for place in (source, *source.parents)]
    for name in names:
        if not name.endswith("/") and (root / name).exists():
            if any(map((root / name).samefile, sources)):
                raise UserError(f"Writing {folder / name} would overwrite the input: choose another place.")
            _check_earlier_output(command, root, root / name)


def check_study(folder: Path, inputs: Inputs = ()) -> None:
    """Call before a job writes anything to `folder`. It also removes what killed jobs left half written."""
    # The marker is looked for last, since a job that starts beside this one writes it first.
    taken = [name for name in ("report.json", *STUDY_FOLDERS) if _has_content(folder.resolve() / name)]
    if taken and not (folder.resolve() / "study.json").exists():
        raise UserError(f"{folder} is not a study, and a study would write to its {taken[0]}: choose another folder.")
    _adopt_unrecorded_report(folder)
    check_outputs(STUDY, folder, STUDY_REPORT, inputs)
    remove_partials(folder)
    for name in STUDY_FOLDERS:
        for parent in {path.parent for path in (folder / name).rglob(".partial-*")}:
            remove_partials(parent)


def study_report(folder: Path) -> AbstractContextManager[None]:
    """`output_folder` for the files that are derived from a study's results. Hold the study's lock around it."""
    _adopt_unrecorded_report(folder)
    return output_folder(STUDY, folder, STUDY_REPORT)


def is_output(command: str, folder: Path, path: Path) -> bool:
    """Whether `command` wrote `path`, as it is now, while `folder` was its output folder."""
    return _line(command, path) in _recorded(folder)


def _check_earlier_output(command: str, folder: Path, path: Path) -> None:
    if _has_content(path) and not is_output(command, folder, path):
        writer = "this study" if command == STUDY else f"distill {command}"
        raise UserError(
            f"{path} would be overwritten, but {writer} did not write it, or it was edited since. "
            "Move or delete it, or choose another place for the output."
        )


def _adopt_unrecorded_report(folder: Path) -> None:
    """A study from release 0.1.0, or one copied without its hidden files, has a report but no record of it."""
    if (folder / "study.json").exists() and not any(line.endswith(f" {STUDY}") for line in _recorded(folder)):
        for name in STUDY_REPORT:
            for path in folder.glob(f"{name}*" if name.endswith("/") else name):
                _record(STUDY, folder, path)


def _has_content(path: Path) -> bool:
    if path.is_dir():
        return any(path.iterdir())
    return path.exists() and (not path.is_file() or path.stat().st_size > 0)


def _recorded(folder: Path) -> list[str]:
    record = folder / RECORD
    return record.read_text(errors="replace").splitlines() if record.exists() else []


def _record(command: str, folder: Path, path: Path) -> None:
    # Appending a line needs no lock, so commands can share a folder.
    if (line := _line(command, path)) not in _recorded(folder):
        with (folder / RECORD).open("a") as record:
            record.write(line + "\n")


def _line(command: str, path: Path) -> str:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    digests = "".join(file_digest(file) for file in files if file.is_file())
    return f"{hashlib.sha256(digests.encode()).hexdigest()} {command}"
