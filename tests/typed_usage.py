"""Checked by mypy, and never run. mypy reports an ignore comment that is not needed, so each one asserts an error."""

from typing import assert_type

import facesieve


def search_options_are_typed() -> None:
    options = facesieve.SearchOptions(min_size=9, effort="fast")
    assert_type(facesieve.detect("a.jpg", **options), facesieve.Detections)
    facesieve.detect("a.jpg", min_sise=9)  # type: ignore[call-arg]
    facesieve.detect("a.jpg", effort="most")  # type: ignore[arg-type]
    facesieve.load().detect("a.jpg", min_sise=9)  # type: ignore[call-arg]
    facesieve.detect_many(["a.jpg"], min_sise=9)  # type: ignore[call-arg]
    facesieve.crop("a.jpg", min_sise=9)  # type: ignore[call-arg]
    facesieve.blur("a.jpg", min_sise=9)  # type: ignore[call-arg]
