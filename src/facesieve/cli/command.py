"""The base class of every command."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from facesieve.errors import OptionError


class StrictCommand(TyperCommand):
    """Refuses a repeated option that takes one value. Typer would keep the last, and drop the others silently."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:
                name = " or ".join([option.opts[0], *option.secondary_opts])
                raise OptionError(f"{name} is given {count} times, but {ctx.info_name} takes it once")
        return super().parse_args(ctx, args)
