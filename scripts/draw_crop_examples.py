"""Make the pictures of docs/cropping.md from the example photo."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import facesieve

ROOT = Path(__file__).parents[1]
HEIGHT, GAP, CAPTION_HEIGHT = 168, 12, 24  # Pixels.


def save_row(name: str, pictures: dict[str, Image.Image]) -> None:
    """Put the pictures side by side at one height, each over its caption."""
    widths = [round(picture.width * HEIGHT / picture.height) for picture in pictures.values()]
    row = Image.new("RGB", (sum(widths) + GAP * (len(widths) + 1), GAP + HEIGHT + CAPTION_HEIGHT), "white")
    left = GAP
    for (caption, picture), width in zip(pictures.items(), widths, strict=True):
        row.paste(picture.resize((width, HEIGHT), Image.Resampling.LANCZOS), (left, GAP))
        middle = left + width / 2, GAP + HEIGHT + CAPTION_HEIGHT / 2
        ImageDraw.Draw(row).text(middle, caption, "black", ImageFont.load_default(13), anchor="mm")
        left += width + GAP
    row.save(ROOT / "docs" / name, quality=82, optimize=True)


if __name__ == "__main__":
    photo = Image.open(ROOT / "examples/astronaut.jpg")
    tilted = photo.rotate(-20, Image.Resampling.BICUBIC, fillcolor=photo.getpixel((320, 5))).crop((150, 20, 430, 370))
    save_row(
        "crops.jpg",
        {
            "the photo": photo,
            "no options": facesieve.crop(photo)[0],
            "--size 256": facesieve.crop(photo, size=256)[0],
            "--size 413x531": facesieve.crop(photo, size=(413, 531))[0],
            "--align arcface": facesieve.align(photo)[0],
        },
    )
    near_edge = photo.crop((160, 10, 512, 330))
    save_row(
        "crops-at-the-edge.jpg",
        {
            "a face near the edge": near_edge,
            "--size 256": facesieve.crop(near_edge, size=256)[0],
            "--pad --pad-colour silver": facesieve.crop(near_edge, size=256, pad=True, pad_colour="silver")[0],
            "a tilted face": tilted,
            "--size 256 --level": facesieve.crop(tilted, size=256, level=True)[0],
        },
    )
