from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import Overwrite
from facesieve.files import MODEL, check_output


def rebuild(
    name: Annotated[str, typer.Argument(help="A shipped model's name.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds train/ and val/.")],
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The model file to write.")],
    seed: Annotated[int, typer.Option(min=0)] = 0,
    checkpoints: Annotated[Path, typer.Option(metavar="DIR", help="An interrupted run goes on from here.")] = Path(
        "checkpoints"
    ),
    length: Annotated[float, typer.Option(min=0, help="For face: how many times as long to train.")] = 1,
    start_from: Annotated[
        Path | None, typer.Option(metavar="DIR", exists=True, help="For face: float weights to go on from.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a shipped model again from its data."""
    from facesieve.training import recipes

    check_output(output, MODEL, overwrite=overwrite)
    detector = recipes.rebuild(name, data, seed, checkpoints, length=length, start_from=start_from)
    detector.save(output, overwrite=overwrite)
