"""What the trainer gives a recipe, and what it expects back."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace

from facesieve.arrays import Mask
from facesieve.datasets.example import Example
from facesieve.detector import Detector
from facesieve.training.data.sampling import Samples


@dataclass(frozen=True, kw_only=True)
class Task:
    """A user's data and options."""

    examples: Sequence[Example]  # With their true sizes. Only the `exhaustive` ones may be used as background.
    objects: Samples  # The boxes to learn. Their `classes` are indices into `labels`.
    held_out: Mask  # For each example, whether it is kept for validation.
    labels: tuple[str, ...]
    min_size: float  # The smallest box height to search for by default.
    is_colour: bool
    mirror: bool | None  # None leaves the choice to the recipe.
    seed: int

    def without_held_out(self) -> "Task":
        """The task with no object and no background in the held-out examples. The examples keep their indices."""
        pairs = zip(self.examples, self.held_out, strict=True)
        examples = [replace(example, exhaustive=False) if is_held_out else example for example, is_held_out in pairs]
        return replace(self, examples=examples, objects=self.objects[~self.held_out[self.objects.images]])


Recipe = Callable[[Task], Generator[Detector, None, None]]
"""A generator of one or two uncalibrated detectors.

The first must have learned only from `task.without_held_out()`. The trainer calibrates and validates it. If any
images were held out, it then asks for a second, which has learned from those too, and has the same shapes and the same
scale of scores. A recipe that yields no second one has its first one saved.

A detector's `confidence_slope` and `confidence_offset` are the prior of the calibration. The trainer sets its `labels`,
`threshold`, `landmark_names` and `description`.
"""
