from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import Overwrite
from facesieve.cli.reporting import print_lines
from facesieve.files import MODEL, check_output


def train(
    data: Annotated[list[Path], typer.Argument(help="Annotation files or folders; see docs/annotations.md.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A class to learn; repeat it for more. By default, all.")
    ] = None,
    recipe: Annotated[
        str, typer.Option(metavar="NAME", help="The kind of detector to train; see docs/training.md.")
    ] = "default",
    negatives: Annotated[list[Path] | None, typer.Option(help="Images without the object: a folder or a list.")] = None,
    partly_labelled: Annotated[
        bool,
        typer.Option("--partly-labelled", help="Some objects have no box. Take background only from --negatives."),
    ] = False,
    mirror: Annotated[
        bool | None, typer.Option(help="Also train on mirrored images; by default, if the objects look symmetric.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed and data give the same model.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a detector for your own objects."""
    from facesieve.training import trainer

    check_output(output, MODEL, [*data, *(negatives or ())], overwrite=overwrite)
    detector, validation = trainer.train(
        data, label=label, recipe=recipe, negatives=negatives, partly_labelled=partly_labelled, mirror=mirror, seed=seed
    )
    detector.save(output, overwrite=overwrite)
    print_lines(validation or "not validated: that needs the objects in two unrelated images or more")
    if validation and len(detector.labels) > 1:
        print_lines(*(f"  {name}: AP50 {100 * value:.1f}" for name, value in validation.ap50.items()))
