"""The exceptions that facesieve raises."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator


class FacesieveError(Exception):
    """The base class of every error that facesieve raises on purpose."""


class ImageError(FacesieveError, ValueError):
    """An image cannot be read or written."""


class ModelError(FacesieveError, ValueError):
    """A model is missing, damaged, not a facesieve model, or from a newer version."""


class DataError(FacesieveError, ValueError):
    """Annotations or training data cannot be used."""


class OptionError(FacesieveError, ValueError):
    """An argument is outside its range."""


def cause_of(error: BaseException) -> str:
    """The error's message without the errno and path that an `OSError` adds."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


@contextlib.contextmanager
def blaming(place: object) -> Iterator[None]:
    """Turn what a parser raises into a `DataError` that names `place`, which is a file or a line."""
    try:
        yield
    except FacesieveError:
        raise
    except UnicodeDecodeError as error:
        raise DataError(f"{place}: not UTF-8 text; save it as UTF-8") from error
    except KeyError as error:
        raise DataError(f"{place}: {error} is missing") from error
    except Exception as error:  # Each parser has its own exception types.
        raise DataError(f"{place}: {cause_of(error)}") from error


@contextlib.contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Turn a failed import into a `FacesieveError` that gives the command to install the extra `name`."""
    try:
        yield
    except ModuleNotFoundError as error:
        python = subprocess.list2cmdline([sys.executable])  # Double quotes suit both Unix and Windows shells.
        raise FacesieveError(
            f"this needs {error.name}, from the [{name}] extra; "
            f'in your clone of facesieve, run: {python} -m pip install ".[{name}]"'
        ) from error
