"""For commands that read a user's file and write results: where they may write, and how they say so."""

from pathlib import Path

from distill.cli.console import console, printable
from distill.errors import UserError


def say(*lines: str) -> None:
    for line in lines:
        console.print(printable(line), soft_wrap=True)


def check_file(out: Path, *inputs: Path) -> None:
    if out.is_dir():
        raise UserError(f"{out} is a folder: give a file's name, such as {out / 'out.csv'}.")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise UserError(f"Writing {out} would overwrite the input: choose another place for the output.")
