"""The error that a user can fix."""


class BerthError(Exception):
    """The message is one line that names the cause and the fix; it is shown without a traceback."""
