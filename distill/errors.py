"""The exceptions that a user's mistake raises."""


class UserError(Exception):
    """Bad input. The command line prints the message alone and exits with status 2."""


class NotApplicable(UserError):
    """A loss that has no meaning for these models, such as one on feature maps for a model without any."""
