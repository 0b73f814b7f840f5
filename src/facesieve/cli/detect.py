import contextlib
import enum
import sys
from pathlib import Path
from typing import Annotated

import typer

from facesieve.batch import detect_files
from facesieve.cli.reporting import FAILED, complain
from facesieve.detector import Effort, Rotation
from facesieve.inputs import find_images
from facesieve.loading import DEFAULT_MODEL, load
from facesieve.results import FORMATS, open_results

Format = enum.StrEnum("Format", list(FORMATS))  # type: ignore[misc]


def detect(
    paths: Annotated[list[Path], typer.Argument(help="Image files, or folders to search.", readable=False)],
    model: Annotated[str, typer.Option(help="A shipped model's name, or a file.")] = DEFAULT_MODEL,
    effort: Annotated[Effort, typer.Option(help="More effort finds more, and takes longer.")] = "balanced",
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="The least confidence, 0 to 1.")
    ] = None,
    min_size: Annotated[float | None, typer.Option(metavar="PX", help="The smallest box height.")] = None,
    max_size: Annotated[float | None, typer.Option(metavar="PX", help="The largest box height.")] = None,
    rotation: Annotated[Rotation, typer.Option(help="The poses to search for.")] = "upright",
    form: Annotated[Format, typer.Option("--format", help="How to write the results.")] = Format["table"],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the results to this file.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save a marked copy of each image here.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Cores to use; by default all.")
    ] = None,
) -> None:
    """Find faces in images. Unset options take the model's defaults."""
    sources = find_images(paths, skip=draw)
    options = {"threshold": threshold, "min_size": min_size, "max_size": max_size, "effort": effort}
    results = detect_files(load(model), sources, draw_to=draw, rotation=rotation, threads=jobs, **options)
    failed = False
    with open_results(output, sources) if output else contextlib.nullcontext(sys.stdout) as stream:
        header, lines_of = FORMATS[form]
        stream.write(header)
        for result in results:
            stream.write(lines_of(result))
            stream.flush()
            if result.error:
                complain(result.error)
                failed = True
    if failed:
        raise typer.Exit(FAILED)
