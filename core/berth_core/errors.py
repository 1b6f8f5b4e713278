"""The error that a user can fix."""


class BerthError(Exception):
    """An error that a user can fix. Its message is one line with the cause and the fix, shown without a traceback."""
