"""Reports: sections of plots, tables, pictures and claims, as one self-contained page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from facesieve.arrays import Array
from facesieve.files import PathLike, write_file
from facesieve.text import printable


@dataclass(frozen=True)
class Table:
    type: ClassVar = "table"
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Claim:
    type: ClassVar = "claim"
    text: str
    verdict: str
    evidence: str


@dataclass(frozen=True)
class Plot:
    """`series` has the xs and ys of each line. A series of one or two points is drawn as marks."""

    type: ClassVar = "plot"
    title: str
    x_label: str
    y_label: str
    series: dict[str, tuple[Any, Any]]
    x_scale: str = "linear"
    y_scale: str = "linear"

    def draw(self) -> Figure:
        figure = Figure(figsize=(8, 4.2), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=self.x_label, ylabel=self.y_label, xscale=self.x_scale, yscale=self.y_scale)
        lines = [axes.plot(xs, ys, "-" if len(xs) > 2 else "*")[0] for xs, ys in self.series.values()]
        axes.grid(alpha=0.3)
        for label in figure.legend(lines, map(printable, self.series), loc="outside right upper", fontsize=8).texts:
            label.set_parse_math(False)
        return figure


@dataclass(frozen=True)
class CurveGrid:
    """A small plot for each pixel; `curves` is (rows, columns, points), with NaN for none."""

    type: ClassVar = "curve-grid"
    title: str
    curves: Array

    def draw(self) -> Figure:
        rows, columns, points = self.curves.shape
        figure = Figure(figsize=(8, 8 * rows / columns), layout="constrained")
        axes = figure.subplots()
        y, x, step = np.indices(self.curves.shape)
        heights = 0.45 * self.curves / max(np.nanmax(np.abs(self.curves)), 1e-12)
        axes.plot(
            (x + 0.05 + 0.9 * step / points).reshape(-1, points).T,
            (heights - y - 0.5).reshape(-1, points).T,
            "k",
            lw=0.7,
        )
        axes.set(xticks=range(columns + 1), yticks=range(-rows, 1), xticklabels=[], yticklabels=[])
        axes.set(xlim=(0, columns), ylim=(-rows, 0))
        axes.grid(alpha=0.4)
        return figure


@dataclass(frozen=True)
class Gallery:
    """Captioned pictures: PIL images, or arrays, which are stretched to their own range."""

    type: ClassVar = "gallery"
    title: str
    pictures: Sequence[tuple[str, Image.Image | Array]]


Item = Table | Claim | Plot | CurveGrid | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    items: Sequence[Item]


def write_html(path: PathLike, title: str, introduction: str, sections: Sequence[Section]) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html").render(
        title=title, introduction=introduction, sections=sections, figure_url=_figure_url, picture_url=_picture_url
    )
    write_file(path, page.encode(errors="backslashreplace"))


def _figure_url(figure: Figure) -> str:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=100)
    return _png_url(stream)


def _picture_url(picture: Image.Image | Array) -> str:
    if isinstance(picture, np.ndarray):
        low, high = float(np.nanmin(picture)), float(np.nanmax(picture))
        gray = np.nan_to_num(255 * (picture - low) / max(high - low, 1e-12))
        picture = Image.fromarray(np.dstack([gray, 255 * ~np.isnan(picture)]).astype(np.uint8))
    stream = io.BytesIO()
    picture.save(stream, "PNG")
    return _png_url(stream)


def _png_url(stream: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()
