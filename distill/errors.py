"""The exceptions that a user's mistake raises, and the one that ends a run early."""

from pathlib import Path


class UserError(Exception):
    """Bad input. The command line prints the message alone and exits with status 2."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


class NotApplicable(UserError):
    """A loss that has no meaning for these models, such as one on feature maps for a model without any."""


class Stopped(KeyboardInterrupt):
    """The signal `number` ended a study's jobs, after they had saved. `out` is where to continue."""

    def __init__(self, number: int, out: Path | None) -> None:
        self.number, self.out = number, out
