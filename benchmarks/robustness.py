"""Hard cases, for facesieve at its default threshold and for its peers at equal false positives."""

import re
from dataclasses import replace

import numpy as np
from measuring import data_parser, decoded, read, rescaled
from peers import entrants
from PIL import Image, ImageOps

import facesieve
from facesieve.datasets.example import Example
from facesieve.evaluation import match
from facesieve.geometry import centres, ious, sizes
from facesieve.training.recipes.face_photos import read_masked

FIELD = r"facesieve|^YuNet-s, (ONNX|scaled by 0.5)|^SCRFD-0.5G"
FACE_HEIGHT, SURROUNDINGS = 100, 150  # Pixels.


def surroundings_of(example, index):
    """The photo around one face, scaled until the face is FACE_HEIGHT tall, with only that face's box."""
    box = example.boxes[index : index + 1]
    scale, (height, width) = FACE_HEIGHT / sizes(box)[0, 1], example.image.shape[:2]
    reach = SURROUNDINGS / scale * np.array([-1, -1, 1, 1])
    left, top, right, bottom = (box[0] + reach).clip(0, [width, height] * 2).astype(int)
    return rescaled(Example.of(example.image[top:bottom, left:right], box - [left, top] * 2), scale)


def faces_where(examples, is_chosen, least_height=50):
    return [
        surroundings_of(example, index)
        for example in examples
        for index, (box, info) in enumerate(zip(example.boxes, example.box_info, strict=True))
        if not example.ignored[index] and box[3] - box[1] >= least_height and is_chosen(info)
    ]


def is_clear(info):
    marks = info.attributes
    return marks["blur"] < 2 and not marks["occlusion"] and not marks["atypical_pose"]


def places_on_face(face):
    """Each pixel's x and y from the face's centre, in half its width and half its height."""
    y, x = np.indices(face.image.shape[:2]) + 0.5
    return np.moveaxis((np.dstack([x, y]) - centres(face.boxes)) / (sizes(face.boxes) / 2), -1, 0)[..., None]


def with_pixels(face, pixels):
    return replace(face, image=np.rint(pixels).astype(np.uint8))


def darkened(face):
    return with_pixels(face, face.image * 0.1)


def half_shaded(face):
    return with_pixels(face, face.image * np.where(places_on_face(face)[0] < 0, 0.25, 1))


def backlit(face):
    x, y = places_on_face(face)
    return with_pixels(face, np.where(x**2 + (y + 0.1) ** 2 < 1.3**2, face.image * 0.25, 245))


def without_top(face):
    top = max(round(face.boxes[0, 1] + FACE_HEIGHT / 4), 0)
    return Example.of(face.image[top:], (face.boxes - [0, top] * 2).clip(min=0))


def has_dark_mask(face):
    x, y = places_on_face(face)
    return np.median(face.image[((abs(x) < 0.5) & (y > 0.2) & (y < 0.8))[..., 0]]) < 60


def cases(data, split):
    """For each case, examples of one face each."""
    wider = read(data / split / "wider")
    clear = faces_where(wider, is_clear)
    with_masks = [replace(example, image=example.rgb()) for example in read_masked(data, held_out=True)]
    masked = faces_where(with_masks, lambda info: info.label in ("HaveMask", "with_mask"))
    return {
        "Clear faces": clear,
        "The photo times 0.1": list(map(darkened, clear)),
        "Half of the face in shadow": list(map(half_shaded, clear)),
        "A dark head on a near-white ground": list(map(backlit, clear)),
        "The top quarter cut off": list(map(without_top, clear)),
        "Masks": masked,
        "Dark masks": list(filter(has_dark_mask, masked)),
    }


def still_lifes(data):
    """Large pictures without people: fruit at 12 megapixels, as single photos and as sheets of twelve."""
    photos = [Image.open(file).convert("RGB") for file in sorted((data / "more/fruit").glob("train_zip/**/*.jpg"))]
    for photo in photos[::24]:
        yield np.asarray(ImageOps.fit(photo, (4000, 3000), Image.Resampling.BICUBIC))
    for first in range(0, 120, 12):
        tiles = np.array([ImageOps.fit(photo, (1000, 1000)) for photo in photos[first : first + 12]])
        yield np.vstack([np.hstack(row) for row in tiles.reshape(3, 4, 1000, 1000, 3)])


