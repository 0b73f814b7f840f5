"""Turning a video's detections into boxes that stay on each face, with no gaps and no flicker.

1. Detections are linked into tracks, the weak ones too.
2. A track is *confirmed* by one sure detection, or by weak ones that keep coming. Only confirmed tracks get boxes.
3. Where a confirmed track has no detection, its face is followed by its appearance: forwards, and also backwards from
   the frame that confirmed it. So frames are held back for some seconds before their boxes are given out.
4. Where that fails too, a gap is filled with a straight line, and a track is extended a little at each end.
5. Each box is steadied with its neighbours in time.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.detections import Detections
from facesieve.geometry import centres, from_centres, intersections, ious, sizes
from facesieve.video.appearance import GrayFrame
from facesieve.video.motion import Motion
from facesieve.video.tracking import Track, Tracker

_HELD_FRAMES = 150
_EXTENSION = 0.3  # Seconds.
_EVIDENCE_MEMORY = 0.5  # Seconds. A track's evidence is its mean confidence over about this long.
_EVIDENCE_FACTOR = 1.5  # A video has many chances for a false detection, so a track needs more than a photo's box.
_FIRST_FRAME_WEIGHT = 0.5  # A shot may be short, so its first frame counts this much.
_WEAKEST_LINKED = 0.5  # Of the needed confidence. The boxes of weaker detections are too inexact to follow.
_WEAK_LIFE = 5.0  # Seconds. A track that was never sure ends this long after its last evidence.
_SAME_FACE_IOU, _INSIDE = 0.4, 0.8  # Half of that IoU is enough for a box that is this far inside the other.
# Near a detection in time, a face may be changing, and a fair likeness will do. Further off, it would be background.
_FAIR_LIKENESS, _NEAR_IN_TIME, _CLOSE_LIKENESS = 0.65, 0.7, 0.85
_UNSURE_GROWTH = 1.15  # Without a sure detection, a box is less exact, so it is made this much larger.
_STEADYING_FRAMES = 3  # On each side.


@dataclass(frozen=True)
class Sighting:
    """What was seen in one frame."""

    time: float
    found: Detections
    motion: Motion
    gray: GrayFrame
    is_full_search: bool = True  # A quicker search may miss small faces, so its misses count against no track.


@dataclass(eq=False)
class _HeldFrame:
    time: float
    gray: GrayFrame
    motion: Motion
    boxes: dict[Track, Array] = field(default_factory=dict)  # Of confirmed tracks. They may reach outside the frame.
    sure_tracks: set[Track] = field(default_factory=set)  # Those with a sure detection in this frame.

    def track_on(self, box: Array) -> Track | None:
        """A track whose box in this frame is on the same face."""
        others = np.array(list(self.boxes.values())).reshape(-1, 4)
        is_inside = intersections(box[None], others)[0] > _INSIDE * sizes(box[None]).prod()
        is_same = ious(box[None], others)[0] > np.where(is_inside, _SAME_FACE_IOU / 2, _SAME_FACE_IOU)
        return list(self.boxes)[is_same.argmax()] if is_same.any() else None

    def box_to_cover(self, track: Track) -> Array:
        box = self.boxes[track][None]
        return from_centres(centres(box), sizes(box) * (1 if track in self.sure_tracks else _UNSURE_GROWTH))[0]


@dataclass
class _Face:
    """What is known of a track besides its place."""

    template: Floats | None = None  # Set once the track is confirmed.
    evidence: float = 0.0
    last_evidence: float = 0.0  # In seconds.
    last_detected: float = 0.0


class Follower:
    """`needed` gives the confidence from which each of some boxes is worth covering in a photo."""

    def __init__(self, size: tuple[int, int], sure: float, needed: Callable[[Array], Array]) -> None:
        self._size, self._sure, self._needed = size, sure, needed
        self._tracker = Tracker()
        self._faces: dict[Track, _Face] = {}
        self._held: deque[_HeldFrame] = deque()
        self._given: deque[_HeldFrame] = deque(maxlen=_STEADYING_FRAMES)
        self._last_full_search = 0.0

    def follow(self, sightings: Iterable[Sighting]) -> Iterator[tuple[float, Detections]]:
        """Yield each frame's time and its boxes. A box has its track's highest confidence."""
        for sighting in sightings:
            self._add(sighting)
            if len(self._held) > _HELD_FRAMES:
                yield self._give_oldest()
        while self._held:
            yield self._give_oldest()

    def _add(self, sighting: Sighting) -> None:
        frame = _HeldFrame(sighting.time, sighting.gray, sighting.motion)
        self._held.append(frame)
        found = sighting.found[sighting.found.confidence >= _WEAKEST_LINKED * self._needed(sighting.found.xyxy)]
        tracks = self._tracker.update(found, frame.time, frame.motion)
        confidences = dict(zip(tracks, found.confidence.tolist(), strict=True))
        self._faces = {track: self._faces.get(track) or _Face() for track in self._tracker.tracks}
        if sighting.is_full_search:
            self._weigh_evidence(confidences, frame.time)

        for track in sorted(self._faces, key=lambda track: -track.confidence):
            face, confidence = self._faces[track], confidences.get(track, 0.0)
            is_sure = track in confidences and confidence >= self._sure
            frame.sure_tracks.update([track] if is_sure else [])
            other = frame.track_on(track.box)
            if other and not (is_sure and other in frame.sure_tracks):  # Two tracks are on one face.
                if is_sure:
                    frame.boxes[other] = _enclosing(np.array([frame.boxes[other], track.box]))
                self._end(track)
            elif face.template is not None:
                self._continue(track, face, face.template, confidence)
            elif is_sure or (track in confidences and self._has_evidence(track, face)):
                face.template = frame.gray.sample(track.box)
                face.last_evidence = face.last_detected = frame.time
                frame.boxes[track] = track.box
                self._follow_backwards(track, face.template)

    def _weigh_evidence(self, confidences: dict[Track, float], time: float) -> None:
        # In a slow video, such as a slide show, one frame is all the evidence that there will be.
        weight = min((time - self._last_full_search) / _EVIDENCE_MEMORY, 1)
        weight = max(weight, _FIRST_FRAME_WEIGHT) if self._held[-1].motion.is_cut else weight
        self._last_full_search = time
        for track, face in self._faces.items():
            face.evidence += weight * (confidences.get(track, 0.0) - face.evidence)

    def _has_evidence(self, track: Track, face: _Face) -> bool:
        return face.evidence >= _EVIDENCE_FACTOR * self._needed(track.box[None])[0]

    def _continue(self, track: Track, face: _Face, template: Floats, confidence: float) -> None:
        """Give a confirmed track its box in the newest frame."""
        frame = self._held[-1]
        if self._has_evidence(track, face):
            face.last_evidence = frame.time
        elif track.confidence < self._sure and frame.time - face.last_evidence > _WEAK_LIFE:
            self._end(track)
            return
        if confidence >= self._needed(track.box[None])[0]:
            face.last_detected = frame.time
        likeness = _likeness_needed(frame.time - face.last_detected)
        # A detection far weaker than the track's best is often of only a part of the face, so appearance comes first.
        if confidence >= min(self._sure, track.confidence / 2):
            face.template = frame.gray.sample(track.box)
        elif (box := frame.gray.find(template, self._expected(track), likeness)) is not None:
            track.see_at(box, frame.time)
        if not track.frames_unseen:
            frame.boxes[track] = track.box
            self._fill_gap(track)
        elif frame.time - track.last_seen <= _EXTENSION or track.frames_unseen == 1:
            frame.boxes[track] = track.box

    def _expected(self, track: Track) -> Array:
        """The track's box, at the size that it had in the frame before."""
        before = self._held[-2].boxes.get(track, track.box)[None]
        return (before + np.tile(centres(track.box[None]) - centres(before), 2))[0]

    def _fill_gap(self, track: Track) -> None:
        """Join the track's newest box to its last one before, with a straight line."""
        gap: list[_HeldFrame] = []
        for frame in reversed(list(self._held)[:-1]):
            if track in frame.boxes:
                for step, between in enumerate(gap, 1):
                    between.boxes[track] = track.box + (frame.boxes[track] - track.box) * step / (len(gap) + 1)
                return
            gap.append(frame)

    def _follow_backwards(self, track: Track, template: Floats) -> None:
        """Give a newly confirmed track its boxes in the held frames of this shot."""
        later, *earlier = reversed(self._held)
        box, velocity, last_seen, frames_unseen = track.box, -track.velocity, later.time, 0
        for frame in earlier:
            if later.motion.is_cut:
                return
            expected = box + np.tile(velocity - later.motion.shift, 2)
            found = frame.gray.find(template, expected, _likeness_needed(self._held[-1].time - frame.time))
            if found is not None:
                velocity = velocity + (centres(found[None]) - centres(expected[None]))[0] / 2
                box, last_seen, frames_unseen = found, frame.time, 0
            elif frames_unseen and last_seen - frame.time > _EXTENSION:
                return
            else:
                box, frames_unseen = expected, frames_unseen + 1
            if not frame.track_on(box):
                frame.boxes[track] = box
            later = frame

    def _end(self, track: Track) -> None:
        self._tracker.tracks.remove(track)

    def _give_oldest(self) -> tuple[float, Detections]:
        frame = self._held.popleft()
        around = [*self._given, frame, *(self._held[i] for i in range(min(_STEADYING_FRAMES, len(self._held))))]
        tracks = sorted(frame.boxes, key=lambda track: -track.confidence)
        boxes = np.array([_steadied(track, around, len(self._given)) for track in tracks], np.float32).reshape(-1, 4)
        self._given.append(frame)
        faces = Detections(
            boxes.clip(0, np.array(self._size * 2, np.float32)),
            np.array([track.confidence for track in tracks], np.float32),
            labels=np.array([track.label for track in tracks], str),
            track_ids=np.array([track.id for track in tracks], int),
        )
        return frame.time, faces[(sizes(faces.xyxy) >= 2).all(1)]


def _likeness_needed(seconds_from_detection: float) -> float:
    return _FAIR_LIKENESS if seconds_from_detection <= _NEAR_IN_TIME else _CLOSE_LIKENESS


def _steadied(track: Track, frames: list[_HeldFrame], middle: int) -> Array:
    """The box that holds the track's boxes in all these frames, once its steady movement is taken out of them."""
    steps = np.array([index - middle for index, frame in enumerate(frames) if track in frame.boxes])
    boxes = np.array([frame.box_to_cover(track) for frame in frames if track in frame.boxes])
    offsets = steps - steps.mean()
    velocity = offsets @ centres(boxes) / max(offsets @ offsets, 1e-9)
    return _enclosing(boxes - np.tile(np.outer(steps, velocity), 2))


def _enclosing(boxes: Array) -> Array:
    return np.r_[boxes[:, :2].min(0), boxes[:, 2:].max(0)]
