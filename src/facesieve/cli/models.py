from typing import Annotated

import typer

from facesieve.loading import load, shipped_models
from facesieve.results import printable


def models(
    model: Annotated[str | None, typer.Argument(help="A shipped model's name, or a file.")] = None,
) -> None:
    """List the shipped models, or describe one."""
    if model is None:
        for name in shipped_models():
            print(f"{name:<16} {load(name).description}")
        return
    detector = load(model)
    facts = [
        ("finds", detector.label),
        ("description", detector.description),
        ("input", detector.input),
        ("window", f"{detector.window.width}x{detector.window.height}"),
        *((f"stage {number}", stage.describe()) for number, stage in enumerate(detector.stages, 1)),
        ("merge rule", detector.merge.kind),
        ("landmarks", ", ".join(detector.landmark_names) or "none"),
        ("threshold", f"{detector.threshold:g}"),
        ("min size", f"{detector.min_size:g} px"),
    ]
    for name, value in facts:
        print(f"{name:<12} {printable(value)}")
