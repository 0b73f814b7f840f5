"""The exceptions that facesieve raises."""


class FacesieveError(Exception):
    """The base of every error that facesieve raises on purpose."""


class ImageError(FacesieveError, ValueError):
    """An image cannot be read or written."""


class ModelError(FacesieveError, ValueError):
    """A model is missing, damaged, foreign or too new."""


class DataError(FacesieveError, ValueError):
    """Annotations or training data cannot be used."""


class OptionError(FacesieveError, ValueError):
    """An argument is outside its range."""


def cause_of(error: BaseException) -> str:
    """The error's message without the errno and path that an `OSError` adds."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
