"""The one exception that a user's mistake raises."""


class UserError(Exception):
    """Bad input. The command line prints the message alone and exits with status 2."""
