"""Keeps users' text as text."""


def printable(text: object) -> str:
    """One line that cannot move a terminal's cursor: control characters are shown as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
