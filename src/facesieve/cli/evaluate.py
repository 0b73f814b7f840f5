from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import EffortOption, MinSize, Overwrite, RotationOption, model_file
from facesieve.cli.reporting import say
from facesieve.files import REPORT, check_output
from facesieve.model.shipped import DEFAULT_MODEL


def evaluate(
    data: Annotated[Path, typer.Argument(help="An annotation file or folder; see docs/annotations.md.")],
    model: Annotated[
        list[str] | None, typer.Option(help="A shipped model's name, or a file. Repeat to compare.")
    ] = None,
    results: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.json", help="Another detector's COCO results.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="NAME", help="The class; by default the first model's.")] = None,
    effort: EffortOption = "balanced",
    min_size: MinSize = None,
    rotation: RotationOption = "upright",
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write curves and the worst errors.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure detectors on labelled images."""
    from facesieve.evaluation.comparison import Comparison

    models = model or ([] if results else [DEFAULT_MODEL])
    if report:
        check_output(report, REPORT, [data, *(results or ()), *map(model_file, models)], overwrite=overwrite)
    comparison = Comparison.run(data, models, results or (), label, effort=effort, min_size=min_size, rotation=rotation)
    say(*comparison.as_text().splitlines())
    if report:
        comparison.write_report(report)
