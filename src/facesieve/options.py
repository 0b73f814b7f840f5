"""The options of a search, for the library and the command line alike."""

import math
import numbers
import typing
from typing import Any, Literal, TypedDict

from facesieve.errors import OptionError
from facesieve.images import MAX_PIXELS, ChannelOrder

Effort = Literal["fast", "balanced", "thorough"]
Rotation = Literal["upright", "any"]
EFFORTS: tuple[Effort, ...] = typing.get_args(Effort)

SMALLEST_SIZE = 4
"""The least `min_size`, in pixels."""


class SearchOptions(TypedDict, total=False):
    """The keyword arguments of `detect`.

    Attributes:
        threshold: The least confidence to return; by default the model's own.
        min_size: The smallest box height to search for, in pixels; by default the model's own.
            Halving it takes about four times as long.
        max_size: The largest box height to search for; by default all that fit.
        effort: The trade of time for accuracy.
        rotation: "any" also finds objects that are tilted far, sideways or upside down.
        threads: The most threads to use; by default one for each core. The result is the same.
        channels: The order of a colour array's channels: "bgr" for OpenCV's arrays.
        max_pixels: An image with more pixels is refused. Its size is read from the header, before decoding.
    """

    threshold: float | None
    min_size: float | None
    max_size: float | None
    effort: Effort
    rotation: Rotation
    threads: int | None
    channels: ChannelOrder
    max_pixels: int


DEFAULTS = SearchOptions(
    threshold=None,
    min_size=None,
    max_size=None,
    effort="balanced",
    rotation="upright",
    threads=None,
    channels="rgb",
    max_pixels=MAX_PIXELS,
)

_CHOICES = {"effort": EFFORTS, "rotation": typing.get_args(Rotation), "channels": typing.get_args(ChannelOrder)}


def checked(given: SearchOptions, model_min_size: float) -> SearchOptions:
    """All the options, with defaults for those not given. Raises `OptionError` if one is outside its range."""
    options = DEFAULTS | given
    if len(options) > len(DEFAULTS):
        raise TypeError(
            f"there is no option {min(options.keys() - DEFAULTS.keys())!r}; see help(facesieve.SearchOptions)"
        )
    _check_range("threshold", options["threshold"], 0, 1)
    _check_range("min_size", options["min_size"], SMALLEST_SIZE, 1e9)
    _check_range("max_size", options["max_size"], options["min_size"] or model_min_size, math.inf)
    _check_range("threads", options["threads"], 1, math.inf, numbers.Integral)
    _check_range("max_pixels", options["max_pixels"], 1, math.inf)
    for name, choices in _CHOICES.items():
        if (value := options.get(name)) not in choices:
            raise OptionError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return options


def _check_range(name: str, value: Any, low: float, high: float, kind: type = numbers.Real) -> None:
    if value is not None and not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
        number = "a number" if kind is numbers.Real else "a whole number"
        limits = f"of {low:g} or more" if high >= 1e9 else f"from {low:g} to {high:g}"
        raise OptionError(f"{name} must be {number} {limits}, not {value!r}")
