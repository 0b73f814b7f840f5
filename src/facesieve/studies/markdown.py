"""A study's report as Markdown. It has the plots but no galleries, which may show photos that cannot be published."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from PIL import Image, PngImagePlugin

from facesieve.evaluation.report import Claim, CurveGrid, Plot, Section, Table
from facesieve.files import FileKind, check_output, write_file

_FIGURE = FileKind("figure", rb"(?s)\x89PNG.{0,200}tEXtSoftware\x00facesieve study")


def write_markdown(
    path: Path, title: str, introduction: str, sections: Mapping[str, Section], *, overwrite: bool
) -> None:
    """Write the page, and its plots in `figures/` beside it."""
    blocks = [f"# {title}", introduction]
    for name, section in sections.items():
        blocks += f"## {section.title}", section.text
        for item in section.items:
            if isinstance(item, Table):
                blocks += f"{item.title}:", _table(item)
            elif isinstance(item, Plot | CurveGrid):
                words = "-".join(re.findall(r"[a-z0-9]+", item.title.lower()))
                figure = f"figures/{path.stem}-{name}-{words}.png"
                check_output(path.parent / figure, _FIGURE, overwrite=overwrite)
                write_file(path.parent / figure, _small_png(item))
                blocks.append(f"![{item.title}]({figure})")
        blocks += _claims(section)
    write_file(path, ("\n\n".join(blocks) + "\n").encode())


def _claims(section: Section) -> Iterator[str]:
    if rows := [(c.text, f"**{c.verdict}**", c.evidence) for c in section.items if isinstance(c, Claim)]:
        yield _table(Table("", ("Claim", "Verdict", "Evidence"), rows))


def _table(table: Table) -> str:
    rows = table.columns, ["---"] * len(table.columns), *table.rows
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |" for row in rows)


def _small_png(plot: Plot | CurveGrid) -> bytes:
    figure, drawn, small = plot.draw(), io.BytesIO(), io.BytesIO()
    figure.suptitle(plot.title, fontsize=11)
    figure.savefig(drawn, format="png", dpi=80)
    label = PngImagePlugin.PngInfo()
    label.add_text("Software", "facesieve study")
    with Image.open(drawn) as picture:
        picture.convert("RGB").quantize(32, Image.Quantize.FASTOCTREE).save(small, "PNG", optimize=True, pnginfo=label)
    return small.getvalue()
