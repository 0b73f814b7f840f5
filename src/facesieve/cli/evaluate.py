from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import EffortOption, MinSize, RotationOption
from facesieve.files import check_output
from facesieve.loading import DEFAULT_MODEL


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
) -> None:
    """Measure detectors on labelled images."""
    from facesieve.evaluation.comparison import Comparison

    if report:
        check_output(report, [data, *(results or ())])
    models = model or ([] if results else [DEFAULT_MODEL])
    comparison = Comparison.run(data, models, results or (), label, effort=effort, min_size=min_size, rotation=rotation)
    print(comparison.as_text())
    if report:
        comparison.write_report(report)
