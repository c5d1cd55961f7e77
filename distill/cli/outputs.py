"""How commands print lines that hold a user's text."""

from distill.cli.console import console, printable


def say(*lines: str) -> None:
    for line in lines:
        console.print(printable(line), soft_wrap=True)
