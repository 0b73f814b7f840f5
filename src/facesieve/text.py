"""Showing untrusted text, such as file names, on a terminal."""


def printable(text: str) -> str:
    """Escape control characters, so that the text cannot send commands to a terminal or start a new line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
