import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from facesieve.cli.options import Overwrite, model_file
from facesieve.cli.reporting import print_lines
from facesieve.cli.search_options import with_search_options
from facesieve.files import REPORT, check_output
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions


@with_search_options(names=("effort", "threshold", "min_size", "max_size", "rotation"))
def evaluate(
    data: Annotated[list[Path], typer.Argument(help="Annotation files or folders; see docs/annotations.md.")],
    *,
    model: Annotated[
        list[str] | None, typer.Option(help="A shipped model's name, or a model file. Repeat it to compare models.")
    ] = None,
    results: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.json", help="Another detector's COCO results.")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A class to measure; repeat it for several. By default, the models'."),
    ] = None,
    options: SearchOptions,
    result_format: Annotated[
        Literal["table", "json"], typer.Option("--format", help="json also lists every miss.")
    ] = "table",
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a report with curves and pictures of the errors.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure detectors on labelled images, and say why they miss."""
    from facesieve.evaluation.comparison import Comparison
    from facesieve.evaluation.comparison_page import write_report
    from facesieve.evaluation.tables import as_lines

    models = model or ([] if results else [DEFAULT_MODEL])
    if report:
        check_output(report, REPORT, [*data, *(results or ()), *map(model_file, models)], overwrite=overwrite)
    comparison = Comparison.run(data, models, results or (), label or (), **options)
    print_lines(*([json.dumps(comparison.as_record())] if result_format == "json" else as_lines(comparison)))
    if report:
        write_report(comparison, report)
