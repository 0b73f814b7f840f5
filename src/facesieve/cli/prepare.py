from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import Folder
from facesieve.cli.reporting import print_lines


def prepare(
    output: Folder,
    cbcl: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="CBCL's faces.tar.gz.")] = None,
    cmu: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="CMU+MIT's images.tar and list.html.")] = None,
    wider: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="WIDER_train.zip, WIDER_val.zip and wider_face_split.zip."),
    ] = None,
) -> None:
    """Build the research data folder from downloads.

    Repeat an option for each file, or give the folder that holds them, packed or unpacked. See docs/data.md.
    """
    from facesieve.datasets.downloads import build_data_folder

    contents = build_data_folder(output, cbcl=cbcl or (), cmu=cmu or (), wider=wider or ())
    print_lines(*(f"{output / name}: {content}" for name, content in contents.items()))
