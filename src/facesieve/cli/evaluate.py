from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import Overwrite, model_file
from facesieve.cli.reporting import print_lines
from facesieve.cli.search_options import with_search_options
from facesieve.files import REPORT, check_output
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions


@with_search_options(names=("effort", "min_size", "rotation"))
def evaluate(
    data: Annotated[Path, typer.Argument(help="An annotation file or folder; see docs/annotations.md.")],
    *,
    model: Annotated[
        list[str] | None, typer.Option(help="A shipped model's name, or a model file. Repeat it to compare models.")
    ] = None,
    results: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.json", help="Another detector's COCO results.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="The class to measure; by default the first model's.")
    ] = None,
    options: SearchOptions,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a report with curves and the worst errors.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure detectors on labelled images."""
    from facesieve.evaluation.comparison import Comparison

    models = model or ([] if results else [DEFAULT_MODEL])
    if report:
        check_output(report, REPORT, [data, *(results or ()), *map(model_file, models)], overwrite=overwrite)
    comparison = Comparison.run(data, models, results or (), label, **options)
    print_lines(*comparison.as_text().splitlines())
    if report:
        comparison.write_report(report)
