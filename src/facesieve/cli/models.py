from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import Overwrite, model_file
from facesieve.cli.reporting import print_lines
from facesieve.errors import OptionError
from facesieve.files import REPORT, check_output
from facesieve.loading import load
from facesieve.model.shipped import shipped_models


def models(
    model: Annotated[str | None, typer.Argument(help="A shipped model's name, or a model file.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Draw what the model has learned.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """List the shipped models, or describe one."""
    if report and model is None:
        raise OptionError("--report needs a model")
    if model is None:
        for name in shipped_models():
            print_lines(f"{name:<16} {load(name).description}")
        return
    detector = load(model)
    if report:
        check_output(report, REPORT, [model_file(model)], overwrite=overwrite)
    facts = [
        ("finds", detector.label),
        ("description", detector.description),
        ("input", detector.input),
        ("window", ", ".join(f"{shape.window.width}x{shape.window.height}" for shape in detector.shapes)),
        *((f"stage {number}", stage.describe()) for number, stage in enumerate(detector.stages, 1)),
        ("merge rule", detector.merge.kind),
        ("landmarks", ", ".join(detector.landmark_names) or "none"),
        ("threshold", f"{detector.threshold:g}"),
        ("min size", f"{detector.min_size:g} px"),
    ]
    for name, value in facts:
        print_lines(f"{name:<12} {value}")
    if report:
        from facesieve.evaluation.pictures import model_sections
        from facesieve.evaluation.report import write_html

        write_html(report, f"The model {model}", detector.description, model_sections(detector))
