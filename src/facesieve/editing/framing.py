"""Composing a crop: where its frame would ideally lie, and how that frame is fitted into the photo.

The work is done in *level coordinates*: the photo's, rotated about the origin until the frame is upright.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array
from facesieve.editing.frames import CORNERS, TOLERANCE, Frame, Size, rotation

CENTRED_MARGIN = 0.25
PORTRAIT_MARGIN = 0.75  # This leaves room for the hair above eyes that are on the upper third.

_EYE_LINE = 1 / 3  # Of the frame's height, from its top.
_EYES_IN_BOX = 0.4  # Of the box's height, from its top. It stands in for missing landmarks.
# A face's box runs from the forehead to the chin. The head and hair add this much, in box heights, at the left, top,
# right and bottom.
_HEAD_ROOM = np.array([[-0.25, -0.5], [0.25, 0.1]])
_MOST_HEAD_SHIFT = 0.7  # Of the room at one side, how much goes to the other side for a profile.
_MOST_PORTRAIT_TILT = math.radians(60)  # Beyond this, the hair is no longer at the top of the frame.
_PROFILE_EYE_DISTANCE = 0.45  # Of the distance from the eyes to the mouth. Seen from the front, it is about 0.9.
_SHRINKING_STEPS = 16
_EDGE_PAIRS = np.array(list(itertools.product(range(4), range(4, 8))))  # Each edge of one rectangle with the other's.


@dataclass(frozen=True)
class Subject:
    """One detection, and the angle by which its frame is rotated."""

    box: Array  # (2, 2) the top left and bottom right corners.
    landmarks: Array | None  # (2 or more, 2). The first two are a face's left and right eye.
    angle: float
    wants_portrait: bool

    @property
    def centre(self) -> Array:
        """In level coordinates."""
        return self.box.mean(0) @ rotation(self.angle)

    @property
    def size(self) -> Array:
        """The width and height, in level coordinates, of the ellipse that fills the box."""
        return np.linalg.norm(rotation(self.angle).T * (self.box[1] - self.box[0]), axis=1)

    @property
    def box_size(self) -> Array:
        """The same for the whole box, which is larger once it is rotated."""
        return np.abs(rotation(self.angle).T) @ (self.box[1] - self.box[0])

    @property
    def eye_centre(self) -> Array:
        """The point between the eyes, in level coordinates."""
        if self.landmarks is None:
            return self.centre + (0, (_EYES_IN_BOX - 0.5) * self.size[1])
        return self.landmarks[:2].mean(0) @ rotation(self.angle)

    @property
    def is_portrait(self) -> bool:
        """A portrait needs a face that is roughly upright in its frame."""
        tilt = 0 if self.landmarks is None else roll_of(self.landmarks, is_face=True) - self.angle
        return self.wants_portrait and math.cos(tilt) > math.cos(_MOST_PORTRAIT_TILT)


def roll_of(landmarks: Array, *, is_face: bool) -> float:
    """The clockwise tilt, in radians, of the line from the first landmark to the second: a face's eyes."""
    across = landmarks[1] - landmarks[0]
    if is_face and len(landmarks) == 5:
        # In profile, one eye is behind the other, and the line between them points anywhere. Use the mouth then.
        down = landmarks[3:].mean(0) - landmarks[:2].mean(0)
        if math.hypot(*across) < _PROFILE_EYE_DISTANCE * math.hypot(*down):
            return math.atan2(-down[0], down[1])
    return math.atan2(across[1], across[0])


def choose_frame(subject: Subject, photo_size: Size, output_size: Size | None, margin: float, *, pad: bool) -> Frame:
    """Frame the subject. Unless `pad` is set, the frame leaves the photo only if the subject cannot fit otherwise.

    Without an `output_size`, the frame has the subject's shape, and the crop has the photo's scale.
    """
    size = _ideal_size(subject, output_size, margin)
    centre, size = (_ideal_centre(subject, size), size) if pad else _fit(subject, size, photo_size)
    if output_size is None:
        size = np.floor(size + TOLERANCE).clip(min=1)
        output_size = int(size[0]), int(size[1])
    return Frame(rotation(subject.angle) @ centre, size, subject.angle, output_size)


def _ideal_size(subject: Subject, output_size: Size | None, margin: float) -> Array:
    size = subject.size * (1 + 2 * margin)
    if subject.is_portrait:  # The margin sets the height. Across, a narrow frame need only hold the head.
        size[0] = min(size[0], np.ptp(_head(subject)[:, 0]))
    return size if output_size is None else _smallest_around(size, np.array(output_size))


def _smallest_around(size: Array, shape: Array) -> Array:
    """The smallest width and height that are in the proportions of `shape`, and hold `size`."""
    return shape * (size / shape).max()


