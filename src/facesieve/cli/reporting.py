"""Messages and exit statuses that the commands share."""

import sys

from facesieve.results import printable

FAILED = 1


def complain(error: object) -> None:
    print(f"facesieve: {printable(str(error))}", file=sys.stderr)
