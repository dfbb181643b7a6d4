"""Errors that a user can mend."""


class CommandError(Exception):
    """The command line prints it as one line, with no traceback."""


class UsageError(CommandError):
    """Options that do not go together."""
