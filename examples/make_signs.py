"""Draw a small labelled data set for the tutorial: warning signs among other shapes, with CSV labels."""

import csv
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter


def colour(low: int = 0, high: int = 255) -> tuple[int, ...]:
    return tuple(random.randint(low, high) for _ in range(3))


def draw_scene(path: Path) -> list[tuple[int, int, int, int]]:
    picture = Image.new("RGB", (400, 300), colour(60, 200))
    pen = ImageDraw.Draw(picture)
    for _ in range(40):
        circle = random.randint(0, 400), random.randint(0, 300), random.randint(8, 60)
        pen.regular_polygon(circle, random.choice([3, 4, 6, 30]), random.randint(0, 359), colour(), colour(), 2)
    boxes = []
    for left in random.sample([0, 200], random.randint(1, 2)):
        side = random.randint(40, 110)
        x, y, height = left + random.randint(5, 195 - side), random.randint(5, 295 - side), round(0.87 * side)
        middle = x + side / 2
        pen.polygon([middle, y, x + side, y + height, x, y + height], colour(215), "#c01020", side // 10)
        for top, bottom in ((0.36, 0.66), (0.72, 0.8)):
            pen.line([middle, y + top * height, middle, y + bottom * height], "black", side // 13)
        boxes.append((x, y, x + side, y + height))
    picture.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.2))).save(path)
    return boxes


if __name__ == "__main__":
    random.seed(0)
    for split, count in (("train", 24), ("test", 10)):
        Path("signs", split).mkdir(parents=True, exist_ok=True)
        with Path(f"signs/{split}.csv").open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["filename", "class", "xmin", "ymin", "xmax", "ymax"])
            for name in (f"{split}/{number}.jpg" for number in range(count)):
                rows.writerows([name, "sign", *box] for box in draw_scene(Path("signs", name)))
