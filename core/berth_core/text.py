"""Makes users' text safe to print."""


def printable(text: object) -> str:
    """The text as one line that cannot move a terminal's cursor: control characters are shown as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
