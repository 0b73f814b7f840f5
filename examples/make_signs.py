"""Draw a small labelled data set for the tutorial: warning signs among other shapes, with CSV labels."""

import argparse
import csv
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

# The symbol of each class, as lines through x, y, x, y... on a grid from -1 to 1.
SYMBOLS = {
    "danger": [(0, -1, 0, 0.4), (0, 0.7, 0, 1)],
    "bend-left": [(0.6, 1, 0.6, -0.3, -0.8, -0.3)],
    "bend-right": [(-0.6, 1, -0.6, -0.3, 0.8, -0.3)],
    "crossroads": [(0, -1, 0, 1), (-1, 0.2, 1, 0.2)],
    "side-road-left": [(0, -1, 0, 1), (-1, 0.2, 0, 0.2)],
    "side-road-right": [(0, -1, 0, 1), (0, 0.2, 1, 0.2)],
    "junction": [(0, -0.4, 0, 1), (-0.8, -0.4, 0.8, -0.4)],
    "fork": [(0, 1, 0, 0.2, -0.6, -0.6), (0, 0.2, 0.6, -0.6)],
    "level-crossing": [(-0.8, 1, 0.6, -0.6), (0.8, 1, -0.6, -0.6)],
    "two-way": [(-0.4, -0.7, -0.4, 1), (0.4, -0.7, 0.4, 1)],
    "bump": [(-1, 0.8, -0.5, 0.8, 0, 0, 0.5, 0.8, 1, 0.8)],
    "dip": [(-1, 0.1, -0.5, 0.1, 0, 0.9, 0.5, 0.1, 1, 0.1)],
}


def colour(low: int = 0, high: int = 255) -> tuple[int, ...]:
    return tuple(random.randint(low, high) for _ in range(3))


def draw_scene(path: Path, classes: list[str]) -> list[tuple[str, int, int, int, int]]:
    picture = Image.new("RGB", (400, 300), colour(60, 200))
    pen = ImageDraw.Draw(picture)
    for _ in range(40):
        circle = random.randint(0, 400), random.randint(0, 300), random.randint(8, 60)
        pen.regular_polygon(circle, random.choice([3, 4, 6, 30]), random.randint(0, 359), colour(), colour(), 2)
    boxes = []
    for left in random.sample([0, 200], random.randint(1, 2)):
        side, name = random.randint(40, 110), random.choice(classes)
        x, y, height = left + random.randint(5, 195 - side), random.randint(5, 295 - side), round(0.87 * side)
        pen.polygon([x + side / 2, y, x + side, y + height, x, y + height], colour(215), "#c01020", side // 12)
        middle = x + side / 2, y + 0.63 * height
        for line in SYMBOLS[name]:
            pen.line([middle[i % 2] + 0.16 * side * value for i, value in enumerate(line)], "black", side // 15)
        boxes.append((name, x, y, x + side, y + height))
    picture.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.2))).save(path)
    return boxes


def make_signs(folder: Path, classes: int, images: int) -> None:
    """Write `images` to train on, and half as many to test on."""
    random.seed(0)
    for split, count in (("train", images), ("test", images // 2)):
        (folder / split).mkdir(parents=True, exist_ok=True)
        with (folder / f"{split}.csv").open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["filename", "class", "xmin", "ymin", "xmax", "ymax"])
            for name in (f"{split}/{number}.jpg" for number in range(count)):
                rows.writerows([name, *box] for box in draw_scene(folder / name, list(SYMBOLS)[:classes]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=3, choices=range(1, len(SYMBOLS) + 1))
    parser.add_argument("--images", type=int, default=30)
    arguments = parser.parse_args()
    make_signs(Path("signs"), arguments.classes, arguments.images)
