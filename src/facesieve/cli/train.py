from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import Overwrite
from facesieve.cli.reporting import say
from facesieve.files import MODEL, check_output


def train(
    data: Annotated[list[Path], typer.Argument(help="Annotation files or folders; see docs/annotations.md.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    label: Annotated[str | None, typer.Option(metavar="NAME", help="The class, if there are several.")] = None,
    recipe: Annotated[str, typer.Option(metavar="NAME", help="The system; see docs/training.md.")] = "default",
    negatives: Annotated[list[Path] | None, typer.Option(help="Images without the object: a folder or a list.")] = None,
    partly_labelled: Annotated[
        bool, typer.Option("--partly-labelled", help="Some objects have no box: take background only from --negatives.")
    ] = False,
    mirror: Annotated[
        bool | None, typer.Option(help="Learn mirror images too; by default, if they look alike.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a detector for your own object."""
    from facesieve.training import trainer

    check_output(output, MODEL, [*data, *(negatives or ())], overwrite=overwrite)
    detector, validation = trainer.train(
        data, label=label, recipe=recipe, negatives=negatives, partly_labelled=partly_labelled, mirror=mirror, seed=seed
    )
    detector.save(output, overwrite=overwrite)
    say(validation or "not validated: that needs objects in two images or more")
