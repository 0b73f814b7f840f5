"""The command line: one module for each command, and each a thin layer over the library."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

import typer

import facesieve
from facesieve.cli.blur import blur
from facesieve.cli.command import StrictCommand
from facesieve.cli.crop import crop
from facesieve.cli.detect import detect
from facesieve.cli.evaluate import evaluate
from facesieve.cli.models import models
from facesieve.cli.prepare import prepare
from facesieve.cli.rebuild import rebuild
from facesieve.cli.reporting import FAILED, print_error, print_lines
from facesieve.cli.study import study
from facesieve.cli.train import train
from facesieve.errors import cause_of, needing_extra

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (detect, crop, blur, train, evaluate, models, prepare, study, rebuild):
    app.command(cls=StrictCommand)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print_lines(facesieve.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Find faces in photos."""


def main() -> None:
    # Numba creates many permanent objects. Without this, the garbage collector spends a fifth of a short run on them.
    gc.freeze()
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("facesieve").setLevel(logging.INFO)
    # On Windows, redirected output would be in a local code page.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with needing_extra("train"):  # Commands import it only when they run. Other extras have their own guards.
            app()
    except facesieve.FacesieveError as error:
        print_error(error)
        sys.exit(2 if isinstance(error, facesieve.OptionError) else FAILED)
    except OSError as error:
        print_error(f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error))
        sys.exit(FAILED)
    finally:
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Discard output that cannot be written. Python would otherwise try again at exit, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
