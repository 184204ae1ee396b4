"""The `quatrope` command. Each subcommand reads and checks its input before it imports torch."""

import io
import logging
import os
import sys
from collections.abc import Sequence

from ..utils.errors import InputError
from .arguments import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may have letters that the terminal lacks
    logging.basicConfig(format="quatrope: %(message)s")
    from . import commands  # numpy is not needed for --help

    try:
        getattr(commands, options.command)(options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 141
    except (InputError, OSError) as error:
        print(f"quatrope: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
