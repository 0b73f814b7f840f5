"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from facesieve.model.shipped import shipped_models
from facesieve.options import Effort, Rotation

Paths = Annotated[
    list[Path], typer.Argument(help="Image files or folders; - reads a list from standard input.", readable=False)
]
Model = Annotated[str, typer.Option(help="A shipped model's name, or a file.")]
EffortOption = Annotated[Effort, typer.Option(help="More effort finds more, and takes longer.")]
Threshold = Annotated[float | None, typer.Option(metavar="P", help="The least confidence, 0 to 1.")]
MinSize = Annotated[float | None, typer.Option(metavar="PX", help="The smallest box height.")]
MaxSize = Annotated[float | None, typer.Option(metavar="PX", help="The largest box height.")]
RotationOption = Annotated[Rotation, typer.Option(help="With any, also find what lies sideways or upside down.")]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use; by default all.")]
MaxPixels = Annotated[int, typer.Option(min=1, metavar="N", help="Refuse larger images.")]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", file_okay=False, help="The folder to write to.")]
Margin = Annotated[float, typer.Option(metavar="SHARE", help="How much of the box to add on each side.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace other files that have an output's name.")]


def model_file(model: str) -> Path:
    """The file that a `Model` option stands for."""
    return shipped_models().get(model, Path(model))
