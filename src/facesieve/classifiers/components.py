"""The two-level classifier of Heisele et al., chapter 7: parts are found first, then judged together."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Floats, Ints
from facesieve.classifiers.scorer import PatchClassifier, Scorer
from facesieve.classifiers.window_stage import GridStage, score_patches
from facesieve.kernels.compiler import kernel
from facesieve.model.parts import Part
from facesieve.scan.pyramid import HEIGHT, STRIDE, WIDTH, Layout, Pyramid, Window
from facesieve.scan.windows import address_of, positions_of

_MAX_OVERHANG = 6  # Pixels by which a part may overhang its level, into the margin.


@dataclass(frozen=True, eq=False)
class Component(Part, kind="component"):
    """A part's classifier, and where to search for it: in pixels of the window, from the window's centre."""

    name: str
    classifier: PatchClassifier
    x: float
    y: float
    radius_x: int
    radius_y: int

    def check(self) -> None:
        self.require(isinstance(self.name, str), "name must be text")
        self.require_part("classifier", PatchClassifier)
        for axis in "xy":
            self.require_number(axis, -256, 256)
            self.require_number(f"radius_{axis}", 0, 16, whole=True)


@dataclass(frozen=True, eq=False)
class Components(GridStage, kind="components"):
    """Each part's best response, over its region and `level_radius` levels either way, goes to `top`.

    With `positions`, the parts' offsets from their usual places follow the responses, and then the
    offsets' squares, so that a linear `top` can prefer a place. The keypoints are the parts' centres.
    """

    components: tuple[Component, ...]
    top: Scorer
    positions: bool = False
    level_radius: int = 1
    step: int = 1
    search_radius: int = 0

    def check(self) -> None:
        super().check()
        self.require_parts("components", Component)
        self.require_part("top", Scorer)
        self.require_number("level_radius", 0, 3, whole=True)
        self.require(isinstance(self.positions, bool), "positions must be true or false")
        self.require(self.top.inputs == len(self.components) * (1 + 4 * self.positions), "top does not fit the parts")

    def check_place(self, window: Window, *, first: bool) -> None:
        shapes = np.array([part.classifier.features.shape for part in self.components])
        self.require((shapes <= (window.height, window.width)).all(), "a part is larger than the window")

    def describe(self) -> str:
        return f"{self.top.kind} classifier on the parts {', '.join(part.name for part in self.components)}"

    def score(self, pyramid: Pyramid, addresses: Ints) -> tuple[Floats, Floats]:
        responses, offsets, keypoints = find_parts(self.components, self.level_radius, pyramid, addresses)
        return self.top.decision_function(top_inputs(responses, offsets if self.positions else None)), keypoints


def top_inputs(responses: Floats, offsets: Floats | None) -> Floats:
    if offsets is None:
        return responses
    offsets = offsets.reshape(len(responses), 2 * responses.shape[1])
    return np.hstack([responses, offsets, offsets**2])


def find_parts(
    components: tuple[Component, ...], level_radius: int, pyramid: Pyramid, addresses: Ints
) -> tuple[Floats, Floats, Floats]:
    """For each window and part: the best response, its offset from the usual place, and its place in the image.

    Offsets are in window heights. However many of the windows share a position, a part is scored there once.
    """
    layout, window = pyramid.layout, pyramid.layout.window
    responses = np.zeros((len(addresses), len(components)), np.float32)
    offsets, keypoints = np.zeros((2, *responses.shape, 2), np.float32)
    if not len(addresses):
        return responses, offsets, keypoints
    levels, corners = positions_of(layout, addresses)
    scales = layout.scales[levels, None]
    middles = (corners + np.array([window.width, window.height]) / 2) / scales
    for index, part in enumerate(components):
        expected = middles + np.array([part.x, part.y]) / scales
        height, width = part.classifier.features.shape
        fits = (layout.rasters[1:, [WIDTH, HEIGHT]] + 2 * _MAX_OVERHANG >= (width, height)).all(1)
        searched = (levels[:, None] + np.arange(-level_radius, level_radius + 1)).clip(1, fits.sum())
        regions = _regions(layout, part, searched, expected)
        marks = np.zeros(len(pyramid.pixels), np.bool_)  # Only the pages that are touched cost anything.
        first, last = _mark(regions, marks)
        needed = first + np.flatnonzero(marks[first : last + 1])
        # A position's response is found by its address, with no search.
        by_address = np.empty(last + 1, np.float32)
        by_address[needed] = score_patches(part.classifier, pyramid, needed)
        best = np.empty((len(addresses), 3), np.int64)
        _maximise(regions, by_address, best)
        rows = np.arange(len(best))
        level, start = searched[rows, best[:, 0]], regions[rows, best[:, 0]]
        responses[:, index] = by_address[start[:, 0] + best[:, 2] * start[:, 1] + best[:, 1]]
        centre = start[:, 4:] + best[:, 1:] + np.array([width, height]) / 2
        keypoints[:, index] = centre / layout.scales[level, None]
        offsets[:, index] = (keypoints[:, index] - expected) * scales / window.height
    return responses, offsets, keypoints


def _regions(layout: Layout, part: Component, levels: Ints, expected: Array) -> Ints:
    """The search region in each level, as its first address, stride, columns, rows, x and y."""
    extent, search_radius = np.array(part.classifier.features.shape[::-1]), np.array([part.radius_x, part.radius_y])
    corner = np.rint(expected[:, None] * layout.scales[levels, None] - extent / 2).astype(np.int64)
    rasters = layout.rasters[levels]
    last_position = rasters[..., [WIDTH, HEIGHT]] - extent + _MAX_OVERHANG
    low, high = (
        (corner - search_radius).clip(-_MAX_OVERHANG, last_position),
        (corner + search_radius).clip(-_MAX_OVERHANG, last_position),
    )
    first = address_of(layout, levels, low[..., 0], low[..., 1])
    return np.ascontiguousarray(np.dstack([first, rasters[..., STRIDE], high - low + 1, low]))


@kernel
def _mark(regions: Ints, marks: Array) -> tuple[int, int]:
    """Mark every address in the regions, and return the least and the greatest."""
    least, greatest = len(marks), 0
    for n in range(regions.shape[0]):
        for level in range(regions.shape[1]):
            first, stride, columns, rows = regions[n, level, :4]
            least, greatest = min(least, first), max(greatest, first + (rows - 1) * stride + columns - 1)
            for y in range(rows):
                for x in range(columns):
                    marks[np.uint64(first + y * stride + x)] = True
    return least, greatest


@kernel
def _maximise(regions: Ints, responses: Floats, best: Ints) -> None:
    """The region, x and y of each window's greatest response."""
    for n in range(regions.shape[0]):
        greatest, at = np.float32(-np.inf), (0, 0, 0)
        for level in range(regions.shape[1]):
            first, stride, columns, rows = regions[n, level, :4]
            for y in range(rows):
                for x in range(columns):
                    response = responses[np.uint64(first + y * stride + x)]
                    if response > greatest:
                        greatest, at = response, (level, x, y)
        best[n, 0], best[n, 1], best[n, 2] = at
