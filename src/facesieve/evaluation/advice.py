"""What to do about each cause of misses."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.evaluation.matching import Matches
from facesieve.evaluation.misses import Cause, Miss, Search
from facesieve.geometry import ious, sizes
from facesieve.options import SMALLEST_SIZE

_MORE_EXAMPLES = "train on more objects like these"
_LEAST_GAIN_IN_F1 = 0.01
_MERGED_IOU = 0.3  # About where the merge rules start to suppress a box.


def advise(
    misses: Sequence[Miss],
    examples: Sequence[Example],
    detections: Sequence[Detections],
    matches: Matches,
    threshold: float,
    search: Search | None,
) -> dict[Cause, str]:
    """A few sentences for each cause that occurs, in the order of `Cause`."""
    advice: dict[Cause, str] = {}
    for cause in Cause:
        if not (own := [miss for miss in misses if miss.cause is cause]):
            continue
        match cause:
            case Cause.OUTSIDE_SIZES if search:
                advice[cause] = _on_sizes(own, examples, search)
            case Cause.NEVER_A_CANDIDATE if search:
                advice[cause] = _on_first_stage(search)
            case Cause.REJECTED_LATER if search:
                advice[cause] = _on_later_stages(own, detections, search)
            case Cause.NOT_FOUND:
                advice[cause] = "They have no result of their own. Results made with a lower threshold may say more."
            case Cause.UNDER_THRESHOLD:
                advice[cause] = _on_threshold(matches, threshold)
            case Cause.BADLY_BOXED:
                advice[cause] = _on_boxes(own, detections)
            case Cause.WRONG_CLASS:
                advice[cause] = _on_classes(own, detections, threshold)
    return advice


def _on_sizes(misses: Sequence[Miss], examples: Sequence[Example], search: Search) -> str:
    heights = np.array([miss.box[3] - miss.box[1] for miss in misses])
    least, greatest = np.array([search.heights(examples[miss.image], miss.box) for miss in misses]).T
    is_small = heights < least
    is_over_max_size = ~is_small & (greatest == search.options.get("max_size"))
    sentences = []
    if is_small.any():
        size = max(math.floor(np.quantile(heights[is_small], 0.1, method="lower")), SMALLEST_SIZE)
        sentences.append(
            f"{is_small.sum():,} too small: the search starts at a height of {least[is_small].max():.0f} pixels. "
            f"Try --min-size {size}; halving it takes about four times as long."
        )
    if is_over_max_size.any():
        size = math.ceil(heights[is_over_max_size].max())
        sentences.append(f"{is_over_max_size.sum():,} too large: try --max-size {size}.")
    if count := (~is_small & ~is_over_max_size).sum():
        sentences.append(f"{count:,} too tall for a box of the model's shape to fit the image: {_MORE_EXAMPLES}.")
    return " ".join(sentences)


def _on_first_stage(search: Search) -> str:
    tries = [] if search.options.get("effort") == "thorough" else ["--effort thorough"]
    tries += [] if search.options.get("rotation") == "any" else ["--rotation any if they are tilted"]
    remedy = f"Try {', and '.join(tries)}. Otherwise" if tries else "To find them,"
    return f"The first stage proposed no box for them. {remedy} {_MORE_EXAMPLES}, in the same poses and shapes."


def _on_later_stages(misses: Sequence[Miss], detections: Sequence[Detections], search: Search) -> str:
    sentences = ["The first stage proposed them, but they were dropped afterwards."]
    if crowded := sum(bool((ious(detections[m.image].xyxy, m.box[None]) > _MERGED_IOU).any()) for m in misses):
        sentences.append(f"Of these, {crowded:,} overlap another detection, and may have been merged with it.")
    sentences.append(
        f"To keep them, {_MORE_EXAMPLES}, and box every object in the training images, "
        "since one without a box is learned as background."
    )
    if search.detector.window.is_scanned:  # Otherwise it is a network already.
        sentences.append("For objects that vary a lot, train with --recipe network.")
    return " ".join(sentences)


def _on_threshold(matches: Matches, threshold: float) -> str:
    """Suggest the threshold with the best F1, among round ones that are lower."""
    scale = 10.0 ** (np.floor(np.log10(np.abs(matches.confidence).clip(1e-6))) - 1)
    lower = np.unique(np.floor(matches.confidence / scale) * scale)  # Rounded down to two digits.
    options = np.append(threshold, lower[lower < threshold][::-1])
    counts = np.searchsorted(-matches.confidence, -options.astype(np.float32), side="right")
    hits = np.append(0, np.cumsum(matches.hits))[counts]
    f1 = 2 * hits / (counts + matches.object_count)
    best = f1.argmax()
    if f1[best] < f1[0] + _LEAST_GAIN_IN_F1:
        return (
            "They were found with too little confidence. A lower --threshold finds them, but adds too many false "
            f"positives to raise F1 here; {_MORE_EXAMPLES}."
        )
    return (
        f"They were found with too little confidence. --threshold {options[best]:.2g} has the best F1 on these images: "
        f"it finds {hits[best] - hits[0]:,} more, and adds {counts[best] - counts[0] - hits[best] + hits[0]:,} false."
    )


def _on_boxes(misses: Sequence[Miss], detections: Sequence[Detections]) -> str:
    found = np.array([detections[miss.image].xyxy[miss.detection] for miss in misses])
    width, height = np.median(sizes(found) / sizes(np.array([miss.box for miss in misses])).clip(1), axis=0)
    return (
        f"A box overlaps them, but with an IoU under 0.5. It is typically {width:.0%} as wide as the label and "
        f"{height:.0%} as tall. Check that these boxes are drawn by the same rule as the training boxes, and "
        f"{_MORE_EXAMPLES}."
    )


def _on_classes(misses: Sequence[Miss], detections: Sequence[Detections], threshold: float) -> str:
    found = [detections[miss.image][miss.detection].to_records()[0] for miss in misses]
    pairs = Counter((miss.label, record["label"]) for miss, record in zip(misses, found, strict=True))
    commonest = ", ".join(f"{true} as {given} ({count})" for (true, given), count in pairs.most_common(3))
    faint = sum(record["confidence"] < threshold for record in found)
    note = f"The confusion matrix leaves out the {faint:,} under the threshold. " if faint else ""
    return (
        f"Most often: {commonest}. {note}Check the labels of these classes, and train on more of both. "
        "If people cannot tell two classes apart either, give them one name."
    )