def at_false_positives(entrant, validation, allowed):
    """The entrant's detector, at the threshold that makes `allowed` false positives on the validation photos."""
    matches = match(validation, [entrant.detect_all(example.image) for example in validation])
    threshold = matches.confidence[~matches.hits][allowed]

    def detect(image):
        found = entrant.detect_all(image)
        return found[found.confidence > threshold]

    return detect


def matches_of(detect, examples):
    return match(examples, [detect(example.image) for example in examples])


def rows(data, split, detectors):
    """Each row's name, and a figure for each detector."""
    for name, faces in cases(data, split).items():
        yield f"{name} ({len(faces)})", [100 * matches_of(detect, faces).recall() for detect in detectors]

    wider = read(data / split / "wider")
    posed = np.array([b.attributes["atypical_pose"] for e in wider for b in e.only(~e.ignored).box_info], bool)
    yield f"Unusual poses ({posed.sum()})", [100 * matches_of(d, wider).found()[posed].mean() for d in detectors]

    crops = read(data / split / "fairface")
    groups = np.array([crop.group for crop in crops])
    for name, examples in (("FairFace", crops), ("FairFace times 0.1", list(map(darkened, crops)))):
        found = [matches_of(detect, examples).found() for detect in detectors]
        recalls = 100 * np.array([[hits[groups == group].mean() for group in np.unique(groups)] for hits in found])
        yield f"{name}: the worst group", recalls.min(1)
        yield f"{name}: the best group", recalls.max(1)

    counts = [[len(detect(image)) for detect in detectors] for image in still_lifes(data)]
    yield "False faces in a 12 MP still life", np.mean(counts, 0)
    raccoons = decoded([Example.of(file) for file in sorted((data / "more/raccoon/images").iterdir())])
    yield (
        f"Detections in {len(raccoons)} photos of raccoons",
        [sum(len(d(e.image)) for e in raccoons) for d in detectors],
    )


def swapped_channels(entrant, wider):
    right, wrong = (
        match(wider, [entrant.detect_all(np.ascontiguousarray(e.image[..., order])) for e in wider]).average_precision()
        for order in ([0, 1, 2], [2, 1, 0])
    )
    return 100 * (right - wrong)


def sure_faces_lost(detector, wider):
    """Faces with a confidence of 0.95 at one effort, that a greater effort or any rotation does not return."""
    searches = [{"effort": "fast"}, {"effort": "balanced"}, {"effort": "thorough"}]
    searches.append({"effort": "thorough", "rotation": "any"})
    sure = lost = 0
    for example in wider:
        found = [detector.detect(example.image, **search) for search in searches]
        for index, lesser in enumerate(found[:-1]):
            boxes = lesser.xyxy[(lesser.confidence >= 0.95) & (sizes(lesser.xyxy)[:, 1] >= detector.min_size)]
            for greater in found[index + 1 :]:
                sure, lost = sure + len(boxes), lost + (ious(boxes, greater.xyxy).max(1, initial=0) < 0.35).sum()
    print(f"\nA greater effort or any rotation loses a sure face in {lost} of {sure} comparisons.")


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--model", default="face")
    parser.add_argument("--split", default="test", choices=("test", "val"))
    parser.add_argument("--only", default=FIELD, metavar="REGEX")
    given = parser.parse_args()
    model, val = facesieve.load(given.model), read(given.data / "val/wider")
    budget = int((~matches_of(model.detect, val).hits).sum())
    field = [entrant for entrant in entrants(given.data, given.model) if re.search(given.only, entrant.name)]
    calls = [e.detect if e.family == given.model else at_false_positives(e, val, budget) for e in field]
    print(f"The peers are set to {budget} false positives on val/wider, as many as facesieve's default makes.\n")
    print(f"| Case | {' | '.join(entrant.name for entrant in field)} |\n|---|{'--:|' * len(field)}")
    for label, figures in rows(given.data, given.split, calls):
        print(f"| {label} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)
    photos = read(given.data / given.split / "wider")
    print(f"| Points of ap35 lost to BGR | {' | '.join(f'{swapped_channels(e, photos):.1f}' for e in field)} |")
    sure_faces_lost(model, photos)
