"""`SearchOptions` on the command line."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

from facesieve.options import DEFAULTS, Effort, Rotation, SearchOptions

Command = Callable[..., None]

_ANNOTATIONS: dict[str, Any] = {
    "effort": Annotated[Effort, typer.Option(help="More effort finds more, and takes longer.")],
    "threshold": Annotated[float | None, typer.Option(metavar="P", help="The lowest confidence to keep, from 0 to 1.")],
    "min_size": Annotated[float | None, typer.Option(metavar="PX", help="The smallest box height to search for.")],
    "max_size": Annotated[float | None, typer.Option(metavar="PX", help="The largest box height to search for.")],
    "rotation": Annotated[Rotation, typer.Option(help="'any' also finds objects that are sideways or upside down.")],
    "max_pixels": Annotated[int, typer.Option(min=1, metavar="N", help="Refuse images with more pixels than this.")],
}


def with_search_options(
    defaults: SearchOptions = DEFAULTS, names: Collection[str] = tuple(_ANNOTATIONS)
) -> Callable[[Command], Command]:
    """Give a command the options `names`, and pass their values to it as one keyword-only argument, `options`.

    Typer builds a command's options from its signature, so this replaces `options` there by one parameter for each.
    """
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=annotation)
        for name, annotation in _ANNOTATIONS.items()
        if name in names
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            options = {parameter.name: arguments.pop(parameter.name) for parameter in added}
            command(**arguments, options=options)

        parameters = [
            parameter
            for original in inspect.signature(command).parameters.values()
            for parameter in (added if original.name == "options" else [original])
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
