"""Users' text on a terminal."""


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a name cannot steer a terminal or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
