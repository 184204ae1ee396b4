"""Entry point of the `quatrope` command.

It lives outside the package so that the package can tell a command from a library import. A command loads torch
only once its arguments and input files have proved sound.
"""

from quatrope.cli import main

__all__ = ["main"]
