"""The `nullcline` command."""

import sys
import warnings

from nullcline.cli.commands import app
from nullcline.cli.terminal import tell
from nullcline.errors import NullclineError


def main() -> None:
    """Exit status: 0 done, 2 bad input, 3 verdict `poor`, 130 interrupted."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
        try:
            app(prog_name="nullcline")
        except NullclineError as error:
            tell(f"Error: {error}")
            sys.exit(2)
