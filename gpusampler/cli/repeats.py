"""An option that takes one value is refused twice, where Click would keep the last without a word."""

from collections import Counter
from typing import Any

from typer.core import TyperOption

from gpusampler.cli.help import Command
from gpusampler.core.errors import InputError


class StrictCommand(Command):
    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        given = self.make_parser(context).parse_args(list(arguments))[2]
        for each, times in Counter(given).items():
            if times > 1 and isinstance(each, TyperOption) and not (each.multiple or each.is_flag):
                raise InputError(f"{' or '.join(each.opts)} is given {times} times, and takes one value")
        return super().parse_args(context, arguments)
