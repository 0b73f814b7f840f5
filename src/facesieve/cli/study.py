from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import Overwrite
from facesieve.cli.reporting import print_lines


def study(
    names: Annotated[list[str], typer.Argument(help="heisele, fasel, or one experiment such as heisele:kernels.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="The folder of data sets; see docs/data.md.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the report.")],
    quick: Annotated[bool, typer.Option("--quick", help="Use less data, and take under five minutes.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Rerun a paper's experiments, and write a report. An interrupted run resumes where it stopped."""
    from facesieve.studies import run_studies

    print_lines(*run_studies(names, data, output, quick=quick, overwrite=overwrite))
