"""Linking each frame's detections to those of the frames before. The detections of one object form a *track*."""

from dataclasses import dataclass, field

import numpy as np

from facesieve.arrays import Array
from facesieve.detections import Detections
from facesieve.geometry import centres, from_centres, ious, sizes
from facesieve.video.motion import Motion

LONGEST_GAP = 1.0
"""A track ends when its object has not been seen for this many seconds."""

_LEAST_IOU = 0.25
_WIDENING = 1.5  # Boxes are enlarged before they are compared, so that a fast object still overlaps its last place.
_VELOCITY_WEIGHT = 0.4  # How much the latest step counts in a track's velocity.
_COASTING = 0.9  # An unseen object is taken to slow down by this factor in each frame.


@dataclass(eq=False)
class Track:
    id: int
    label: str | None
    box: Array  # Where the object is, or is expected, in the current frame.
    confidence: float  # The highest so far.
    last_seen: float  # In seconds.
    frames_unseen: int = 0
    velocity: Array = field(default_factory=lambda: np.zeros(2))  # Pixels a frame, besides the camera's movement.

    def see_at(self, box: Array, time: float) -> None:
        surprise = centres(box[None])[0] - centres(self.box[None])[0]
        self.velocity = self.velocity + _VELOCITY_WEIGHT * surprise / max(self.frames_unseen, 1)
        self.box, self.last_seen, self.frames_unseen = box.astype(float), time, 0


class Tracker:
    """Tracks are numbered from 1, and no number is used twice. Every track ends at a cut."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._count = 0

    def update(self, found: Detections, time: float, motion: Motion) -> list[Track]:
        """Go on to the next frame, and return the track of each of its detections, which must be best first."""
        self.tracks = [] if motion.is_cut else [t for t in self.tracks if _is_alive(t, time)]
        for track in self.tracks:
            track.velocity = track.velocity * (_COASTING if track.frames_unseen else 1)
            track.box = track.box + np.tile(motion.shift + track.velocity, 2)
            track.frames_unseen += 1

        overlaps = ious(_widened(found.xyxy), _widened(np.array([track.box for track in self.tracks]).reshape(-1, 4)))
        # A confident track has the first claim, so that a stray weak one cannot take its face.
        claims = (overlaps >= _LEAST_IOU) * overlaps * [1 + track.confidence for track in self.tracks]
        if found.labels is not None:
            claims *= found.labels[:, None] == np.array([track.label for track in self.tracks], object)
        linked = _pair_greedily(claims * (1 + found.confidence[:, None]))
        earlier, tracks = list(self.tracks), []
        for index, (box, confidence) in enumerate(zip(found.xyxy, found.confidence.tolist(), strict=True)):
            if index in linked:
                track = earlier[linked[index]]
                track.see_at(box, time)
                track.confidence = max(track.confidence, confidence)
            else:
                self._count += 1
                label = None if found.labels is None else str(found.labels[index])
                track = Track(self._count, label, box.astype(float), confidence, time)
                self.tracks.append(track)
            tracks.append(track)
        return tracks


def _is_alive(track: Track, time: float) -> bool:
    return not track.frames_unseen or time - track.last_seen <= LONGEST_GAP


def _widened(boxes: Array) -> Array:
    return from_centres(centres(boxes), _WIDENING * sizes(boxes))


def _pair_greedily(claims: Array) -> dict[int, int]:
    """A column for each row that has a claim, taking the strongest claims first, and each column once."""
    rows, columns = np.nonzero(claims)
    pairs: dict[int, int] = {}
    taken = set()
    for index in np.argsort(-claims[rows, columns], kind="stable").tolist():
        row, column = int(rows[index]), int(columns[index])
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return pairs