def _head(subject: Subject, room: float = 1) -> Array:
    """The corners of the subject with this fraction of its head room, (2, 2) in level coordinates."""
    corners = subject.centre + CORNERS[[0, 2]] * subject.size / 2
    if not subject.is_portrait:
        return corners
    around = _HEAD_ROOM * subject.size.max()
    # When a head turns, its eyes move to one side of the box, and the back of the head comes out on the other.
    around[:, 0] += np.clip(subject.centre[0] - subject.eye_centre[0], *around[:, 0] * _MOST_HEAD_SHIFT)
    return corners + room * around


def _ideal_centre(subject: Subject, size: Array) -> Array:
    """Centre the head, and put its eyes on the upper third, as far as that cuts neither its hair nor its chin."""
    if not subject.is_portrait:
        return subject.centre
    room = np.clip((size[1] - subject.size[1]) / (np.ptp(_HEAD_ROOM[:, 1]) * subject.size.max()), 0, 1)
    (left, top), (right, bottom) = _head(subject, room)
    y = np.clip(subject.eye_centre[1] + (0.5 - _EYE_LINE) * size[1], bottom - size[1] / 2, top + size[1] / 2)
    slack = (size - subject.size) / 2
    return np.clip([(left + right) / 2, y], subject.centre - slack, subject.centre + slack)


def _fit(subject: Subject, ideal_size: Array, photo_size: Size) -> tuple[Array, Array]:
    """Slide the frame into the photo, and shrink it if sliding is not enough. Return its centre and size."""
    axes = rotation(subject.angle)
    largest = ideal_size * min(1, *(photo_size / (np.abs(axes) @ ideal_size)))
    for kept in _parts_to_keep(subject, photo_size):
        smallest = _smallest_around(kept[1] - kept[0], ideal_size)
        if smallest[0] > largest[0] + TOLERANCE:
            continue
        for size in np.linspace(largest, smallest, _SHRINKING_STEPS):
            inset = np.abs(axes) @ size / 2
            in_photo = np.array([inset, photo_size - inset])
            around_kept = np.array([kept[1] - size / 2, kept[0] + size / 2])
            centre = _nearest_in_both(_ideal_centre(subject, size), around_kept, in_photo, axes)
            if centre is not None:
                return centre, size
    return _fit_with_padding(subject, largest, photo_size)


def _parts_to_keep(subject: Subject, photo_size: Size) -> list[Array]:
    """Rectangles in level coordinates that the frame should hold, from the most wanted to the least that will do."""
    whole_box = subject.centre + CORNERS[[0, 2]] * subject.box_size / 2
    heads = [_head(subject, room) for room in (1, 0.75, 0.5, 0.25, 0)]
    if not subject.angle:
        return [head.clip(0, photo_size) for head in heads]
    with_box = [np.array([np.minimum(head, whole_box)[0], np.maximum(head, whole_box)[1]]) for head in heads]
    return [*with_box, _head(subject, 0)]


def _fit_with_padding(subject: Subject, largest: Array, photo_size: Size) -> tuple[Array, Array]:
    """A close frame that holds the whole box, and is slid as far into the photo as that allows."""
    axes = rotation(subject.angle)
    around_head = _smallest_around(np.ptp(_head(subject), axis=0), largest)
    size = np.maximum(np.minimum(largest, around_head), _smallest_around(subject.box_size, largest))
    inset = np.minimum(np.abs(axes) @ size, photo_size) / 2
    centre = (axes @ _ideal_centre(subject, size)).clip(inset, photo_size - inset) @ axes
    slack = (size - subject.box_size) / 2
    return centre.clip(subject.centre - slack, subject.centre + slack), size


def _nearest_in_both(target: Array, level: Array, turned: Array, axes: Array) -> Array | None:
    """The point nearest to `target` that lies in two rectangles, or None if they do not overlap.

    Points and the rectangle `level` are in level coordinates. The rectangle `turned` is in the photo's, and `axes`
    converts to those.
    """
    # The answer is the nearest point of one rectangle, or else a point at which an edge of each crosses the other.
    candidates = [target.clip(*level), (axes @ target).clip(*turned) @ axes]
    normals, offsets = np.vstack([np.eye(2), np.eye(2), axes, axes]), np.concatenate([level.ravel(), turned.ravel()])
    crossing = _EDGE_PAIRS[np.abs(np.linalg.det(normals[_EDGE_PAIRS])) > 1e-9]
    points = np.vstack([*candidates, np.linalg.solve(normals[crossing], offsets[crossing, None])[..., 0]])
    points = points[_are_inside(points, level) & _are_inside(points @ axes.T, turned)]
    return points[np.linalg.norm(points - target, axis=1).argmin()] if len(points) else None


def _are_inside(points: Array, rectangle: Array) -> Array:
    return ((points >= rectangle[0] - TOLERANCE / 2) & (points <= rectangle[1] + TOLERANCE / 2)).all(1)
