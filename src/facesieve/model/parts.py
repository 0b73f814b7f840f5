"""The base class of everything that a model file can hold."""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np

from facesieve.errors import ModelError


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """A frozen dataclass whose fields are plain values, arrays, other parts, or tuples of these.

    Kernels do not check array bounds, so `check` must refuse every value that could make one read or write out of
    bounds. It runs whenever a part is made, whether by a learner, from a file or from a pickle.
    """

    kinds: ClassVar[dict[str, type["Part"]]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        """`kind` is the class's name in model files."""
        if kind:
            cls.kind = kind
            Part.kinds[kind] = cls

    def __post_init__(self) -> None:
        for name, value in self.fields().items():
            if isinstance(value, np.ndarray):
                frozen = np.array(value, order="C")
                frozen.flags.writeable = False
                object.__setattr__(self, name, frozen)
        self.check()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.fields().values())

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def check(self) -> None:
        """Raise `ModelError` if a field is invalid."""
        raise NotImplementedError

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise ModelError(f"{self.kind}: {problem}")

    def require_number(self, name: str, low: float, high: float, *, whole: bool = False) -> None:
        value = getattr(self, name)
        valid = isinstance(value, int if whole else int | float) and low <= value <= high
        self.require(valid, f"{name} must be a {'whole ' * whole}number from {low} to {high}, not {value!r}")

    def require_numbers(self, name: str, count: int, low: float, high: float) -> None:
        values = getattr(self, name)
        valid = isinstance(values, tuple) and len(values) == count
        valid = valid and all(isinstance(value, int | float) and low <= value <= high for value in values)
        self.require(valid, f"{name} must be a tuple of {count} numbers from {low} to {high}")

    def require_array(self, name: str, dtype: type, shape: tuple[int | None, ...], largest: float = math.inf) -> None:
        """In `shape`, `None` stands for any length except zero. No value's magnitude may exceed `largest`."""
        array = getattr(self, name)
        self.require(
            isinstance(array, np.ndarray)
            and array.dtype == dtype
            and array.ndim == len(shape)
            and all(n > 0 if want is None else n == want for n, want in zip(array.shape, shape, strict=True)),
            f"{name} must be a {np.dtype(dtype)} array of shape {shape}",
        )
        in_range = np.isfinite(array).all() and (np.abs(array.astype(float)) <= largest).all()
        self.require(in_range, f"{name} holds values out of range")

    def require_part(self, name: str, base: type) -> None:
        self.require(isinstance(getattr(self, name), base), f"{name} must be a {base.__name__}")

    def require_parts(self, name: str, base: type) -> None:
        parts = getattr(self, name)
        valid = isinstance(parts, tuple) and parts and all(isinstance(part, base) for part in parts)
        self.require(valid, f"{name} must be a tuple of one {base.__name__} or more")
