"""Arguments and options that several commands have in common, other than the search options."""

from pathlib import Path
from typing import Annotated

import typer

from facesieve.model.shipped import shipped_models

Paths = Annotated[
    list[Path],
    typer.Argument(help="Files or folders. Give - to read a list of them from standard input.", readable=False),
]
Model = Annotated[str, typer.Option(help="A shipped model's name, or a model file.")]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="The number of cores to use; by default all.")]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", file_okay=False, help="The folder to write to.")]
Margin = Annotated[float, typer.Option(metavar="FRACTION", help="The fraction of a box's size to add on each side.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing files that have an output's name.")]


def model_file(model: str) -> Path:
    """The path of the file that `--model` names."""
    return shipped_models().get(model, Path(model))
