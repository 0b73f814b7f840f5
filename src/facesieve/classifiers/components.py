"""The two-level classifier of Heisele et al., chapter 7. It finds an object's parts, then scores them together."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Floats, Ints
from facesieve.classifiers.scorer import PatchClassifier, Scorer
from facesieve.classifiers.window_stage import GridStage, score_patches
from facesieve.kernels.compiler import kernel
from facesieve.model.parts import Part
from facesieve.scan.pyramid import HEIGHT, STRIDE, WIDTH, Layout, Pyramid, Window
from facesieve.scan.windows import address_of, positions_of

_MAX_OVERHANG = 6  # Pixels by which a part may extend past the edge of its level, into the margin.

# A search region: a rectangle of positions for a part's top left corner, in one level.
_REGION = np.dtype([(name, np.int64) for name in ("level", "x", "y", "columns", "rows", "address", "stride")])

# The position with the highest response, and that response.
_PEAK = np.dtype([("level", np.int64), ("x", np.int64), ("y", np.int64), ("response", np.float32)], align=True)


@dataclass(frozen=True, eq=False)
class Component(Part, kind="component"):
    """The classifier of one part, and the region in which to search for it.

    The part's usual centre is (`x`, `y`) pixels from the window's centre. The search covers `radius_x` and `radius_y`
    pixels to either side of that.
    """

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
    """A stage that finds the best response of each part, and gives the responses to the classifier `top`.

    Each part is searched for in its region, at the window's level and at `level_radius` levels above and below. With
    `positions`, `top` also gets each part's offset from its usual position and the square of that offset, so that even
    a linear `top` can prefer one position. The keypoints are the parts' centres.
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
    """The features of the top classifier: the responses, and then any offsets and their squares."""
    if offsets is None:
        return responses
    offsets = offsets.reshape(len(responses), 2 * responses.shape[1])
    return np.hstack([responses, offsets, offsets**2])


def find_parts(
    components: tuple[Component, ...], level_radius: int, pyramid: Pyramid, addresses: Ints
) -> tuple[Floats, Floats, Floats]:
    """Search for every part in every window. A position that several windows cover is scored only once.

    Returns:
        The best responses, (windows, parts); their offsets from the usual positions in window heights, (windows, parts,
            2); and their positions in the image, (windows, parts, 2).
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
        # 1. Lay out each window's search regions.
        expected = middles + np.array([part.x, part.y]) / scales
        height, width = part.classifier.features.shape
        fits = (layout.rasters[1:, [WIDTH, HEIGHT]] + 2 * _MAX_OVERHANG >= (width, height)).all(1)
        searched = (levels[:, None] + np.arange(-level_radius, level_radius + 1)).clip(1, fits.sum())
        regions = _regions(layout, part, searched, expected)

        # 2. Score each position that lies in any region, and store its response under its address.
        marks = np.zeros(len(pyramid.pixels), np.bool_)  # Memory is used only for the pages that are written.
        first, last = _mark(regions, marks)
        needed = first + np.flatnonzero(marks[first : last + 1])
        by_address = np.empty(last + 1, np.float32)
        by_address[needed] = score_patches(part.classifier, pyramid, needed)

        # 3. Take the best position in each window's regions.
        peaks = np.empty(len(addresses), _PEAK)
        _find_peaks(regions, by_address, peaks)
        responses[:, index] = peaks["response"]
        centre = np.column_stack([peaks["x"], peaks["y"]]) + np.array([width, height]) / 2
        keypoints[:, index] = centre / layout.scales[peaks["level"], None]
        offsets[:, index] = (keypoints[:, index] - expected) * scales / window.height
    return responses, offsets, keypoints


def _regions(layout: Layout, part: Component, levels: Ints, expected: Array) -> Array:
    """A `_REGION` for each of (windows, levels), around the part's `expected` centre in the image."""
    extent, radius = np.array(part.classifier.features.shape[::-1]), np.array([part.radius_x, part.radius_y])
    corner = np.rint(expected[:, None] * layout.scales[levels, None] - extent / 2).astype(np.int64)
    rasters = layout.rasters[levels]
    last_position = rasters[..., [WIDTH, HEIGHT]] - extent + _MAX_OVERHANG
    low, high = (
        np.moveaxis(end.clip(-_MAX_OVERHANG, last_position), -1, 0) for end in (corner - radius, corner + radius)
    )
    regions = np.empty(levels.shape, _REGION)
    regions["level"], regions["stride"] = levels, rasters[..., STRIDE]
    regions["x"], regions["y"] = low
    regions["columns"], regions["rows"] = high - low + 1
    regions["address"] = address_of(layout, levels, *low)
    return regions


@kernel
def _mark(regions: Array, marks: Array) -> tuple[int, int]:
    """Mark every address in the regions, and return the lowest and the highest."""
    lowest, highest = len(marks), 0
    for window in range(regions.shape[0]):
        for index in range(regions.shape[1]):
            region = regions[window, index]
            address, stride, columns, rows = region.address, region.stride, region.columns, region.rows
            lowest, highest = min(lowest, address), max(highest, address + (rows - 1) * stride + columns - 1)
            for y in range(rows):
                for x in range(columns):
                    marks[np.uint64(address + y * stride + x)] = True
    return lowest, highest


@kernel
def _find_peaks(regions: Array, responses: Floats, peaks: Array) -> None:
    """Fill in a `_PEAK` for each window. `responses` is indexed by address."""
    for window in range(regions.shape[0]):
        highest, best_index, best_x, best_y = np.float32(-np.inf), 0, 0, 0
        for index in range(regions.shape[1]):
            region = regions[window, index]
            for y in range(region.rows):
                for x in range(region.columns):
                    response = responses[np.uint64(region.address + y * region.stride + x)]
                    if response > highest:
                        highest, best_index, best_x, best_y = response, index, x, y
        region, peak = regions[window, best_index], peaks[window]
        peak.level, peak.x, peak.y, peak.response = region.level, region.x + best_x, region.y + best_y, highest
